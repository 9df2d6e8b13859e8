#include "diagnose/doubts.h"

#include <math.h>

#include "diagnose/beyond.h"
#include "diagnose/causes/causes.h"
#include "diagnose/floors.h"

void doubts_add(const struct evidence *e, const char *reason)
{
    if (!e->out->has_doubt) e->out->reason = reason;
    e->out->has_doubt = true;
}

void doubts_add_rise(const struct evidence *e, const char *what_rose, double onset, double wait)
{
    /* A rise is judged once it has lasted for half of the run. */
    double steps = fmax((double)e->steps + fmax(wait, STEPS_ADVISED), 2 * onset),
           unit = pow(10, floor(log10(steps)) - 1);
    doubts_add(e, say(e, "%s since step %s, and had not come to rest; run for %s steps to tell whether that goes on",
                      what_rose, COUNT(to_u64(onset)), COUNT(to_u64(ceil(steps / unit) * unit))));
}

static bool came_too_few_times(const struct holder *holder)
{
    return holder->shape == SHAPE_LEVELLED && !holder->bound && holder->course.rises < 3;
}

/* What the holders whose course is known have gained since then. */
static double accounted_since(const struct evidence *e, const struct holders *holders, double onset)
{
    double bytes = 0;
    for (const struct holder *holder = holders->at; holder < holders->at + holders->count; holder++) {
        if (holder->shape == SHAPE_GROWING)
            bytes += holder->rate * ((double)e->steps - fmax(onset, holder->course.climb_start));
        else if (!came_too_few_times(holder) && (holder->course.last_rise >= onset || holder->shape == SHAPE_CYCLIC))
            bytes += (double)holder->risen;
    }
    return bytes;
}

static const char *name_gainer(const struct evidence *e, const struct holders *holders, struct open_rise rise)
{
    for (const struct holder *holder = holders->at; holder < holders->at + holders->count; holder++)
        if (came_too_few_times(holder) && holder->course.last_rise >= rise.onset &&
            3 * (double)holder->risen >= rise.bytes)
            return say(e, "`%s`", paths_short(holder->r, holder->vertex));
    return "memory";
}

static struct open_rise left_open(const struct evidence *e, enum total total, double least)
{
    double warm = fmax(WARM_UP_STEPS, (double)e->steps / 50);
    return rise_left_open(e->arena, series_from(floors_series(e, total), warm), least);
}

static void doubt_bytes(const struct evidence *e, const struct holders *holders, enum total total)
{
    struct open_rise rise = left_open(e, total, MB);
    if (rise.rate < LEAST_LEAK_RATE || 2 * accounted_since(e, holders, rise.onset) >= rise.bytes) return;
    if (total == TOTAL_MAPPED && 2 * left_open(e, TOTAL_OWN, MB).bytes < rise.bytes) return;
    doubts_add_rise(e, say(e, "%s rose by %s", name_gainer(e, holders, rise), BYTES(rise.bytes)), rise.onset,
                    rise.wait);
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
    if (group->count != 1 || group->length != 2 || bytes < 4 * MB || !str_is(retention_type(end, list), "list")) return;
    uint64_t first_step = 0, last_step = 0; /* at which it had one of the two */
    bool was_empty = false;
    EACH_CENSUS (r, e) {
        if (!evidence_is_step(e, r) || r->census->head.flags & CENSUS_PARTIAL) continue;
        uint64_t then = bytes_in(r, group->key);
        if (3 * then > 2 * bytes && !last_step) return;
        was_empty = was_empty || (3 * then < bytes && !last_step);
        if (3 * then < bytes || 3 * then > 2 * bytes) continue;
        last_step = r->census->head.step;
        if (!first_step) first_step = last_step;
    }
    if (was_empty && 4 * last_step > e->steps)
        doubts_add_rise(e, say(e, "`%s` rose by %s", paths_short(end, list), BYTES(bytes)), (double)first_step,
                        2 * (double)e->steps);
}

static void doubt_handles(const struct evidence *e, enum total total, const char *name)
{
    struct open_rise rise = left_open(e, total, HANDLES_IN_DOUBT / 2.0);
    if (rise.bytes < HANDLES_IN_DOUBT || 2 * left_open(e, TOTAL_READ_ONLY_FILES, 1).bytes >= rise.bytes) return;
    doubts_add_rise(e, say(e, "%s rose by %s", name, COUNT(to_u64(rise.bytes))), rise.onset, rise.wait);
}

/* A buffer that malloc gave out is in use from the start, however slowly it is filled. More than all of malloc's memory
 * can only have gone into a mapping that something else made. */
static void doubt_filling(const struct evidence *e)
{
    struct rise rise = floors_rise(e, TOTAL_ANONYMOUS, 0);
    struct series heaps = floors_series(e, TOTAL_HEAPS_WHOLE);
    if (!rise.lasts || !heaps.count || rise.bytes < heaps.at[heaps.count - 1].value) return;
    doubts_add_rise(e, say(e, "the written part of a mapping rose by %s", BYTES(rise.bytes)), rise.onset,
                    (double)e->steps);
}

void doubts_find(const struct evidence *e, const struct holders *holders)
{
    /* Garbage comes and goes with the collector, and that has its own finding. */
    vec_each (finding, &e->out->findings)
        if (finding->severity == SEVERITY_LEAK || str_is(finding->cause, "cycle-uncollected")) return;
    static const enum total totals[] = {TOTAL_TENSORS, TOTAL_IN_USE, TOTAL_MAPPED, TOTAL_SHM_FILES, TOTAL_PINNED};
    for (size_t i = 0; i < COUNT_OF(totals); i++) doubt_bytes(e, holders, totals[i]);
    doubt_filling(e);
    const struct retention *end = &e->retentions[e->census_count - 1];
    for (uint32_t v = 1; v < end->size; v++) doubt_short_list(e, end, v);
    for (const struct holder *holder = holders->at; holder < holders->at + holders->count; holder++)
        if (holder->handles.risen || holder->r->subtree[holder->vertex].shared_bytes) return;
    doubt_handles(e, TOTAL_DESCRIPTORS, "the number of open files");
    doubt_handles(e, TOTAL_THREADS, "the number of threads");
}
