/* open_rises.c: rises that are no leak yet, and that keep a run from being called steady. */
#include "diagnose/causes/rule.h"

static bool came_too_few_times(const struct holder *holder)
{
    return holder->trend.shape == SHAPE_LEVELLED && !holder->bound && holder->trend.gains < LEAST_GAINS;
}

/* What the holders whose course is known have gained since then. */
static double accounted_since(const struct evidence *e, const struct holders *holders, enum total total, double onset)
{
    double bytes = 0, fall = series_largest_fall(e->totals[total]);
    vec_each (holder, holders) {
        /* A flat one has only what the holders inside it have gained. */
        if (holder->trend.shape == SHAPE_FLAT) continue;
        /* If the total never fell, it was emptied into something else. */
        if (holder->trend.shape == SHAPE_CYCLIC && !REACHES(fall, FAIR_SHARE, holder->risen)) continue;
        if (trend_grows(holder->trend))
            bytes += holder->rate * ((double)e->steps - fmax(onset, holder->trend.onset));
        else if (!came_too_few_times(holder) &&
                 (holder->trend.last_gain >= onset || holder->trend.shape == SHAPE_CYCLIC))
            bytes += (double)holder->risen;
    }
    return bytes;
}

static const char *name_gainer(const struct holders *holders, struct trend rise)
{
    vec_each (holder, holders)
        if (came_too_few_times(holder) && holder->trend.last_gain >= rise.onset &&
            REACHES(holder->risen, MAIN_SHARE, rise.risen))
            return paths_short(holder->r, holder->vertex);
    return NULL;
}

static struct trend left_open(const struct evidence *e, enum total total, double least)
{
    double warm = fmax(WARM_UP_STEPS, TINY_SHARE * (double)e->steps);
    return trend_at_end(e->arena, series_from(e->totals[total], warm), least);
}

static void doubt_bytes(const struct evidence *e, const struct rises *rises, enum total total, struct trend rise)
{
    const struct holders *holders = &rises->holders;
    double bounded = total == TOTAL_IN_USE ? rises->bounded_rate * ((double)e->steps - rise.onset) : 0;
    if (rise.rate < LEAST_LEAK_RATE || 2 * (accounted_since(e, holders, total, rise.onset) + bounded) >= rise.risen)
        return;
    /* Address space that is never written costs nothing. */
    struct series own = e->totals[TOTAL_OWN];
    if (total == TOTAL_MAPPED && (!own.count || 2 * (series_last(own).value - series_at(own, rise.onset)) < rise.risen))
        return;
    verdict_doubt_rise(e->out, e->steps,
                       MESSAGE(ROSE_MEMORY, .name = name_gainer(holders, rise), .size = to_u64(rise.risen)), rise.onset,
                       rise.period);
}

/* Without a jump that a mere creep has followed. */
static double steadily_risen(struct trend rise)
{
    return trend_grows(rise) ? fmin(rise.risen, rise.rate * (rise.last_seen - rise.onset)) : 0;
}

static void doubt_slow_rise(const struct evidence *e, const struct rises *rises, enum total total, double least)
{
    struct trend rise = evidence_trend(e, total, 0);
    rise.period = (double)e->steps;
    if (steadily_risen(rise) >= least) doubt_bytes(e, rises, total, rise);
}

static uint64_t bytes_in(const struct retention *r, uint64_t key)
{
    uint32_t vertex = retention_find(r, key);
    return vertex ? retention_bytes(r, vertex) : 0;
}

/* The totals leave out the first steps, and know nothing of what follows the last. A list that gains an item in each
 * epoch often gets one of its first two in the one or the other, and the census at the end has them both. */
static void doubt_short_list(const struct evidence *e, const struct retention *end, uint32_t list)
{
    const struct rec_group *group = retention_group(end, list);
    uint64_t bytes = retention_bytes(end, list);
    if (group->count != 1 || group->length != 2 || bytes < LARGE_BYTES || !str_is(retention_type(end, list), "list"))
        return;
    uint64_t first_step = 0, last_step = 0; /* at which it had one of the two */
    bool was_empty = false;
    EACH_CENSUS (r, e) {
        if (!evidence_is_step(e, r) || r->census->head.flags & CENSUS_PARTIAL) continue;
        uint64_t then = bytes_in(r, group->key);
        double items = round(2 * (double)then / (double)bytes);
        if (items >= 2 && !last_step) return;
        was_empty = was_empty || (items < 1 && !last_step);
        if (items != 1) continue;
        last_step = r->census->head.step;
        if (!first_step) first_step = last_step;
    }
    if (was_empty && EXCEEDS(last_step, LARGE_SHARE, e->steps))
        verdict_doubt_rise(e->out, e->steps, MESSAGE(ROSE_MEMORY, .name = paths_short(end, list), .size = bytes),
                           (double)first_step, 2 * (double)e->steps);
}

