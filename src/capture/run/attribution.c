#include "capture/run/attribution.h"

#include "base/util.h"
#include "capture/core/lock.h"
#include "capture/ledger/answers.h"
#include "capture/ledger/operators.h"
#include "capture/ledger/origins.h"
#include "capture/ledger/sites.h"
#include "capture/torch/layout.h"

#define FOR_USER_LINE (ATTRIBUTION_SITE - 1)

static struct answers owners_answers, others_answers;
static THREAD_LOCAL struct py_stack_part pin;
/* The owner's, to the two questions that come at each step. */
static STEP_DATA struct last_answer {
    uint64_t stack;
    uint32_t site;
} last_site, last_user_line;

static uint64_t stack_of(PyThreadState *thread)
{
    return py_stack_fingerprint(thread, pin, layout.module_call);
}

static uint64_t key_of(uint64_t stack, uint64_t subject, unsigned device)
{
    return hash_mix(stack, subject ^ (uint64_t)(device << 2 | hooks_current_phase()) << 46);
}

static struct answers *answers(void)
{
    return journal_thread ? &owners_answers : &others_answers;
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
    struct origin origin = {
        .site = read_site(top), .device = (uint16_t)device, .phase = (uint8_t)hooks_current_phase()};
    if (origin.phase != PHASE_OPTIMIZER) origin.module = innermost_module(top);
    struct likeness likeness = {bytes, __builtin_frame_address(0)};
    uint32_t number = origins_recall(&origin, likeness);
    if (number) return number;
    if (origins_afford_operator()) {
        lock_release();
        origin.op = operators_running();
        lock_take();
        if (!watching()) return 0;
    }
    return origins_add(&origin, likeness);
}

uint32_t attribution_origin(struct py_frame *top, uint64_t bytes, unsigned device)
{
    if (!top || origins_is_thorough()) return read_origin(top, bytes, device);
    uint64_t key = key_of(stack_of(PyGILState_GetThisThreadState()), bytes, device);
    uint32_t known = answers_find(answers(), key);
    return known ? known : remember(key, read_origin(top, bytes, device));
}

uint32_t attribution_site(struct py_frame *top)
{
    if (!top) return read_site(top);
    uint64_t key = key_of(stack_of(PyGILState_GetThisThreadState()), ATTRIBUTION_SITE, 0);
    uint32_t known = answers_find(answers(), key);
    return known ? known : remember(key, read_site(top));
}

static uint32_t look_up(uint64_t stack, uint64_t subject, uint32_t cue)
{
    uint32_t answer = answers_find(&owners_answers, key_of(stack, subject, 0));
    routine_learn(cue, key_of(stack, subject >= FOR_USER_LINE ? subject : 0, 0), answer);
    return answer;
}

__attribute__((flatten)) APART HOT_CODE uint32_t attribution_look_(uint64_t subject, uint32_t cue)
{
    return watching() ? look_up(stack_of(journal_thread), subject, cue) : 0;
}

static APART uint32_t read_site_at_step(uint64_t question)
{
    return question == ATTRIBUTION_SITE ? sites_here() : sites_user_line(py_frame_current());
}

/* The routine hears of each change of stack, which shows at once that another loop has taken over. */
static APART uint32_t look_at_step(uint64_t question, uint64_t stack, struct last_answer *last)
{
    uint32_t site = watching() ? look_up(stack, question, routine_cue(question, PHASE_COUNT)) : 0;
    if (!site) site = remember(key_of(stack, question, 0), read_site_at_step(question));
    *last = (struct last_answer){stack, site};
    return site;
}

/* These are never taken on trust. */
static uint32_t site_at_step(uint64_t question, struct last_answer *last)
{
    if (!journal_is_mine()) return read_site_at_step(question);
    uint64_t stack = stack_of(journal_thread);
    return MOSTLY(stack == last->stack && last->site) ? last->site : look_at_step(question, stack, last);
}

uint32_t attribution_site_here(void)
{
    return site_at_step(ATTRIBUTION_SITE, &last_site);
}

uint32_t attribution_user_line(void)
{
    return site_at_step(FOR_USER_LINE, &last_user_line);
}

void attribution_pin_stack(void)
{
    PyThreadState *thread = PyThreadState_Get();
    attribution_unpin_stack();
    pin = (struct py_stack_part){py_frame_top(thread), stack_of(thread)};
}

void attribution_unpin_stack(void)
{
    pin = (struct py_stack_part){0};
}
