#include "diagnose/rise.h"

#include <math.h>

#include "base/arena.h"

enum { STRETCHES = 8, LEAST_STRETCHES = 4 };

bool rise_can_show(struct arena *arena, struct series series)
{
    return series_floor(arena, series, STRETCHES, 0).count >= LEAST_STRETCHES;
}

struct rise rise_of(struct arena *arena, struct series series)
{
    struct series floor = series_floor(arena, series, STRETCHES, 0);
    if (floor.count < LEAST_STRETCHES) return (struct rise){0};

    /* The rise is the run of stretches at the end, each clearly above the one before. One flat stretch is allowed
     * between two that rise, for growth that comes once an epoch. */
    size_t last = floor.count - 1, first = last, rising = 0;
    double least = (floor.at[last].value - floor.at[last / 2].value) / (4.0 * (double)(last - last / 2));
    for (size_t i = last; i > 0 && least > 0 && first - i < 2; i--) {
        double move = floor.at[i].value - floor.at[i - 1].value;
        /* The collector may free a part now and then without ending the rise. */
        if (move < -fmax(least, (floor.at[last].value - floor.at[0].value) / 8)) break;
        if (move < least) continue;
        first = i - 1;
        rising++;
    }
    struct rise rise = {.onset = floor.at[first].step, .bytes = floor.at[last].value - floor.at[first].value};
    if (rising < 3) return rise;
    /* The first stretch may have a cache filling in it. */
    struct series late = series_from(series, floor.at[first + (rising > 3)].step);
    rise.rate = series_floor_slope(arena, late);
    size_t middle = (first + (rising > 3) + last + 1) / 2;
    double early_rate =
        series_slope((struct series){floor.at + first + (rising > 3), middle - first - (rising > 3) + 1});
    double late_rate = series_slope((struct series){floor.at + middle, last - middle + 1});
    rise.goes_on = rise.rate > 0 && late_rate > 0.2 * early_rate;
    rise.lasts = rise.goes_on && late_rate > 0.55 * early_rate;
    return rise;
}

/* Readings in a row that each kept a new height for good. */
struct climb {
    double start, end, bytes;
    size_t readings;
    /* The row of climbs of a like size that it ends. */
    size_t alike;
    double row_start, row_bytes; /* the end of the first, and the sum of the others */
};

static void join_row(struct climb *last, const struct climb *before)
{
    bool is_alike = before->readings && fmax(before->bytes, last->bytes) <= 2 * fmin(before->bytes, last->bytes);
    last->alike = is_alike ? before->alike + 1 : 1;
    last->row_start = is_alike ? before->row_start : last->end;
    last->row_bytes = is_alike ? before->row_bytes + last->bytes : 0;
}

static bool comes_again(const struct climb *before, const struct climb *last, double end)
{
    return last->alike >= 2 && end - last->end <= 1.5 * (last->end - before->end);
}

/* A height counts once nothing later is below it, and only if it tops every crest that was given back. */
static void find_last_climbs(struct arena *arena, struct series series, double least, struct climb *before,
                             struct climb *last)
{
    double *kept = arena_alloc(arena, series.count, sizeof *kept), level = series.at->value;
    least = fmax(least, series_largest_fall(series) / 2);
    for (size_t i = series.count; i-- > 0;)
        kept[i] = i + 1 < series.count ? fmin(series.at[i].value, kept[i + 1]) : series.at[i].value;
    for (size_t i = 1; i < series.count; i++) {
        if (kept[i] >= level + least) {
            if (!last->readings || last->end != series.at[i - 1].step) {
                *before = *last;
                *last = (struct climb){.start = series.at[i - 1].step};
            }
            *last = (struct climb){last->start, series.at[i].step, last->bytes + kept[i] - level, last->readings + 1};
            join_row(last, before);
            level = kept[i];
        }
        if (series.at[i].value > kept[i] + least) level = fmax(level, series.at[i].value);
    }
}

struct rise rise_of_stairs(struct arena *arena, struct series series, double least)
{
    enum { LEAST_STAIRS = 4 };
    struct rise rise = rise_of(arena, series);
    struct climb before = {0}, last = {0};
    if (rise.lasts || rise_left_open(arena, series, least).bytes <= 0) return rise;
    find_last_climbs(arena, series, least, &before, &last);
    if (last.alike < LEAST_STAIRS || !comes_again(&before, &last, series.at[series.count - 1].step)) return rise;
    return (struct rise){true, true, last.row_bytes, last.row_bytes / (last.end - last.row_start), last.row_start};
}

struct open_rise rise_left_open(struct arena *arena, struct series series, double least)
{
    struct climb before = {0}, last = {0};
    if (series.count < 3) return (struct open_rise){0};
    find_last_climbs(arena, series, least, &before, &last);
    const struct point *end = &series.at[series.count - 1];
    double period = last.end - before.end;
    struct open_rise rise = {0};
    /* The last reading may have come so soon after the one before that it rose by less. */
    bool reaches_end = last.end == end->step || (last.end == end[-1].step && end->value > end[-1].value + least / 8);
    if (last.readings >= 2 && reaches_end)
        rise = (struct open_rise){last.bytes, last.bytes / (last.end - last.start), last.start, last.end - last.start};
    else if (comes_again(&before, &last, end->step))
        rise = (struct open_rise){before.bytes + last.bytes, last.bytes / period, before.start, 3 * period};
    else
        return rise;
    /* A cache that is filling ever more slowly is on its way to rest. */
    double early = series.at->step + (end->step - series.at->step) / 4, late = end->step - (end->step - early) / 3;
    double usual = (end->value - series_at(series, early)) / (end->step - early);
    double latest =
        last.start < late && reaches_end ? (end->value - series_at(series, late)) / (end->step - late) : rise.rate;
    return latest > 0.55 * usual ? rise : (struct open_rise){0};
}
