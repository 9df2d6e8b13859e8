#include "capture/run/sources.h"

#include "base/util.h"
#include "capture/core/lock.h"
#include "capture/ledger/peak.h"
#include "capture/run/attribution.h"
#include "capture/run/journal.h"
#include "capture/run/pressure.h"
#include "capture/run/routine.h"
#include "capture/run/safe_point.h"
#include "capture/run/steps.h"

enum { ALLOCATIONS_PATIENCE = 256, PASSES_PATIENCE = 64 };

/* How long a better source has been silent, counted in the events of a lesser one. */
struct silence {
    uint64_t length, longest;
    bool ever_broken;
};

/* Under the lock. */
static struct silence allocations_without_backward;
static struct loop_turn due_turn;
static atomic_bool safe_point_is_due;

static STEP_DATA struct silence passes_without_optimizer;
static STEP_DATA struct {
    uint32_t site, rival_site, others;
    bool backward_since, backward_ever;
} leader;

static void break_silence(struct silence *silence)
{
    if (silence->ever_broken) silence->longest = max_u64(silence->longest, silence->length);
    silence->length = 0;
    silence->ever_broken = true;
}

static bool outlasts_silence(struct silence *silence, uint64_t patience)
{
    return ++silence->length > patience + 4 * silence->longest || !silence->ever_broken;
}

/* With several optimizers, the steps are those of one call in the source: the first, until another has overtaken it. */
HOT_CODE void sources_optimizer_stepped(void)
{
    break_silence(&passes_without_optimizer);
    journal_mark(JOURNAL_OPTIMIZER_ENDS, 0, 0);
    if (leader.backward_ever && !leader.backward_since) return;
    uint32_t site = attribution_user_line();
    uint64_t steps = 1;
    if (RARELY(site != leader.site) && steps_count(CLOCK_OPTIMIZER)) {
        bool is_second_in_a_row = site == leader.rival_site;
        if (!leader.rival_site) leader.rival_site = site;
        if (!is_second_in_a_row && ++leader.others < 16) return;
        steps = 2;
    }
    leader.site = site;
    leader.rival_site = leader.others = 0;
    leader.backward_since = false;
    steps_advance(CLOCK_OPTIMIZER, steps);
}

void sources_book_optimizer(void)
{
    break_silence(&allocations_without_backward);
}

void sources_book_backward(bool begins)
{
    /* The first silence includes all the setting up, so only its forward pass is taken as a measure. */
    if (!allocations_without_backward.ever_broken)
        allocations_without_backward.longest = blocks.serial - peak.setup_serial;
    break_silence(&allocations_without_backward);
    peak_note_backward(begins);
}

void sources_backward_began(void)
{
    journal_claim();
    if (pressure_is_due()) steps_serve_pressure();
    leader.backward_since = leader.backward_ever = true;
}

HOT_CODE void sources_backward_ended(void)
{
    leader.backward_since = true;
    journal_mark(JOURNAL_PASS_ENDS, 0, 0);
    if (RARELY(outlasts_silence(&passes_without_optimizer, PASSES_PATIENCE))) steps_advance(CLOCK_BACKWARD, 1);
}

void sources_observe_allocation(struct py_frame *top)
{
    struct loop_turn turn;
    if (top && !steps_are_marked() && outlasts_silence(&allocations_without_backward, ALLOCATIONS_PATIENCE) &&
        loops_observe(top, &turn)) {
        due_turn = turn;
        safe_point_is_due = true;
    }
    if (pressure_note_allocation(peak.live)) safe_point_is_due = true;
}

uint64_t sources_patience(void)
{
    return steps_are_marked() ? UINT64_MAX : ALLOCATIONS_PATIENCE + 4 * allocations_without_backward.longest;
}

uint64_t sources_patience_left(void)
{
    const struct silence *silence = &allocations_without_backward;
    return silence->ever_broken || steps_are_marked() ? excess(sources_patience(), silence->length) : 0;
}

void sources_observe_batch(uint64_t forward_allocations, uint64_t highest)
{
    allocations_without_backward.length += forward_allocations;
    if (pressure_note_allocation(highest)) safe_point_is_due = true;
}

void sources_observe_failure(unsigned device, uint64_t requested, uint32_t site, unsigned phase)
{
    if (pressure_note_failure(device, requested, site, phase)) safe_point_is_due = true;
}

static void at_safe_point(void)
{
    steps_serve_pressure();
    lock_take();
    struct loop_turn turn = due_turn;
    due_turn.loop = 0;
    lock_release();
    if (turn.loop) steps_turn(turn, leader.backward_ever);
}

void sources_request_safe_point(void)
{
    if (atomic_load_explicit(&safe_point_is_due, memory_order_relaxed) && atomic_exchange(&safe_point_is_due, false))
        safe_point_request(at_safe_point);
}

void sources_forget(void)
{
    memset(&leader, 0, sizeof leader);
    allocations_without_backward = passes_without_optimizer = (struct silence){0};
    due_turn.loop = 0;
    loops_forget();
    routine_forget();
}
