#include "diagnose/floors.h"

#include <math.h>

/* False if the sample skipped that total. */
static bool read_sample(const struct rec_sample *sample, enum total total, uint64_t *value)
{
    switch (total) {
    case TOTAL_IN_USE:
        *value = rec_sample_in_use(sample);
        return rec_sample_has_heaps(sample);
    case TOTAL_HEAPS:
        *value = rec_sample_beside_tensors(sample);
        return sample->malloc_used != 0;
    case TOTAL_TENSORS:
        *value = sample->tensor_low;
        return true;
    case TOTAL_RESIDENT:
        *value = sample->resident;
        return sample->resident != 0;
    case TOTAL_OWN:
        *value = sample->own_bytes ? sample->own_bytes : sample->resident; /* which is all that older traces have */
        return *value != 0;
    case TOTAL_ANONYMOUS:
        *value = excess(sample->own_bytes, sample->shared_bytes);
        return sample->own_bytes != 0;
    case TOTAL_HEAPS_WHOLE:
        *value = sample->malloc_used + sample->malloc_free + sample->python_used;
        return sample->malloc_used != 0;
    case TOTAL_MAPPED:
        *value = excess(sample->mapped_bytes, sample->python_used);
        return sample->mapped_bytes != 0;
    case TOTAL_SHM_FILES:
        *value = sample->shm_file_bytes;
        return sample->descriptors != 0;
    case TOTAL_COPIED:
        *value = rec_copied_bytes(sample->private_bytes, sample->own_bytes);
        return sample->own_bytes && sample->private_bytes;
    case TOTAL_DESCRIPTORS:
        *value = sample->descriptors;
        return *value != 0;
    case TOTAL_MAPPINGS:
        *value = sample->mappings;
        return *value != 0;
    case TOTAL_READ_ONLY_FILES:
        *value = sample->read_only_files;
        return sample->mappings != 0;
    case TOTAL_THREADS:
        *value = sample->threads;
        return *value != 0;
    default:
        *value = sample->malloc_free;
        return rec_sample_has_heaps(sample);
    }
}

/* Only censuses know the tensors on a device whose allocator reports nothing. */
static void add_unreported(const struct evidence *e, struct series series)
{
    struct series known = series_make(e->arena, e->census_count);
    EACH_CENSUS (r, e)
        if (evidence_is_step(e, r) && r->census->head.unreported_bytes)
            series_add(&known, (double)r->census->head.step, (double)r->census->head.unreported_bytes);
    for (size_t i = 0; i < series.count && known.count >= 2; i++)
        series.at[i].value += fmax(0, series_at(known, series.at[i].step));
}

/* The devices' records are written with each census. */
static void add_pinned(const struct evidence *e, struct series *series)
{
    size_t next = 0;
    EACH_CENSUS (r, e) {
        uint64_t pinned = 0;
        for (; next < e->trace->devices.count && e->trace->devices.at[next].tick <= r->census->head.tick; next++)
            pinned = max_u64(pinned, e->trace->devices.at[next].pinned_host);
        if (pinned && evidence_is_step(e, r)) series_add(series, (double)r->census->head.step, (double)pinned);
    }
}

struct series floors_series(const struct evidence *e, enum total total)
{
    struct series series = series_make(e->arena, e->trace->samples.count + e->census_count);
    if (total < TOTAL_HIDDEN_TENSORS) {
        vec_each (sample, &e->trace->samples) {
            uint64_t value;
            if (sample->clock == e->clock && read_sample(sample, total, &value))
                series_add(&series, (double)sample->step, (double)value);
        }
        if (total == TOTAL_IN_USE || total == TOTAL_TENSORS) add_unreported(e, series);
        return series;
    }
    if (total == TOTAL_PINNED) {
        add_pinned(e, &series);
        return series;
    }
    EACH_CENSUS (r, e) {
        const struct rec_census *head = &r->census->head;
        uint64_t value = total == TOTAL_HIDDEN_TENSORS ? head->hidden_tensor_bytes
                         : total == TOTAL_HIDDEN_NODES ? head->hidden_nodes
                                                       : head->hidden_heap_bytes;
        if (evidence_is_step(e, r) && !(head->flags & CENSUS_PARTIAL))
            series_add(&series, (double)head->step, (double)value);
    }
    return series;
}

