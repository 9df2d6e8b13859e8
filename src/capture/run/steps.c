#include "capture/run/steps.h"

#include "base/util.h"
#include "capture/core/lock.h"
#include "capture/follow/probes.h"
#include "capture/follow/search.h"
#include "capture/ledger/nodes.h"
#include "capture/ledger/peak.h"
#include "capture/ledger/sites.h"
#include "capture/ledger/spans.h"
#include "capture/ledger/totals.h"
#include "capture/run/identity.h"
#include "capture/run/journal.h"
#include "capture/run/passes.h"
#include "capture/run/pressure.h"
#include "capture/run/requests.h"
#include "capture/run/routine.h"
#include "capture/run/samples.h"
#include "capture/run/schedule.h"

enum { MAX_CLOCKS = CLOCK_MARKED + 1, FLUSH_INTERVAL_US = 500000, SAMPLES_PER_DOUBLING = 64 };

struct clock {
    uint64_t loop, probed_step, most_own;
    bool had_jumped;
    struct rec_sample window; /* its tick is 0 while it is empty */
    struct schedule schedule;
};

/* Why a step gets a sample. The clock on the wall adds samples, but has no say in which steps get a census. */
struct occasion {
    bool is_asked, is_counted, flushes;
    bool is_main_work; /* and no loop that sets things up, or that evaluates beside the training */
};

static struct clock clocks[MAX_CLOCKS];
/* What each step changes. The time is that of the window's last step. */
struct count {
    uint64_t step, reviewed_step, time_us;
};
static STEP_DATA struct count training_counts[CLOCK_FIRST_LOOP];
static struct count other_counts[MAX_CLOCKS - CLOCK_FIRST_LOOP];
static STEP_DATA uint64_t current_clock, flushed_us;
static STEP_DATA uint64_t least_age_us = UINT64_MAX;
static STEP_DATA atomic_bool is_marked;
static uint64_t turns_in_step, nodes_before; /* like the windows, these are also changed by steps_book */

static struct count *count_of(uint64_t id)
{
    return id < CLOCK_FIRST_LOOP ? &training_counts[id] : &other_counts[id - CLOCK_FIRST_LOOP];
}

void steps_flush(void)
{
    passes_publish();
    spans_publish();
    sites_publish();
    watch_flush();
    flushed_us = watch_elapsed_us();
}

static bool is_interim_due(uint64_t now)
{
    return excess(now, watch_flushed_us) > FLUSH_INTERVAL_US;
}

/* So that a kill loses little, also when lasting samples have become rare. */
static void flush_interim(const struct clock *clock)
{
    struct rec_sample sample = clock->window;
    totals_read_sizes(&sample);
    writer_interim(&watch.writer, &sample);
    sites_publish();
    watch_flush();
}

/* A process learns its rank or its number as a worker only after it has started. */
static APART bool has_come_of_age(void)
{
    if (least_age_us == UINT64_MAX) {
        if (identity_update()) writer_process(&watch.writer, &watch.process);
        least_age_us = watch.writer.size ? 0 : identity_least_age_us(watch.folder);
    }
    return watch_elapsed_us() >= least_age_us;
}

static bool is_old_enough(void)
{
    return MOSTLY(!least_age_us) || has_come_of_age();
}

APART void steps_serve_pressure(void)
{
    if (!pressure_is_due() || !is_old_enough()) return;
    struct rec_census head = {0};
    steps_date(&head);
    if (pressure_serve(&head)) steps_flush();
}

/* Other threads' hooks go on changing the ledger. */
struct standing {
    uint64_t peak_bytes;
    struct nodes nodes;
    bool has_failed, has_forward, has_module_call;
};

static struct standing read_standing(void)
{
    lock_take();
    struct standing now = {peak.course.bytes, nodes, peak.course.kind == ANATOMY_OUT_OF_MEMORY,
                           peak.forward_serial != 0, peak.has_module_call};
    lock_release();
    return now;
}

