#include "diagnose/usage.h"

void usage_chart(const struct evidence *e, struct series in_use)
{
    struct growth *growth = &e->out->growth;
    struct series chart = series_floor(
        e->arena, series_from(in_use, e->steps > WARM_UP_STEPS + 1 ? WARM_UP_STEPS - 1 : 0), CHART_WIDTH, 0);
    for (growth->chart_count = 0; growth->chart_count < chart.count; growth->chart_count++)
        growth->chart[growth->chart_count] = to_u64(chart.at[growth->chart_count].value);
    if (!chart.count) return;
    growth->first_in_use = growth->chart[0];
    growth->last_in_use = to_u64(series_last(in_use).value);
}

void usage_summarise(const struct evidence *e)
{
    struct growth *growth = &e->out->growth;
    struct series resident = e->totals[TOTAL_RESIDENT];
    usage_chart(e, e->totals[TOTAL_IN_USE]);
    growth->resident_slope = series_floor_slope(e->arena, series_from(resident, LARGE_SHARE * (double)e->steps));
    growth->resident = to_u64(series_last(resident).value);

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

/* malloc's total is dear to read in a large heap, so the last reading may be old. This brings it up to date. */
static void carry_on(const struct evidence *e)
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

/* A table that doubles once in the middle of a run, or a buffer that is let go, tilts any slope. So if what the
 * findings leave of the rise came in one stretch, that is left out. */
static double slope_of(struct arena *arena, struct series in_use, double explained)
{
    struct series floor = series_floor(arena, in_use, STRETCHES, explained);
    double slope = fmax(0, series_floor_slope(arena, in_use)), left = 0, jump = 0, fall = 0;
    for (size_t i = 1; i < floor.count; i++) {
        double gain = floor.at[i].value - floor.at[i - 1].value - explained * (floor.at[i].step - floor.at[i - 1].step);
        left += gain;
        jump = fmax(jump, gain);
        fall = fmax(fall, -gain);
    }
    if (floor.count >= ENOUGH_READINGS && left < 0 && REACHES(fall, MOST, -left)) return fmax(slope, explained);
    if (floor.count < ENOUGH_READINGS || explained <= 0 || left <= 0 || !REACHES(jump, MOST, left)) return slope;
    return fmin(slope, explained + fmax(0, left - jump) / (series_last(floor).step - floor.at->step));
}

void usage_set_rates(const struct evidence *e, const struct holders *holders, double beyond_ledger)
{
    if (!diagnosis_first(e->out, SEVERITY_LEAK)) return;
    double explained = 0, found = diagnosis_found_rate(e->out), onset = INFINITY;
    vec_each (finding, &e->out->findings)
        if (finding->cause != CAUSE_HEAP_FRAGMENTED && finding->cause != CAUSE_UNEXPLAINED)
            explained += finding->bytes_per_step;
    /* The total is measured on its own, from where the main leak began and the last cache was full. */
    double settled = WARM_UP_STEPS;
    vec_each (holder, holders) {
        if (trend_grows(holder->trend) && isinf(onset) && REACHES(holder->rate, LARGE_SHARE, explained))
            onset = holder->trend.onset;
        if (holder->trend.shape == SHAPE_LEVELLED && !REACHES(holder->trend.last_gain, MOST, e->steps) &&
            EXCEEDS(holder->risen, TINY_SHARE, explained * (double)e->steps))
            settled = fmax(settled, holder->trend.last_gain + 1);
    }
    if (isinf(onset)) onset = evidence_trend(e, TOTAL_IN_USE, 0).onset;
    double start = fmax(settled, onset + ((double)e->steps - onset) / STRETCHES);
    struct growth *growth = &e->out->growth;
    struct series in_use = series_from(e->totals[TOTAL_IN_USE], start);
    growth->bytes_per_step =
        in_use.count < 2 ? 0 : slope_of(e->arena, in_use, fmax(0, explained - beyond_ledger)) + beyond_ledger;
    /* A reading can lag by some steps, so two alone cannot show that the total grows more slowly than its parts. */
    if (in_use.count <= 2) growth->bytes_per_step = fmax(growth->bytes_per_step, found);
    /* The floor does not show a leak while other memory goes, nor one that is emptied and refilled with more. */
    if (!REACHES(growth->bytes_per_step, SMALL_SHARE, found)) growth->bytes_per_step = found;
    if (2 * beyond_ledger > growth->bytes_per_step) growth->chart_count = 0;
    growth->resident_per_step = fmax(0, series_floor_slope(e->arena, series_from(e->totals[TOTAL_RESIDENT], start)));
    growth->unexplained_per_step = fmax(0, growth->bytes_per_step - explained);
    carry_on(e);
}
