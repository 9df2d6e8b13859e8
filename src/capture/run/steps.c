#include "capture/run/steps.h"

#include "base/util.h"
#include "capture/core/lock.h"
#include "capture/follow/probes.h"
#include "capture/follow/search.h"
#include "capture/ledger/blocks.h"
#include "capture/ledger/loops.h"
#include "capture/ledger/nodes.h"
#include "capture/ledger/peak.h"
#include "capture/ledger/sites.h"
#include "capture/ledger/spans.h"
#include "capture/ledger/totals.h"
#include "capture/run/attribution.h"
#include "capture/run/identity.h"
#include "capture/run/journal.h"
#include "capture/run/passes.h"
#include "capture/run/pressure.h"
#include "capture/run/requests.h"
#include "capture/run/safe_point.h"
#include "capture/run/schedule.h"

enum { MAX_CLOCKS = CLOCK_MARKED + 1, FLUSH_INTERVAL_US = 500000, SAMPLES_PER_DOUBLING = 64 };
enum { ALLOCATIONS_PATIENCE = 256 };

struct clock {
    uint64_t loop, step, reviewed_step, probed_step;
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
static struct budget heaps_budget, sharing_budget;
static uint64_t sharing_tick, least_age_us = UINT64_MAX;

/* Under the lock. */
static struct silence allocations_without_backward;
static struct loop_turn due_turn;
static uint64_t highest_peak;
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
    if (is_at_step) sample.resident = totals_sizes(&sample.virtual_bytes);
    if (is_at_step && budget_allows(&heaps_budget, schedule_is_alert() ? 300000 : 50000, 0.001)) {
        uint64_t start = watch_thread_time_us();
        totals_read_heaps(&sample);
        heaps_budget.spent_us += watch_thread_time_us() - start;
    }
    if (watch.has_company &&
        (!is_at_step || (sample.tick > 2 * sharing_tick && budget_allows(&sharing_budget, 250000, 0.001)))) {
        uint64_t start = watch_thread_time_us();
        totals_read_sharing(&sample);
        sharing_budget.spent_us += watch_thread_time_us() - start;
        sharing_tick = sample.tick;
    }
    writer_sample(&watch.writer, &sample);
    clock->window = (struct rec_sample){0};
    return sample;
}

void steps_flush(void)
{
    passes_publish();
    spans_publish();
    sites_publish();
    watch_flush();
    flushed_us = watch_elapsed_us();
}

/* So that a kill loses little, also when lasting samples have become rare. */
static void flush_interim(const struct clock *clock)
{
    struct rec_sample sample = clock->window;
    sample.resident = totals_resident();
    writer_interim(&watch.writer, &sample);
    sites_publish();
    watch_flush();
}

/* A process learns its rank or its number as a worker only after it has started. */
static bool is_old_enough(void)
{
    if (least_age_us == UINT64_MAX) {
        if (identity_update()) writer_process(&watch.writer, &watch.process);
        least_age_us = watch.writer.size ? 0 : identity_least_age_us(watch.folder);
    }
    return !least_age_us || watch_elapsed_us() >= least_age_us;
}

static void serve_pressure(void)
{
    if (!is_old_enough()) return;
    struct rec_census head = {0};
    steps_date(&head);
    if (pressure_serve(&head)) steps_flush();
}

/* Until an optimizer or a second backward pass has shown itself, a tick may fall in the middle of the first step. */
static bool ends_a_whole_step(uint64_t id, uint64_t step)
{
    enum { LONGEST_FORWARD_LOOP = 4096 };
    static uint64_t turns, nodes_before;
    if (id == CLOCK_MARKED) return true;
    /* While a graph is only being added to, its backward pass may still come. */
    bool is_whole = id < CLOCK_FIRST_LOOP
                        ? id == CLOCK_OPTIMIZER || step > 1
                        : !peak.forward_serial || 2 * nodes.low < nodes_before || ++turns > LONGEST_FORWARD_LOOP;
    nodes_before = nodes.live;
    if (id < CLOCK_FIRST_LOOP) turns = 0;
    return is_whole;
}

static void advance(uint64_t id, uint64_t step)
{
    if (!is_old_enough() || (clocks[CLOCK_MARKED].step && id != CLOCK_MARKED)) return;
    if (id < CLOCK_FIRST_LOOP && step <= 2 && identity_update()) writer_process(&watch.writer, &watch.process);
    if (peak.course.kind == ANATOMY_OUT_OF_MEMORY) serve_pressure();
    struct clock *clock = &clocks[id];
    clock->step = step;
    bool is_whole = ends_a_whole_step(id, step);
    if (is_whole) current_clock = id;
    uint64_t peak_bytes = is_whole ? peak.course.bytes : 0;
    close_tick(clock);
    probes_step(id, step);

    /* In a run of days, twice a second would fill the disk. */
    uint64_t now = clock->window.time_us;
    bool is_asked = requests_poll(now);
    /* A loop that calls no model is only setting things up. */
    if (is_whole && (id < CLOCK_FIRST_LOOP || id == CLOCK_MARKED || (peak.has_module_call && !leader.backward_ever)))
        requests_note_step(step);
    bool flush_is_due = is_asked || now - flushed_us > max_u64(FLUSH_INTERVAL_US, now / 20000);
    /* The clock on the wall adds samples, but has no say in which steps get a census. */
    bool review_is_due = is_asked || (step - clock->reviewed_step) * SAMPLES_PER_DOUBLING > clock->reviewed_step ||
                         schedule_is_record(peak_bytes);
    if (review_is_due) clock->reviewed_step = step;
    if (flush_is_due || review_is_due) {
        struct rec_sample sample = close_window(clock, true);
        bool counted = review_is_due && schedule_step(&clock->schedule, &sample, peak_bytes, is_asked);
        flush_is_due = flush_is_due || counted;
        pressure_review(is_whole ? &sample : NULL);
        serve_pressure();
        if (counted || (step - clock->probed_step) * (flush_is_due ? 128 : 16) > clock->probed_step) {
            probes_publish();
            clock->probed_step = step;
        }
    }
    if (is_whole) {
        pressure_note_step();
        lock_take();
        peak_next_window();
        lock_release();
    }
    if (flush_is_due)
        steps_flush();
    else if (excess(now, watch.flushed_us) > FLUSH_INTERVAL_US)
        flush_interim(clock);
    search_step();
}

