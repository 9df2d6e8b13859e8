/* growth.c: whether memory grows from step to step, judged line by line so that one line's churn cannot hide
 * another's leak.
 *
 * A line is sampled at the start of each step but the first, which warms up. Its floor at a sample is the least that
 * it holds from then on: the part that never comes back. */
#include <stdlib.h>

#include "base/util.h"
#include "snapshot/analysis.h"

enum {
    MAX_SAMPLES = 64,
    LEAST_RISES = SNAP_MIN_STEPS - 2,
    LEAST_LEAK = 1000, /* bytes a step; a scalar or two kept from each step is no leak */
};

struct samples {
    size_t count;
    size_t step[MAX_SAMPLES];
    uint32_t moment[MAX_SAMPLES];
};

struct series {
    uint64_t bytes[MAX_SAMPLES + 1], blocks[MAX_SAMPLES + 1], floor[MAX_SAMPLES];
};

/* A life that is seen by the samples from `first` up to, but not including, `end`. */
struct span {
    uint64_t bytes;
    uint32_t site;
    uint8_t first, end;
};

enum trend { LEVEL, RISES_LATE, RISES };

static int by_site(const void *left, const void *right)
{
    return ORDER(((const struct span *)left)->site, ((const struct span *)right)->site);
}

static int fastest_first(const void *left, const void *right)
{
    const struct snap_rise *a = left, *b = right;
    return a->per_step != b->per_step ? ORDER(b->per_step, a->per_step) : ORDER(a->site, b->site);
}

static struct samples choose_samples(const struct snap_steps *steps)
{
    size_t usable = steps->starts.count - 1;
    struct samples samples = {.count = min_u64(usable, MAX_SAMPLES)};
    for (size_t i = 0; i < samples.count; i++) {
        samples.step[i] = 1 + i * (usable - 1) / (samples.count - 1);
        samples.moment[i] = steps->starts.at[samples.step[i]];
    }
    return samples;
}

static uint8_t first_sample_from(const struct samples *samples, uint32_t moment)
{
    uint8_t i = 0;
    while (i < samples->count && samples->moment[i] < moment) i++;
    return i;
}

static struct series add_up(const struct span *spans, size_t count, const struct samples *samples)
{
    struct series series = {0};
    for (const struct span *span = spans; span < spans + count; span++) {
        series.bytes[span->first] += span->bytes;
        series.bytes[span->end] -= span->bytes;
        series.blocks[span->first]++;
        series.blocks[span->end]--;
    }
    for (size_t i = 1; i < samples->count; i++) {
        series.bytes[i] += series.bytes[i - 1];
        series.blocks[i] += series.blocks[i - 1];
    }
    uint64_t least = UINT64_MAX;
    for (size_t i = samples->count; i-- > 0;) series.floor[i] = least = min_u64(least, series.bytes[i]);
    return series;
}

/* The same number of blocks can grow too, as under torch.cat, but batches of random length also rise by chance. So
 * the rise must then be even and all but unbroken. */
static bool rises_evenly(const struct series *series, const struct samples *samples)
{
    size_t last = samples->count - 1, even = 0;
    double mean = (double)(series->floor[last] - series->floor[0]) / (double)(samples->step[last] - samples->step[0]);
    for (size_t i = 1; i <= last; i++) {
        double rate =
            (double)(series->floor[i] - series->floor[i - 1]) / (double)(samples->step[i] - samples->step[i - 1]);
        even += rate > 0.7 * mean && rate < 1.4 * mean;
    }
    return 4 * even >= 3 * last;
}

/* Sets *from to the last sample before the floor begins to rise. */
static enum trend judge(const struct series *series, const struct samples *samples, size_t *from)
{
    size_t last = samples->count - 1, rises = 0, last_rise = 0, longest_pause = 0;
    for (size_t i = 1; i <= last; i++) {
        if (series->floor[i] == series->floor[i - 1]) continue;
        if (rises++)
            longest_pause = max_u64(longest_pause, i - last_rise);
        else
            *from = i - 1;
        last_rise = i;
    }
    /* A floor that has now been level for longer than ever before belongs to a cache that is full. */
    if (rises < LEAST_RISES || last - last_rise > longest_pause) return LEVEL;
    bool piles_up = series->blocks[last] >= series->blocks[*from] + LEAST_RISES;
    if (!piles_up && !rises_evenly(series, samples)) return LEVEL;
    /* What was once nearly as high and was released, such as an epoch's list, is a cycle of the program. */
    for (size_t i = 0; i < *from; i++)
        if (series->bytes[i] - series->floor[i] > (series->floor[last] - series->floor[*from]) / 2) return LEVEL;
    return *from <= last / 2 ? RISES : RISES_LATE;
}