static void doubt_handles(const struct evidence *e, enum total total, enum handle_kind kind)
{
    struct trend rise = left_open(e, total, HANDLES_IN_DOUBT / 2.0);
    /* Each shard of a data set that is mapped has a descriptor. */
    struct series files = series_from(e->totals[TOTAL_READ_ONLY_FILES], rise.onset);
    double shards = kind == HANDLE_DESCRIPTORS && files.count ? series_last(files).value - files.at->value : 0;
    if (rise.risen < HANDLES_IN_DOUBT || 2 * shards >= rise.risen) return;
    verdict_doubt_rise(e->out, e->steps, handles_rose(&(struct handles){kind, .risen = to_u64(rise.risen)}), rise.onset,
                       rise.period);
}

/* A buffer that malloc gave out is in use from the start, however slowly it is filled. More than arrays, holes and new
 * mappings could take has gone into an old mapping, such as that of a library's own allocator. A driver writes to many
 * of those. */
static void doubt_filling(const struct evidence *e)
{
    struct series heaps = e->totals[TOTAL_HEAPS_WHOLE];
    if (!heaps.count) return;
    struct trend rise = evidence_trend(e, TOTAL_ANONYMOUS, fmax(0, series_floor_slope(e->arena, heaps)));
    const struct amounts *all = e->retentions[e->census_count - 1].subtree;
    double room = (double)(all->array_bytes + e->tensor_peak + HUGE_BYTES / 2) +
                  series_last(e->totals[TOTAL_MALLOC_FREE]).value + series_largest_rise(heaps) +
                  series_largest_rise(e->totals[TOTAL_MAPPED]);
    if (trend_grows(rise) && rise.risen >= fmin(series_last(heaps).value, e->trace->devices.count ? INFINITY : room))
        verdict_doubt_rise(e->out, e->steps, MESSAGE(ROSE_MAPPING, .size = to_u64(rise.risen)), rise.onset,
                           (double)e->steps);
}

/* No other steps are counted once the program has marked one. */
static void doubt_unmarked_end(const struct evidence *e)
{
    double last = series_last(e->totals[TOTAL_IN_USE]).value;
    uint64_t risen = e->trace->ends.count ? excess(vec_last(&e->trace->ends)->in_use, to_u64(last)) : 0;
    if (e->clock == CLOCK_MARKED && last > 0 && risen >= HUGE_BYTES)
        verdict_doubt(e->out, MESSAGE(DOUBT_AFTER_MARKS, .size = risen));
}

/* Inputs that get longer and longer fill the memory too. Those of random lengths set a record ever more seldom. */
static void doubt_peak(const struct evidence *e, enum total highest, enum total between_steps)
{
    struct series peaks = evidence_total(e, highest), floor = series_kept(e->arena, evidence_total(e, between_steps));
    struct trend rise = trend_of_total(e->arena, peaks);
    double least = fmax(LEAST_WASTE_BYTES, CLEAR_SHARE * series_last(peaks).value);
    if (!REACHES(rise.gains, MOST, STRETCHES - 1) || steadily_risen(rise) < least) return;
    double kept = series_at(floor, MOST * (double)e->steps) - series_at(floor, rise.onset);
    if (!REACHES(kept, LARGE_SHARE, rise.risen))
        verdict_doubt(e->out, MESSAGE(DOUBT_RISING_PEAK, .size = to_u64(rise.risen), .step = to_u64(rise.onset)));
}

void cause_open_rises(const struct evidence *e, struct rises *rises)
{
    const struct holders *holders = &rises->holders;
    /* Garbage comes and goes with the collector, and that has its own finding. */
    vec_each (finding, &e->out->findings)
        if (finding->severity == SEVERITY_LEAK || finding->cause == CAUSE_CYCLE_UNCOLLECTED) return;
    static const enum total totals[] = {TOTAL_TENSORS, TOTAL_IN_USE, TOTAL_MAPPED, TOTAL_SHM_FILES, TOTAL_PINNED};
    for (size_t i = 0; i < COUNT_OF(totals); i++)
        doubt_bytes(e, rises, totals[i],
                    left_open(e, totals[i], totals[i] == TOTAL_MAPPED ? MAPPING_NOISE_BYTES : NOTABLE_BYTES));
    /* The tensors' total is exact, so even a small rise is real. A small one of the heaps' is left to the censuses,
     * unless they could not see everything. */
    doubt_slow_rise(e, rises, TOTAL_TENSORS, LEAST_RISE_BYTES);
    bool is_heap_large = false;
    EACH_CENSUS (r, e) is_heap_large |= evidence_is_cut_among_users(r);
    doubt_slow_rise(e, rises, TOTAL_IN_USE, is_heap_large ? LEAST_RISE_BYTES : LARGE_BYTES);
    doubt_filling(e);
    doubt_unmarked_end(e);
    doubt_peak(e, TOTAL_PEAK_TENSORS, TOTAL_TENSORS);
    doubt_peak(e, TOTAL_PEAK_RESIDENT, TOTAL_RESIDENT);
    const struct retention *end = &e->retentions[e->census_count - 1];
    for (uint32_t v = 1; v < end->size; v++) doubt_short_list(e, end, v);
    vec_each (holder, holders)
        if (holder->handles.risen || holder->r->subtree[holder->vertex].shared_bytes) return;
    doubt_handles(e, TOTAL_DESCRIPTORS, HANDLE_DESCRIPTORS);
    doubt_handles(e, TOTAL_THREADS, HANDLE_THREADS);
}
