#include "capture/run/steps.h"

#include "base/util.h"
#include "capture/core/lock.h"
#include "capture/follow/probes.h"
#include "capture/follow/search.h"
#include "capture/ledger/blocks.h"
#include "capture/ledger/loops.h"
#include "capture/ledger/nodes.h"
#include "capture/ledger/operators.h"
#include "capture/ledger/sites.h"
#include "capture/ledger/totals.h"
#include "capture/run/passes.h"
#include "capture/run/safe_point.h"
#include "capture/run/schedule.h"

enum { MAX_CLOCKS = CLOCK_FIRST_LOOP + MAX_LOOPS, FLUSH_INTERVAL_US = 500000, SAMPLES_PER_DOUBLING = 64 };

struct clock {
    uint64_t loop, step, sampled_step, probed_step;
    struct rec_sample window; /* its tick is 0 while it is empty */
    struct schedule schedule;
};

/* How long a better source has been silent, counted in the events of a lesser one. */
struct silence {
    uint64_t length, longest;
    bool ever_broken;
};

static struct clock clocks[MAX_CLOCKS];
static uint64_t current_clock, flushed_us;
static struct budget heaps_budget;

/* Under the lock. */
static struct silence allocations_without_backward;
static struct loop_turn due_turn;
static uint64_t peak_alarm = UINT64_MAX, highest_peak;
static bool peak_is_due;
static atomic_bool safe_point_is_due;