static void add_rises(struct snap_growth *growth, const struct span *spans, size_t count, const struct samples *samples,
                      enum trend wanted)
{
    growth->rises.count = growth->bytes = growth->per_step = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && spans[end].site == spans[first].site) end++;
        struct series series = add_up(spans + first, end - first, samples);
        size_t from = 0, last = samples->count - 1;
        if (judge(&series, samples, &from) != wanted) continue;
        /* A floor that rises once an epoch is level at the start too, and that pause belongs to its rate. */
        if (from <= last / 4) from = 0;
        uint64_t per_step = (series.floor[last] - series.floor[from]) / (samples->step[last] - samples->step[from]);
        struct snap_rise rise = {spans[first].site, series.floor[last] - series.floor[0], per_step};
        growth->bytes += rise.bytes;
        growth->per_step += rise.per_step;
        vec_add(&growth->rises, rise);
    }
    vec_sort(&growth->rises, fastest_first);
}

/* When the history begins late, a full window's new entries have a line while the old ones that they replace have
 * none. The line then rises, and the total does not. */
static bool replaces_older_blocks(const struct snap_analysis *analysis, const struct samples *samples)
{
    uint32_t first = samples->moment[0], last = samples->moment[samples->count - 1];
    uint64_t released = 0, half = analysis->growth.bytes / 2;
    vec_each (life, &analysis->lives)
        if (!life->born && life->died > first && life->died <= last) released += life->bytes;
    return released > half && excess(analysis->levels.at[last], analysis->levels.at[first]) < half;
}

static enum trend find_trend(struct snap_analysis *analysis, const struct snap_model *model)
{
    struct samples samples = choose_samples(&analysis->steps);
    VEC(struct span) spans = {0};
    vec_each (life, &analysis->lives) {
        struct span span = {life->bytes, model->stacks.at[life->stack].site, first_sample_from(&samples, life->born),
                            first_sample_from(&samples, life->died)};
        if (span.first < span.end) vec_add(&spans, span);
    }
    if (spans.count) qsort(spans.at, spans.count, sizeof *spans.at, by_site);
    enum trend trend = RISES;
    for (; trend != LEVEL; trend--) {
        add_rises(&analysis->growth, spans.at, spans.count, &samples, trend);
        if (analysis->growth.per_step >= LEAST_LEAK && !replaces_older_blocks(analysis, &samples)) break;
    }
    vec_free(&spans);
    return trend;
}

static enum snap_doubt doubt_about_steps(const struct snap_analysis *analysis)
{
    size_t steps = analysis->steps.starts.count;
    if (!snap_has_history(analysis)) return SNAP_NO_HISTORY;
    if (!steps) return SNAP_NO_STEPS;
    if (steps == 1) return SNAP_ONE_PASS;
    return steps < SNAP_MIN_STEPS ? SNAP_FEW_STEPS : SNAP_NO_DOUBT;
}

void snap_find_growth(struct snap_analysis *analysis, const struct snap_model *model)
{
    struct snap_growth *growth = &analysis->growth;
    growth->steps = analysis->steps.starts.count;
    growth->doubt = doubt_about_steps(analysis);
    enum trend trend = growth->doubt ? LEVEL : find_trend(analysis, model);
    if (trend == LEVEL)
        growth->rises.count = growth->bytes = growth->per_step = 0;
    else if (analysis->steps.is_one_pass)
        growth->doubt = SNAP_ONE_PASS;
    else if (trend == RISES_LATE)
        growth->doubt = SNAP_LATE_RISE;
    growth->verdict = growth->doubt ? SNAP_INCONCLUSIVE : trend == RISES ? SNAP_GROWING : SNAP_STEADY;
}