void steps_mark(void)
{
    advance(CLOCK_MARKED, clocks[CLOCK_MARKED].step + 1);
}

/* With several optimizers, the steps are those of one call in the source: the first, until another has overtaken it. */
void steps_optimizer_stepped(void)
{
    break_silence(&passes_without_optimizer);
    lock_take();
    break_silence(&allocations_without_backward);
    lock_release();
    if (leader.backward_ever && !leader.backward_since) return;
    uint32_t site = attribution_user_line();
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

static void note_backward(bool begins)
{
    leader.backward_since = leader.backward_ever = true;
    lock_take();
    /* The first silence includes all the setting up, so only its forward pass is taken as a measure. */
    if (!allocations_without_backward.ever_broken)
        allocations_without_backward.longest = blocks.serial - peak.setup_serial;
    break_silence(&allocations_without_backward);
    peak_note_backward(begins);
    lock_release();
}

void steps_backward_began(void)
{
    journal_claim();
    serve_pressure();
    note_backward(true);
}

void steps_backward_ended(void)
{
    note_backward(false);
    if (outlasts_silence(&passes_without_optimizer, 64)) advance(CLOCK_BACKWARD, clocks[CLOCK_BACKWARD].step + 1);
}

void steps_observe_allocation(struct py_frame *top)
{
    struct loop_turn turn;
    if (top && current_clock != CLOCK_MARKED && outlasts_silence(&allocations_without_backward, ALLOCATIONS_PATIENCE) &&
        loops_observe(top, &turn)) {
        due_turn = turn;
        safe_point_is_due = true;
    }
    if (pressure_note_allocation(peak.live)) safe_point_is_due = true;
}

uint64_t steps_patience(void)
{
    const struct silence *silence = &allocations_without_backward;
    if (current_clock == CLOCK_MARKED) return UINT64_MAX;
    return silence->ever_broken ? excess(ALLOCATIONS_PATIENCE + 4 * silence->longest, silence->length) : 0;
}

void steps_observe_batch(uint64_t forward_allocations, uint64_t highest)
{
    allocations_without_backward.length += forward_allocations;
    if (pressure_note_allocation(highest)) safe_point_is_due = true;
}

void steps_observe_failure(unsigned device, uint64_t requested, uint32_t site, unsigned phase)
{
    if (pressure_note_failure(device, requested, site, phase)) safe_point_is_due = true;
}

static uint64_t clock_of_loop(uint64_t loop)
{
    for (uint64_t id = CLOCK_FIRST_LOOP; id < CLOCK_FIRST_LOOP + MAX_LOOPS; id++) {
        if (!clocks[id].loop) clocks[id].loop = loop;
        if (clocks[id].loop == loop) return id;
    }
    return CLOCK_FIRST_LOOP + MAX_LOOPS - 1;
}

static void at_safe_point(void)
{
    serve_pressure();
    lock_take();
    struct loop_turn turn = due_turn;
    due_turn.loop = 0;
    lock_release();
    if (!turn.loop) return;
    uint64_t id = clock_of_loop(turn.loop);
    advance(id, max_u64(turn.turns, clocks[id].step + 1));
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
    if (watching()) serve_pressure();
    uint64_t private_bytes = 0;
    for (struct clock *clock = clocks; clock < clocks + MAX_CLOCKS; clock++)
        if (clock->window.tick) private_bytes = close_window(clock, false).private_bytes;
    /* What the end of the program leaves behind, if a census is quick; and what a worker has copied. */
    struct rec_census head = {.kind = CENSUS_RELEASE};
    steps_date(&head);
    bool is_quick = clocks[CLOCK_OPTIMIZER].step && schedule_is_quick(&clocks[CLOCK_OPTIMIZER].schedule);
    if (watching() && (is_quick || schedule_has_copied(private_bytes))) schedule_extra(&head, true);
    probes_publish();
    steps_flush();
}

void steps_forget(void)
{
    memset(clocks, 0, sizeof clocks);
    memset(&leader, 0, sizeof leader);
    allocations_without_backward = passes_without_optimizer = (struct silence){0};
    current_clock = flushed_us = highest_peak = due_turn.loop = 0;
    heaps_budget = sharing_budget = (struct budget){0};
    sharing_tick = 0;
    least_age_us = UINT64_MAX;
    loops_forget();
    spans_forget();
    probes_forget();
    search_forget();
    schedule_forget();
    pressure_forget();
}
