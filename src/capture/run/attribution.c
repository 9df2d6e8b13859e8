#include "capture/run/attribution.h"

#include "base/util.h"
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
static THREAD_LOCAL struct py_stack_part pin;

static unsigned current_phase(void)
{
    return atomic_load_explicit(&hooks_phase, memory_order_relaxed);
}

static inline uint64_t key_of(PyThreadState *thread, uint64_t bytes, unsigned device)
{
    uint64_t rest = bytes ^ (uint64_t)(device << 2 | current_phase()) << 46;
    return hash_mix(py_stack_fingerprint(thread, pin, layout.module_call), rest);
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
    uint64_t key = key_of(PyGILState_GetThisThreadState(), bytes, device);
    uint32_t known = answers_find(answers(), key);
    return known ? known : remember(key, read_origin(top, bytes, device));
}

uint32_t attribution_site(struct py_frame *top)
{
    if (!top) return read_site(top);
    uint64_t key = key_of(PyGILState_GetThisThreadState(), FOR_SITE, 0);
    uint32_t known = answers_find(answers(), key);
    return known ? known : remember(key, read_site(top));
}

__attribute__((flatten, noinline)) uint32_t attribution_known_origin(uint64_t bytes)
{
    return answers_find(&owners_answers, key_of(journal_pen.thread, bytes, 0));
}

uint32_t attribution_known_site(void)
{
    return attribution_known_origin(FOR_SITE);
}

static uint32_t site_at_step(uint64_t question)
{
    uint32_t site = journal_pen.thread ? attribution_known_origin(question) : 0;
    if (site) return site;
    site = question == FOR_SITE ? sites_here() : sites_user_line(py_frame_current());
    return journal_pen.thread ? remember(key_of(journal_pen.thread, question, 0), site) : site;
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
    PyThreadState *thread = PyThreadState_Get();
    attribution_unpin_stack();
    pin = (struct py_stack_part){py_frame_top(thread), py_stack_fingerprint(thread, pin, layout.module_call)};
}

void attribution_unpin_stack(void)
{
    pin = (struct py_stack_part){0};
}
