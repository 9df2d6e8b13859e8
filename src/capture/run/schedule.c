#include "capture/run/schedule.h"

#include "base/util.h"
#include "capture/core/lock.h"
#include "capture/ledger/native.h"
#include "capture/ledger/peak.h"
#include "capture/ledger/totals.h"
#include "capture/run/census.h"

/* Bytes a step below which a rise is not worth a closer look. */
enum { NOTABLE_RATE = 256, FIRST_STEPS = 4, ANATOMY_STEPS = 3, SMALLEST_OWNER = 48 };

/* Objects in a census that take some 40 ms. A count, so that a slower machine takes its censuses at the same steps. */
enum { LARGE_HEAP = 120000 };

/* After this many censuses in a row, a rise needs them no closer than a level run does. */
enum { WELL_KNOWN = 40 };

static struct budget near_budgets[2], full_budget, extra_budget; /* loops have their own: most only set things up */
static bool alert, heap_is_large;
static STEP_DATA uint64_t recorded_peak;
static uint64_t near_cost_us, near_end_us, first_private, copied_bytes;

static void track(struct rise *rise, const struct rec_census *now, const struct rec_census *before,
                  uint64_t (*bytes_of)(const struct rec_census *))
{
    uint64_t bytes = bytes_of(now), steps = max_u64(now->step - before->step, 1);
    if (bytes >= bytes_of(before) + NOTABLE_RATE * steps && before->step) {
        if (!rise->censuses) *rise = (struct rise){before->step, bytes_of(before), .nodes = before->nodes};
        rise->censuses++;
        rise->last_step = now->step;
        rise->last_rate = (bytes - bytes_of(before)) / steps;
    } else if (bytes <= rise->bytes + NOTABLE_RATE * (now->step - rise->step) || now->step > 2 * rise->last_step) {
        rise->censuses = 0;
    }
}

static uint64_t hidden_heap(const struct rec_census *census)
{
    return census->hidden_heap_bytes;
}

static uint64_t hidden_tensors(const struct rec_census *census)
{
    return census->hidden_tensor_bytes + NODE_BYTES * census->hidden_nodes;
}

static void track_rises(struct schedule *schedule, const struct rec_census *now)
{
    const struct rec_census *before = &schedule->previous;
    track(&schedule->hidden_tensors, now, before, hidden_tensors);
    track(&schedule->hidden_heap, now, before, hidden_heap);
    /* Whatever a Python object owns, the object itself is in Python's heap. A native cache leaves that level. */
    if (schedule->hidden_heap.last_step == now->step)
        schedule->rises_with_objects =
            now->python_bytes >= before->python_bytes + SMALLEST_OWNER && before->step >= FIRST_STEPS
                ? schedule->rises_with_objects + 1
                : 0;
    if (now->step <= 2 || !before->step || now->hidden_tensor_bytes < schedule->least_hidden)
        schedule->least_hidden = now->hidden_tensor_bytes;
    uint64_t fall = excess(before->hidden_heap_bytes, now->hidden_heap_bytes);
    if (schedule->fulls && fall >= 8 * KB && fall < MB) schedule->crest = before->hidden_heap_bytes;
    schedule->previous = *now;
}

static bool is_lasting(const struct rise *rise, uint64_t bytes_now, uint64_t least_bytes)
{
    return rise->censuses >= 3 && bytes_now >= rise->bytes + least_bytes;
}

/* Heaps rise as a program warms up, but ever more slowly. And a census misses the smallest blocks of a graph. */
static bool heap_goes_on_rising(const struct rise *rise, const struct rec_census *now, uint64_t least_bytes)
{
    enum { UNSEEN_IN_A_NODE = 100 };
    uint64_t beside_nodes = excess(now->hidden_heap_bytes, UNSEEN_IN_A_NODE * excess(now->nodes, rise->nodes));
    return is_lasting(rise, beside_nodes, least_bytes) && rise->last_rate * (now->step - rise->step) >= least_bytes;
}

static bool needs_full(const struct schedule *schedule, uint64_t step)
{
    const struct rec_census *last = &schedule->previous;
    bool objects = heap_goes_on_rising(&schedule->hidden_heap, last, 48 * KB) && schedule->rises_with_objects >= 3;
    bool tensors = is_lasting(&schedule->hidden_tensors, hidden_tensors(last), 32 * KB) ||
                   (last->hidden_tensor_bytes > schedule->least_hidden + 8 * MB && schedule->fulls < 4);
    /* The next full census is worth its time only if there is more to find than the last one had. */
    objects = objects &&
              last->hidden_heap_bytes > schedule->heap_at_full + (schedule->found == FOUND_LITTLE ? 256 * KB : 16 * KB);
    /* Small garbage comes and goes with the collector, as that of a loader's queues does. */
    objects = objects && last->hidden_heap_bytes > schedule->crest + 128 * KB;
    tensors = tensors && hidden_tensors(last) > schedule->hidden_at_full + schedule->hidden_at_full / 8;
    return (objects || tensors) && 2 * step >= (schedule->fulls < 4 ? 3 : 5) * schedule->last_full_step &&
           (schedule->fulls < 3 || budget_allows(&full_budget, 1000000, 0.002));
}