struct rise floors_rise(const struct evidence *e, enum total total, double tilt)
{
    struct series series = series_from(floors_series(e, total), WARM_UP_STEPS);
    for (size_t i = 0; i < series.count; i++) series.at[i].value -= tilt * series.at[i].step;
    return rise_of(e->arena, series);
}

bool floors_follow_heaps(const struct evidence *e)
{
    struct series readings = series_from(floors_series(e, TOTAL_IN_USE), WARM_UP_STEPS);
    return rise_can_show(e->arena, readings) && 2 * readings.at[readings.count - 1].step >= (double)e->steps;
}

double floors_largest_fall(const struct evidence *e, enum total total)
{
    return series_largest_fall(series_from(floors_series(e, total), WARM_UP_STEPS));
}

double floors_tensor_teeth(const struct evidence *e)
{
    return floors_rise(e, TOTAL_TENSORS, 0).goes_on ? 0 : floors_largest_fall(e, TOTAL_TENSORS);
}

void floors_summarise(const struct evidence *e)
{
    struct growth *growth = &e->out->growth;
    struct series in_use = floors_series(e, TOTAL_IN_USE), resident = floors_series(e, TOTAL_RESIDENT);
    struct series chart = series_floor(e->arena, series_from(in_use, e->steps > 4 ? 2 : 0), CHART_WIDTH, 0);
    for (; growth->chart_count < chart.count; growth->chart_count++)
        growth->chart[growth->chart_count] = to_u64(chart.at[growth->chart_count].value);
    if (chart.count) {
        growth->first_in_use = growth->chart[0];
        growth->last_in_use = to_u64(in_use.at[in_use.count - 1].value);
    }
    growth->resident_slope = series_floor_slope(e->arena, series_from(resident, (double)e->steps / 4));
    if (resident.count) growth->resident = to_u64(resident.at[resident.count - 1].value);
    growth->limit = e->trace->process.memory_limit;

    const struct rec_sample *middle = NULL, *last = NULL;
    uint64_t beside = 0;
    growth->peak_in_use = growth->last_in_use;
    vec_each (sample, &e->trace->samples) {
        if (sample->proportional_bytes) {
            growth->private_bytes = sample->private_bytes;
            growth->proportional_bytes = sample->proportional_bytes;
        }
        if (sample->clock != e->clock) continue;
        if (rec_sample_has_heaps(sample)) beside = rec_sample_beside_tensors(sample);
        growth->peak_in_use = max_u64(growth->peak_in_use, sample->tensor_peak + beside);
        if (!middle || 2 * sample->step <= e->steps) middle = sample;
        last = sample;
    }
    if (last && last->step > middle->step)
        growth->seconds_per_step =
            (double)excess(last->time_us, middle->time_us) / 1e6 / (double)(last->step - middle->step);
}

void floors_carry_on(const struct evidence *e)
{
    struct growth *growth = &e->out->growth;
    const struct rec_sample *read = NULL, *last = NULL;
    vec_each (sample, &e->trace->samples) {
        if (sample->clock != e->clock) continue;
        if (rec_sample_has_heaps(sample)) read = sample;
        last = sample;
    }
    if (!read) return;
    uint64_t at_the_rate = to_u64(growth->bytes_per_step * (double)excess(last->step, read->step));
    uint64_t in_tensors = excess(last->tensor_low, read->tensor_low);
    uint64_t beside = excess(at_the_rate, in_tensors);
    if (last->resident) beside = min_u64(beside, excess(last->resident, read->resident));
    growth->last_in_use += in_tensors + beside;
    growth->peak_in_use = max_u64(growth->peak_in_use, last->tensor_peak + rec_sample_beside_tensors(read) + beside);
}