static struct silence passes_without_optimizer;
static struct {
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

static void close_tick(struct clock *clock)
{
    lock_take();
    struct extremes extremes = blocks_tick();
    uint64_t nodes_low = nodes.low, tick = blocks.tick;
    nodes.low = nodes.live;
    highest_peak = max_u64(highest_peak, extremes.peak);
    /* Until an optimizer has shown itself, parts of its first step pass for steps of other clocks. */
    if (clock->step == 1) extremes.peak = highest_peak;
    peak_alarm = clock->step < 2 ? UINT64_MAX : highest_peak + highest_peak / 4 + 2 * MB;
    lock_release();

    struct rec_sample *window = &clock->window;
    window->tensor_low = window->tick ? min_u64(window->tensor_low, extremes.low) : extremes.low;
    window->nodes_low = window->tick ? min_u64(window->nodes_low, nodes_low) : nodes_low;
    if (extremes.peak >= window->tensor_peak) {
        window->tensor_peak = extremes.peak;
        window->carried_at_peak = extremes.carried_at_peak;
    }
    window->tick = tick;
    window->clock = (uint64_t)(clock - clocks);
    window->step = clock->step;
    window->time_us = watch_elapsed_us();
}

static struct rec_sample close_window(struct clock *clock, bool is_at_step)
{
    struct rec_sample sample = clock->window;
    if (is_at_step) sample.resident = totals_resident();
    if (is_at_step && budget_allows(&heaps_budget, schedule_is_alert() ? 300000 : 50000, 0.001)) {
        totals_read_heaps(&sample);
        heaps_budget.spent_us += watch_elapsed_us() - sample.time_us;
    }
    writer_sample(&watch.writer, &sample);
    clock->window = (struct rec_sample){0};
    clock->sampled_step = clock->step;
    return sample;
}

void steps_flush(void)
{
    passes_publish();
    operators_publish();
    sites_publish();
    watch_flush();
    flushed_us = watch_elapsed_us();
}

static void advance(uint64_t id, uint64_t step)
{
    struct clock *clock = &clocks[id];
    clock->step = step;
    current_clock = id;
    close_tick(clock);
    probes_step(id, step);

    /* In a run of days, twice a second would fill the disk. */
    uint64_t now = clock->window.time_us;
    bool flush_is_due = now - flushed_us > max_u64(FLUSH_INTERVAL_US, now / 20000);
    if (flush_is_due || (step - clock->sampled_step) * SAMPLES_PER_DOUBLING > clock->sampled_step) {
        struct rec_sample sample = close_window(clock, true);
        if (schedule_step(&clock->schedule, &sample)) flush_is_due = true;
        if (flush_is_due || (step - clock->probed_step) * 16 > clock->probed_step) {
            probes_publish();
            clock->probed_step = step;
        }
    }
    if (flush_is_due) steps_flush();
    search_step();
}

/* With several optimizers, the steps are those of one call in the source: the first, until another has overtaken it. */
void steps_optimizer_stepped(void)
{
    break_silence(&passes_without_optimizer);
    lock_take();
    break_silence(&allocations_without_backward);
    lock_release();
    if (leader.backward_ever && !leader.backward_since) return;
    uint32_t site = sites_user_line(py_frame_current());
    uint64_t steps = 1;
    if (clocks[CLOCK_OPTIMIZER].step && site != leader.site) {
        bool is_second_in_a_row = site == leader.rival_site;
        if (!leader.rival_site) leader.rival_site = site;
        if (!is_second_in_a_row && ++leader.others < 16) return;
        steps = 2;
    }
    leader.site = site;
    leader.rival_site = leader.others = 0;
    leader.backward_since = false;
    advance(CLOCK_OPTIMIZER, clocks[CLOCK_OPTIMIZER].step + steps);
}

void steps_backward_began(void)
{
    leader.backward_since = leader.backward_ever = true;
    lock_take();
    break_silence(&allocations_without_backward);
    lock_release();
}

void steps_backward_ended(void)
{
    steps_backward_began();
    if (outlasts_silence(&passes_without_optimizer, 64)) advance(CLOCK_BACKWARD, clocks[CLOCK_BACKWARD].step + 1);
}

void steps_observe_allocation(struct py_frame *top)
{
    struct loop_turn turn;
    if (top && outlasts_silence(&allocations_without_backward, 256) && loops_observe(top, &turn)) {
        due_turn = turn;
        safe_point_is_due = true;
    }
    if (blocks.live > peak_alarm) {
        peak_alarm = blocks.live + blocks.live / 4;
        peak_is_due = safe_point_is_due = true;
    }
}

static uint64_t clock_of_loop(uint64_t loop)
{
    for (uint64_t id = CLOCK_FIRST_LOOP; id < MAX_CLOCKS; id++) {
        if (!clocks[id].loop) clocks[id].loop = loop;
        if (clocks[id].loop == loop) return id;
    }
    return MAX_CLOCKS - 1;
}

static void at_safe_point(void)
{
    lock_take();
    struct loop_turn turn = due_turn;
    bool at_peak = peak_is_due;
    due_turn.loop = 0;
    peak_is_due = false;
    lock_release();
    if (turn.loop) {
        uint64_t id = clock_of_loop(turn.loop);
        advance(id, max_u64(turn.turns, clocks[id].step + 1));
    } else if (at_peak) {
        struct rec_census head = {.kind = CENSUS_PEAK};
        steps_date(&head);
        if (schedule_extra(&head)) steps_flush();
    }
}

void steps_request_safe_point(void)
{
    if (atomic_load_explicit(&safe_point_is_due, memory_order_relaxed) && atomic_exchange(&safe_point_is_due, false))
        safe_point_request(at_safe_point);
}

void steps_date(struct rec_census *head)
{
    head->clock = current_clock;
    head->step = clocks[current_clock].step;
}

void steps_finish(void)
{
    search_stop();
    for (struct clock *clock = clocks; clock < clocks + MAX_CLOCKS; clock++)
        if (clock->window.tick) close_window(clock, false);
    probes_publish();
    steps_flush();
}

void steps_forget(void)
{
    memset(clocks, 0, sizeof clocks);
    memset(&leader, 0, sizeof leader);
    allocations_without_backward = passes_without_optimizer = (struct silence){0};
    current_clock = flushed_us = highest_peak = due_turn.loop = 0;
    peak_alarm = UINT64_MAX;
    heaps_budget = (struct budget){0};
    loops_forget();
    probes_forget();
    search_forget();
    schedule_forget();
}