/* Until an optimizer or a second backward pass has shown itself, a tick may fall in the middle of the first step. */
static bool ends_a_whole_step(uint64_t id, uint64_t step, const struct standing *now)
{
    enum { LONGEST_FORWARD_LOOP = 4096 };
    if (id == CLOCK_MARKED) return true;
    /* While a graph is only being added to, its backward pass may still come. */
    bool is_whole = id < CLOCK_FIRST_LOOP ? id == CLOCK_OPTIMIZER || step > 1
                                          : !now->has_forward || 2 * now->nodes.low < nodes_before ||
                                                ++turns_in_step > LONGEST_FORWARD_LOOP;
    nodes_before = now->nodes.live;
    if (id < CLOCK_FIRST_LOOP) turns_in_step = 0;
    return is_whole;
}

/* Ends the clock's window with a sample, and takes a census if that calls for one. True if it took one. */
static bool review(uint64_t id, uint64_t peak_bytes, bool is_whole, struct occasion occasion)
{
    struct clock *clock = &clocks[id];
    uint64_t step = count_of(id)->step;
    if (occasion.is_counted) count_of(id)->reviewed_step = step;
    bool is_wanted = occasion.is_counted &&
                     (occasion.is_asked || (occasion.is_main_work && schedule_is_overdue(&clock->schedule, id)));
    bool is_pressing = is_wanted || schedule_is_record(peak_bytes);
    bool wants_heaps = occasion.is_counted && (is_pressing || schedule_wants_heaps(&clock->schedule, step));
    struct rec_sample sample = samples_write(&clock->window, is_wanted          ? HEAPS_FOR_CENSUS
                                                             : wants_heaps      ? HEAPS_DUE
                                                             : occasion.flushes ? HEAPS_IF_CHEAP
                                                                                : HEAPS_SKIPPED);
    if (occasion.is_counted) overdue_look(&clock->schedule.overdue, &sample);
    /* The next step tells one jump from the start of a rise, and the run may end before another sample is due. */
    bool has_jumped = sample.own_bytes > clock->most_own + MB;
    if (has_jumped && !clock->had_jumped && step > SAMPLES_PER_DOUBLING)
        count_of(id)->reviewed_step = step - step / SAMPLES_PER_DOUBLING;
    clock->had_jumped = has_jumped;
    if (has_jumped) clock->most_own = sample.own_bytes;
    bool counted = (wants_heaps || (occasion.is_counted && sample.private_bytes)) &&
                   schedule_step(&clock->schedule, &sample, peak_bytes, is_wanted);
    pressure_review(is_whole ? &sample : NULL);
    steps_serve_pressure();
    if (counted || (step - clock->probed_step) * (occasion.flushes ? 128 : 16) > clock->probed_step) {
        probes_publish();
        clock->probed_step = step;
    }
    return counted;
}

static void end_window(uint64_t id)
{
    pressure_note_step();
    peak_next_window();
    if (!clock_is_loop(id)) routine_note_remains(blocks.count + nodes.live);
}

void steps_book(uint64_t id, uint64_t step)
{
    turns_in_step = 0;
    nodes_before = nodes.live;
    samples_add_tick(&clocks[id].window, id, step);
    end_window(id);
}

/* Most steps of a long run need nothing read from the ledger, and their end can wait in the journal. */
static bool is_uneventful(struct occasion occasion, uint64_t unbooked_rise, uint64_t now)
{
    return !schedule_is_record(pressure_peak() + unbooked_rise) && !occasion.flushes && !occasion.is_counted &&
           journal_has_room() && !pressure_is_due() && !is_interim_due(now);
}

static APART void attend(uint64_t id, uint64_t step, struct occasion occasion)
{
    uint64_t now = clocks[id].window.time_us = count_of(id)->time_us = watch_elapsed_us();
    if (id < CLOCK_FIRST_LOOP && step <= 2 && identity_update()) writer_process(&watch.writer, &watch.process);
    struct standing standing = read_standing();
    if (standing.has_failed) steps_serve_pressure();
    struct clock *clock = &clocks[id];
    count_of(id)->step = step;
    bool is_whole = ends_a_whole_step(id, step, &standing);
    if (is_whole) current_clock = id;
    if (id == CLOCK_MARKED) is_marked = true;
    uint64_t peak_bytes = is_whole ? standing.peak_bytes : 0;
    lock_take();
    samples_add_tick(&clock->window, id, step);
    lock_release();
    probes_step(id, step);

    if (is_whole && occasion.is_main_work) requests_note_step(id, step);
    occasion.is_counted = occasion.is_counted || schedule_is_record(peak_bytes);
    bool has_census = (occasion.flushes || occasion.is_counted) && review(id, peak_bytes, is_whole, occasion);
    if (is_whole) {
        lock_take();
        end_window(id);
        lock_release();
    }
    if (occasion.flushes || has_census)
        steps_flush();
    else if (is_interim_due(now))
        flush_interim(clock);
}