static void track_tooth(struct schedule *schedule, const struct rec_census *now, const struct rec_sample *sample)
{
    uint64_t bytes = excess(now->hidden_tensor_bytes, schedule->least_hidden);
    if (now->flags & CENSUS_FULL) schedule->most_at_full = max_u64(schedule->most_at_full, bytes);
    if (bytes <= schedule->tooth.bytes) return;
    schedule->tooth.bytes = bytes;
    schedule->tooth.level = sample->tensor_low;
}

/* Garbage with tensors in it comes and goes, and censuses taken by the step can miss it every time. */
static bool is_at_unseen_top(struct schedule *schedule, const struct rec_sample *sample)
{
    enum { MOST_TRIES = 3, LEAST_BYTES = 8 * MB };
    struct tooth *tooth = &schedule->tooth;
    if (tooth->bytes < LEAST_BYTES || schedule->fulls_at_tops >= MOST_TRIES) return false;
    uint64_t below = excess(tooth->level, sample->tensor_low);
    tooth->fell = tooth->fell || 2 * below > tooth->bytes;
    return tooth->fell && schedule->most_at_full < max_u64(tooth->bytes / 2, LEAST_BYTES) &&
           below + max_u64(3 * tooth->bytes / 4, LEAST_BYTES) <= tooth->bytes;
}

static void note_full(struct schedule *schedule, const struct rec_census *head)
{
    uint64_t risen = excess(head->hidden_heap_bytes, schedule->heap_at_full);
    uint64_t found = excess(census_found_beyond(), schedule->found_at_full);
    if (!schedule->heap_at_full || !risen || head->flags & CENSUS_PARTIAL)
        schedule->found = FOUND_UNKNOWN;
    else
        schedule->found = 4 * found < risen ? FOUND_LITTLE : 4 * found < 3 * risen ? FOUND_SOME : FOUND_MOST;
    schedule->hidden_at_full = hidden_tensors(head);
    schedule->heap_at_full = head->hidden_heap_bytes;
    schedule->found_at_full = census_found_beyond();
}

/* Samples of such a rise would only cost time. */
static bool is_too_slow_to_report(const struct rise *rise, const struct rec_census *now)
{
    enum { SAMPLED_RATE = LEAST_NATIVE_RATE / 2 };
    return rise->last_rate < SAMPLED_RATE &&
           now->hidden_heap_bytes < rise->bytes + SAMPLED_RATE * (now->step - rise->step);
}

static void steer_sampler(const struct schedule *schedule, const struct rec_census *now)
{
    if (native_is_on()) native_publish(now->tick);
    bool is_needless = schedule->found == FOUND_MOST || is_too_slow_to_report(&schedule->hidden_heap, now);
    if (now->step >= 8 && !is_needless && heap_goes_on_rising(&schedule->hidden_heap, now, 128 * KB))
        native_start();
    else if (is_needless || !schedule->hidden_heap.censuses)
        native_stop();
}

bool schedule_is_record(uint64_t peak_bytes)
{
    return peak_bytes > recorded_peak + recorded_peak / 8 + MB;
}

bool schedule_wants_heaps(const struct schedule *schedule, uint64_t step)
{
    uint64_t closeness = alert ? 32 : step < 1000 ? 8 : 4;
    return (step - schedule->looked_step) * closeness > schedule->looked_step || step <= 16;
}

static bool is_rising(const struct schedule *schedule, const struct rec_sample *sample)
{
    uint64_t gap = sample->step - schedule->last_step, in_use = sample->tensor_low + rec_sample_beside_tensors(sample);
    /* Where a device's allocator reports nothing, only a census can tell. */
    if (schedule->previous.unreported_bytes) return true;
    return sample->malloc_used && (in_use > schedule->last_in_use + NOTABLE_RATE * gap ||
                                   sample->malloc_free > schedule->last_free + 64 * KB * gap);
}

static bool is_due(const struct schedule *schedule, const struct rec_sample *sample, bool rising)
{
    uint64_t gap = sample->step - schedule->last_step;
    if (!heap_is_large)
        return sample->step <= FIRST_STEPS ||
               gap * (rising && schedule->rising_censuses < WELL_KNOWN ? 8 : 2) >= schedule->last_step;
    /* On a large heap they are spaced more widely, so that the budget lasts beyond the first steps. */
    if (sample->clock < CLOCK_FIRST_LOOP && sample->step <= 2)
        return sample->clock == CLOCK_OPTIMIZER || sample->step == 2;
    return 2 * gap >= (rising ? 1 : 6) * schedule->last_step &&
           sample->time_us - near_end_us >= (sample->clock < CLOCK_FIRST_LOOP ? 1 : 4) * near_cost_us;
}

