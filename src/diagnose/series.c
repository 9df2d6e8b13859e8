#include "diagnose/series.h"

#include <math.h>

#include "base/arena.h"
#include "base/vec.h"
#include "diagnose/thresholds.h"

struct series series_make(struct arena *arena, size_t capacity)
{
    return (struct series){arena_alloc(arena, capacity + 1, sizeof(struct point)), 0};
}

struct series series_from(struct series series, double step)
{
    while (series.count && series.at->step < step) series = (struct series){series.at + 1, series.count - 1};
    return series;
}

double series_at(struct series series, double step)
{
    size_t i = 1;
    while (i + 1 < series.count && series.at[i].step < step) i++;
    const struct point *a = &series.at[i - 1], *b = &series.at[i];
    return b->step > a->step ? a->value + (b->value - a->value) * (step - a->step) / (b->step - a->step) : b->value;
}

struct series series_floor(struct arena *arena, struct series series, size_t parts, double tilt)
{
    struct series floor = series_make(arena, parts);
    if (!series.count) return floor;
    double first = series.at->step, span = series.at[series.count - 1].step - first + 1, current = -1;
    for (const struct point *point = series.at; point < series.at + series.count; point++) {
        double part = trunc((point->step - first) * (double)parts / span);
        struct point *lowest = floor.count ? &floor.at[floor.count - 1] : NULL;
        if (!lowest || (part > current && floor.count < parts))
            series_add(&floor, point->step, point->value);
        else if (point->value - tilt * point->step <= lowest->value - tilt * lowest->step)
            *lowest = *point;
        current = part;
    }
    return floor;
}

struct series series_kept(struct arena *arena, struct series series)
{
    struct series kept = {series_make(arena, series.count).at, series.count};
    double least = INFINITY;
    for (size_t i = series.count; i-- > 0;) {
        least = fmin(least, series.at[i].value);
        kept.at[i] = (struct point){series.at[i].step, least};
    }
    return kept;
}

static double largest_move(struct series series, double sign)
{
    double least = INFINITY, most = 0;
    vec_each (point, &series) {
        least = fmin(least, sign * point->value);
        most = fmax(most, sign * point->value - least);
    }
    return most;
}

double series_largest_fall(struct series series)
{
    return largest_move(series, -1);
}

double series_largest_rise(struct series series)
{
    return largest_move(series, 1);
}

static int ascending(const void *a, const void *b)
{
    return ORDER(*(const double *)a, *(const double *)b);
}

struct slope series_slope(struct arena *arena, struct series series)
{
    /* Thinning bounds the pairs, and keeps the dense readings of the first steps from outvoting the rest. */
    enum { MOST_POINTS = 32 };
    struct series thin = series_floor(arena, series, MOST_POINTS, 0);
    double slopes[MOST_POINTS * MOST_POINTS / 2], n = (double)thin.count;
    size_t count = 0;
    vec_each (to, &thin)
        for (const struct point *from = thin.at; from < to && from->step < to->step; from++)
            slopes[count++] = (to->value - from->value) / (to->step - from->step);
    if (!count) return (struct slope){0};
    sort_in_place(slopes, count, sizeof *slopes, ascending);
    /* Sen (1968): the interval's ends lie this many ranks apart, by the variance of Kendall's statistic. */
    double ranks = CONFIDENCE_Z * sqrt(n * (n - 1) * (2 * n + 5) / 18);
    size_t lowest = (size_t)fmax(1, round(((double)count - ranks) / 2));
    return (struct slope){(slopes[(count - 1) / 2] + slopes[count / 2]) / 2, slopes[lowest - 1]};
}

double series_floor_slope(struct arena *arena, struct series series)
{
    /* The lowest points of a tilted series are its lower corners, and those lie on the line that is sought. */
    enum { ROUNDS = 3, CORNERS = 3 };
    double slope = series_slope(arena, series).median;
    for (int round = 0; round < ROUNDS; round++)
        slope = series_slope(arena, series_floor(arena, series, CORNERS, slope)).median;
    return slope;
}