static HOT_CODE void advance(uint64_t id, uint64_t step, bool is_main_work)
{
    if (!is_old_enough() || (steps_are_marked() && id != CLOCK_MARKED)) return;
    struct count *count = count_of(id);
    uint64_t now = count->time_us = max_u64(count->time_us, watch_recent_us());
    struct occasion occasion = {.is_asked = requests_poll(now), .is_main_work = is_main_work};
    /* In a run of days, twice a second would fill the disk. */
    occasion.flushes = occasion.is_asked || excess(now, flushed_us) > max_u64(FLUSH_INTERVAL_US, now / 20000);
    occasion.is_counted =
        occasion.is_asked || (step - count->reviewed_step) * SAMPLES_PER_DOUBLING > count->reviewed_step;
    bool is_journalled = id == current_clock && !clock_is_loop(id) && journal_is_mine();
    uint64_t unbooked_rise = MOSTLY(is_journalled) ? journal_take_unbooked_rise() : 0;
    if (MOSTLY(is_journalled && is_uneventful(occasion, unbooked_rise, now))) {
        count->step = step;
        journal_mark(JOURNAL_STEP, step, (uint32_t)id);
        probes_step(id, step);
        requests_note_step(id, step);
    } else {
        attend(id, step, occasion);
    }
    if (!clock_is_loop(id) && journal_is_mine()) routine_next_step();
    search_step();
}

void steps_advance(uint64_t clock, uint64_t steps)
{
    advance(clock, count_of(clock)->step + steps, true);
}

void steps_mark(void)
{
    journal_claim();
    steps_advance(CLOCK_MARKED, 1);
}

static uint64_t clock_of_loop(uint64_t loop)
{
    for (uint64_t id = CLOCK_FIRST_LOOP; id < CLOCK_FIRST_LOOP + MAX_LOOPS; id++) {
        if (!clocks[id].loop) clocks[id].loop = loop;
        if (clocks[id].loop == loop) return id;
    }
    return CLOCK_FIRST_LOOP + MAX_LOOPS - 1;
}

void steps_turn(struct loop_turn turn, bool program_trains)
{
    uint64_t id = clock_of_loop(turn.loop);
    /* A loop that calls no model is only setting things up. */
    advance(id, max_u64(turn.turns, count_of(id)->step + 1), read_standing().has_module_call && !program_trains);
}

uint64_t steps_count(uint64_t clock)
{
    return count_of(clock)->step;
}

bool steps_are_marked(void)
{
    return atomic_load_explicit(&is_marked, memory_order_relaxed);
}

void steps_date(struct rec_census *head)
{
    head->clock = current_clock;
    head->step = count_of(current_clock)->step;
}

void steps_finish(void)
{
    search_stop();
    lock_catch_up_now();
    if (watching()) steps_serve_pressure();
    struct rec_sample last = {0};
    for (uint64_t id = 0; id < MAX_CLOCKS; id++) {
        if (!clocks[id].window.tick) continue;
        clocks[id].window.time_us = count_of(id)->time_us;
        last = samples_write_last(&clocks[id].window);
    }
    if (!last.tick && watch.process.is_forked) totals_read_sharing(&last);
    /* What the end of the program leaves behind, if a census is quick; and what a worker has copied. */
    struct rec_census head = {.kind = CENSUS_RELEASE};
    steps_date(&head);
    bool is_quick = count_of(CLOCK_OPTIMIZER)->step && schedule_is_quick(&clocks[CLOCK_OPTIMIZER].schedule);
    if (watching() && (is_quick || schedule_has_copied(last.private_bytes))) schedule_extra(&head, true);
    probes_publish();
    steps_flush();
}

void steps_forget(void)
{
    memset(clocks, 0, sizeof clocks);
    memset(training_counts, 0, sizeof training_counts);
    memset(other_counts, 0, sizeof other_counts);
    current_clock = flushed_us = 0;
    is_marked = false;
    least_age_us = UINT64_MAX;
    samples_forget();
    spans_forget();
    probes_forget();
    search_forget();
    schedule_forget();
    pressure_forget();
}
