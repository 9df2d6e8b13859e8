#include "diagnose/totals.h"

#include <math.h>

#include "base/util.h"
#include "diagnose/thresholds.h"

static void add_sample(struct series *totals, const struct rec_sample *s)
{
    uint64_t own = s->own_bytes ? s->own_bytes : s->resident; /* which is all that older traces have */
    uint64_t tensor_peak = max_u64(s->tensor_peak, to_u64(series_last(totals[TOTAL_PEAK_TENSORS]).value));
    const struct {
        uint64_t value;
        bool was_read;
    } figures[] = {
        [TOTAL_IN_USE] = {rec_sample_in_use(s), rec_sample_has_heaps(s)},
        [TOTAL_HEAPS] = {rec_sample_beside_tensors(s), s->malloc_used},
        [TOTAL_TENSORS] = {s->tensor_low, true},
        [TOTAL_RESIDENT] = {s->resident, s->resident},
        [TOTAL_OWN] = {own, own},
        [TOTAL_ANONYMOUS] = {excess(s->own_bytes, s->shared_bytes), s->own_bytes},
        [TOTAL_MALLOC_FREE] = {s->malloc_free, rec_sample_has_heaps(s)},
        [TOTAL_HEAPS_WHOLE] = {s->malloc_used + s->malloc_free + s->python_used, s->malloc_used},
        [TOTAL_MAPPED] = {excess(s->mapped_bytes, s->python_used), s->mapped_bytes},
        [TOTAL_SHM_FILES] = {s->shm_file_bytes, s->descriptors},
        [TOTAL_COPIED] = {rec_copied_bytes(s->private_bytes, s->own_bytes), s->own_bytes && s->private_bytes},
        [TOTAL_PINNED] = {s->pinned_bytes, s->pinned_bytes},
        [TOTAL_PEAK_TENSORS] = {tensor_peak, s->step >= WARM_UP_STEPS},
        [TOTAL_PEAK_RESIDENT] = {s->peak_resident, s->peak_resident},
        [TOTAL_DESCRIPTORS] = {s->descriptors, s->descriptors},
        [TOTAL_MAPPINGS] = {s->mappings, s->mappings},
        [TOTAL_READ_ONLY_FILES] = {s->read_only_files, s->mappings},
        [TOTAL_THREADS] = {s->threads, s->threads},
    };
    for (size_t i = 0; i < COUNT_OF(figures); i++)
        if (figures[i].was_read) series_add(&totals[i], (double)s->step, (double)figures[i].value);
}

/* From the devices' own records, which are all that older traces and silent allocators have: what is allocated on one,
 * or with 0 what is pinned. */
static struct series at_censuses(struct arena *arena, const struct trace *trace, uint64_t clock, uint64_t device)
{
    struct series series = series_make(arena, trace->censuses.count);
    size_t next = 0;
    vec_each (census, &trace->censuses) {
        uint64_t bytes = 0;
        for (; next < trace->devices.count && trace->devices.at[next].tick <= census->head.tick; next++) {
            const struct rec_device *record = &trace->devices.at[next];
            if (!device) bytes = max_u64(bytes, record->pinned_host);
            if (device && record->device == device && !bytes) bytes = record->allocated;
        }
        if (bytes && census->head.kind == CENSUS_STEP && census->head.clock == clock)
            series_add(&series, (double)census->head.step, (double)bytes);
    }
    return series;
}

struct series totals_of_device(struct arena *arena, const struct trace *trace, uint64_t clock, uint64_t device)
{
    struct series series = series_make(arena, trace->levels.count);
    vec_each (level, &trace->levels)
        if (level->device == device && level->clock == clock && level->step)
            series_add(&series, (double)level->step, (double)level->low);
    return series.count || !device ? series : at_censuses(arena, trace, clock, device);
}

const struct series *totals_read(struct arena *arena, const struct trace *trace, uint64_t clock)
{
    struct series *totals = arena_alloc(arena, TOTAL_COUNT, sizeof *totals);
    for (size_t i = 0; i < TOTAL_COUNT; i++)
        totals[i] = series_make(arena, i < TOTAL_HIDDEN_TENSORS ? trace->samples.count : trace->censuses.count);
    vec_each (sample, &trace->samples)
        if (sample->clock == clock) add_sample(totals, sample);

    struct series unreported = series_make(arena, trace->censuses.count);
    vec_each (census, &trace->censuses) {
        const struct rec_census *head = &census->head;
        if (head->kind != CENSUS_STEP || head->clock != clock) continue;
        if (head->unreported_bytes) series_add(&unreported, (double)head->step, (double)head->unreported_bytes);
        if (head->flags & CENSUS_PARTIAL) continue;
        series_add(&totals[TOTAL_HIDDEN_TENSORS], (double)head->step, (double)head->hidden_tensor_bytes);
        series_add(&totals[TOTAL_HIDDEN_HEAP], (double)head->step, (double)head->hidden_heap_bytes);
    }
    if (!totals[TOTAL_PINNED].count) totals[TOTAL_PINNED] = at_censuses(arena, trace, clock, 0);
    /* Only censuses know the tensors on a device whose allocator reports nothing. */
    if (unreported.count < 2) return totals;
    vec_each (point, &totals[TOTAL_IN_USE]) point->value += fmax(0, series_at(unreported, point->step));
    vec_each (point, &totals[TOTAL_TENSORS]) point->value += fmax(0, series_at(unreported, point->step));
    return totals;
}