bool schedule_has_copied(uint64_t private_bytes)
{
    if (!watch.process.is_forked || !private_bytes) return false;
    if (!first_private) first_private = private_bytes;
    if (private_bytes < first_private + 8 * MB + 3 * copied_bytes / 2) return false;
    copied_bytes = private_bytes - first_private;
    return true;
}

/* The larger allowance is for getting to know a rise. One that has lasted makes each census dearer than the last. */
static bool affords_near(const struct budget *budget, const struct schedule *schedule, bool rising)
{
    if (!rising) return budget_allows(budget, 200000, 0.002);
    return schedule->rising_censuses < WELL_KNOWN ? budget_allows(budget, 1000000, 0.005)
                                                  : budget_allows(budget, 200000, 0.003);
}

bool schedule_is_overdue(const struct schedule *schedule, uint64_t clock)
{
    enum { SPARSE_FROM = 64 };
    bool is_unwatched = schedule->last_step >= SPARSE_FROM && !schedule->rising_censuses;
    return schedule->overdue.is_due &&
           (heap_is_large || is_unwatched || !affords_near(&near_budgets[clock >= CLOCK_FIRST_LOOP], schedule, false));
}

bool schedule_step(struct schedule *schedule, const struct rec_sample *sample, uint64_t peak_bytes, bool is_asked)
{
    bool rising = is_rising(schedule, sample), is_record = schedule_is_record(peak_bytes);
    schedule->looked_step = sample->step;
    bool is_top = is_at_unseen_top(schedule, sample);
    is_asked = schedule_has_copied(sample->private_bytes) || is_top || is_asked;
    if (!is_due(schedule, sample, rising) && !is_record && !is_asked) return false;
    bool with_anatomy =
        peak_bytes && (sample->step <= ANATOMY_STEPS || peak_bytes > recorded_peak + recorded_peak / 100);
    if (is_record) recorded_peak = peak_bytes;
    struct budget *budget = &near_budgets[sample->clock >= CLOCK_FIRST_LOOP];
    bool is_first = sample->clock < CLOCK_FIRST_LOOP && sample->step <= 2;
    if (!is_asked && !is_first && !affords_near(budget, schedule, rising)) return false;

    struct rec_census head = {.kind = CENSUS_STEP, .clock = sample->clock, .step = sample->step};
    if (is_top || needs_full(schedule, sample->step)) {
        head.flags = CENSUS_FULL;
        budget = &full_budget;
        schedule->last_full_step = sample->step;
        schedule->fulls++;
        schedule->fulls_at_tops += is_top;
    }
    bool taken = census_take(&head, with_anatomy ? &(struct rec_anatomy){.kind = ANATOMY_STEP} : NULL, sample);
    budget->spent_us += head.cost_us;
    if (!taken) return false;
    if (head.flags & CENSUS_FULL) {
        note_full(schedule, &head);
    } else {
        heap_is_large = head.objects >= LARGE_HEAP;
        near_cost_us = head.cost_us;
        near_end_us = watch_elapsed_us();
    }
    schedule->rising_censuses = rising ? schedule->rising_censuses + 1 : 0;
    alert = rising && schedule->rising_censuses < WELL_KNOWN;
    recorded_peak = max_u64(recorded_peak, peak_bytes);
    schedule->last_step = sample->step;
    if (sample->malloc_used) {
        schedule->last_in_use = sample->tensor_low + rec_sample_beside_tensors(sample);
        schedule->last_free = sample->malloc_free;
    }
    overdue_note_census(&schedule->overdue, sample);
    track_rises(schedule, &head);
    track_tooth(schedule, &head, sample);
    steer_sampler(schedule, &head);
    return true;
}

bool schedule_extra(struct rec_census *head, bool is_urgent)
{
    /* Loading a large model sets many new highs, and must leave something for the first steps. */
    if (!is_urgent && !budget_allows(&extra_budget, head->step ? 600000 : 300000, 0.002)) return false;
    lock_take();
    uint64_t peak_bytes = peak.course.bytes;
    lock_release();
    bool with_anatomy =
        head->kind != CENSUS_BACKWARD && (head->kind != CENSUS_RELEASE || schedule_is_record(peak_bytes));
    bool taken = census_take(head, with_anatomy ? &(struct rec_anatomy){.kind = ANATOMY_MIDWAY} : NULL, NULL);
    extra_budget.spent_us += head->cost_us;
    return taken;
}

bool schedule_is_quick(const struct schedule *schedule)
{
    return schedule->previous.objects < LARGE_HEAP;
}

bool schedule_is_alert(void)
{
    return alert;
}

void schedule_forget(void)
{
    near_budgets[0] = near_budgets[1] = full_budget = extra_budget = (struct budget){0};
    first_private = copied_bytes = near_end_us = 0;
    native_stop();
}
