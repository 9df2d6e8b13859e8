#include "capture/run/attribution.h"

#include "capture/core/lock.h"
#include "capture/ledger/answers.h"
#include "capture/ledger/operators.h"
#include "capture/ledger/origins.h"
#include "capture/ledger/sites.h"
#include "capture/run/hooks.h"
#include "capture/run/journal.h"
#include "capture/torch/layout.h"

/* In place of a size. */
#define FOR_SITE UINT64_MAX
#define FOR_USER_LINE (UINT64_MAX - 1)

static struct answers owners_answers, others_answers;
static THREAD_LOCAL struct pin {
    struct py_frame *frame;
    uint64_t hash;
} pin;

static unsigned current_phase(void)
{
    return atomic_load_explicit(&hooks_phase, memory_order_relaxed);
}

static inline uint64_t fold(uint64_t hash, uint64_t value)
{
    hash = (hash ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    return hash ^ hash >> 32;
}

/* Of all that an origin depends on: each frame's instruction, and the modules that are being called. */
static inline uint64_t hash_stack(struct py_frame *frame)
{
    uint64_t hash = pin.hash;
    for (; frame && frame != pin.frame; frame = py_frame_caller(frame)) {
        struct py_place place = py_frame_place(frame);
        /* A freed code object's address may be reused, but hardly along with those of its file and its name. */
        uint64_t code = (uintptr_t)place.code + ((uintptr_t)place.code->co_filename << 11) +
                        ((uintptr_t)place.code->co_name << 23) + ((uint64_t)place.code->co_firstlineno << 5);
        hash = fold(hash, code + ((uint64_t)place.offset << 47));
        if (place.code == layout.module_call) hash = fold(hash, (uintptr_t)py_frame_first_argument(frame));
    }
    return hash;
}

/* Never 0. */
static inline uint64_t key_of(struct py_frame *top, uint64_t bytes, unsigned device)
{
    return fold(hash_stack(top), bytes ^ (uint64_t)(device << 2 | current_phase()) << 46) | UINT64_C(1) << 63;
}

static struct answers *answers(void)
{
    return journal_pen.thread ? &owners_answers : &others_answers;
}

static uint32_t remember(uint64_t key, uint32_t answer)
{
    if (watching()) answers_add(answers(), key, answer);
    return answer;
}

static const void *innermost_module(struct py_frame *frame)
{
    for (; frame; frame = py_frame_caller(frame))
        if (py_frame_place(frame).code == layout.module_call) return py_frame_first_argument(frame);
    return NULL;
}

static uint32_t read_site(struct py_frame *top)
{
    return top ? sites_of_stack(top) : atomic_load_explicit(&hooks_backward_site, memory_order_relaxed);
}

static uint32_t read_origin(struct py_frame *top, uint64_t bytes, unsigned device)
{
    struct origin origin = {.site = read_site(top), .device = (uint16_t)device, .phase = (uint8_t)current_phase()};
    if (origin.phase != PHASE_OPTIMIZER) origin.module = innermost_module(top);
    uint32_t number = origins_recall(&origin, bytes);
    if (number) return number;
    if (origins_afford_operator()) {
        lock_release();
        origin.op = operators_running();
        lock_take();
        if (!watching()) return 0;
    }
    return origins_add(&origin, bytes);
}

uint32_t attribution_origin(struct py_frame *top, uint64_t bytes, unsigned device)
{
    if (!top || origins_is_thorough()) return read_origin(top, bytes, device);
    uint64_t key = key_of(top, bytes, device);
    const struct answer *known = answers_find(answers(), key);
    return known ? known->value : remember(key, read_origin(top, bytes, device));
}

uint32_t attribution_site(struct py_frame *top)
{
    if (!top) return read_site(top);
    uint64_t key = key_of(top, FOR_SITE, 0);
    const struct answer *known = answers_find(answers(), key);
    return known ? known->value : remember(key, read_site(top));
}

uint32_t attribution_known_origin(uint64_t bytes)
{
    const struct answer *known = answers_find(&owners_answers, key_of(py_frame_top(journal_pen.thread), bytes, 0));
    return known ? known->value : 0;
}

uint32_t attribution_known_site(void)
{
    return attribution_known_origin(FOR_SITE);
}

static uint32_t site_at_step(uint64_t question)
{
    uint32_t site = journal_pen.thread ? attribution_known_origin(question) : 0;
    if (site) return site;
    struct py_frame *top = py_frame_current();
    site = question == FOR_SITE ? sites_here() : sites_user_line(top);
    return site && journal_pen.thread ? remember(key_of(top, question, 0), site) : site;
}

uint32_t attribution_site_here(void)
{
    return site_at_step(FOR_SITE);
}

uint32_t attribution_user_line(void)
{
    return site_at_step(FOR_USER_LINE);
}

void attribution_pin_stack(void)
{
    struct py_frame *top = py_frame_top(PyThreadState_Get());
    attribution_unpin_stack();
    pin = (struct pin){top, hash_stack(top)};
}

void attribution_unpin_stack(void)
{
    pin = (struct pin){0};
}
