/* series.h: a quantity over the steps, read at any spacing, and robust estimates of its slope. */
#ifndef CAULK_SERIES_H
#define CAULK_SERIES_H

#include <stddef.h>

struct arena;

struct point {
    double step, value;
};

/* In the order of the steps. */
struct series {
    struct point *at;
    size_t count;
};

struct series series_make(struct arena *arena, size_t capacity);

static inline void series_add(struct series *series, double step, double value)
{
    series->at[series->count++] = (struct point){step, value};
}

/* Zeroes for an empty series. */
static inline struct point series_last(struct series series)
{
    return series.count ? series.at[series.count - 1] : (struct point){0};
}

/* The points from this step on. */
struct series series_from(struct series series, double step);
/* On the line through the two nearest points. Needs two. */
double series_at(struct series series, double step);
/* The lowest point in each of `parts` equal stretches, once a rise of `tilt` a step is taken out. */
struct series series_floor(struct arena *arena, struct series series, size_t parts, double tilt);
/* Each point lowered to the least from there on: the heights that were kept for good. */
struct series series_kept(struct arena *arena, struct series series);
/* The most that it moved from one point to any later one. */
double series_largest_fall(struct series series);
double series_largest_rise(struct series series);

/* The Theil-Sen estimate: the median of the slopes between all pairs of points. `least` is the lower end of Sen's
 * confidence interval, and is above 0 where the Mann-Kendall test finds a rise. */
struct slope {
    double median, least;
};

/* Zeroes for fewer than two points. */
struct slope series_slope(struct arena *arena, struct series series);
/* The slope of the floor, which is right for a staircase and under a sawtooth too. */
double series_floor_slope(struct arena *arena, struct series series);

#endif
