/* trend.h: the shape of a quantity over the steps. No line is fitted until the shape is known to be a rise: a sawtooth
 * and a single step up both have a slope. */
#ifndef CAULK_TREND_H
#define CAULK_TREND_H

#include <stdint.h>

#include "base/vec.h"

struct arena;

struct point {
    double step, value;
};

/* In the order of the steps. */
struct series {
    struct point *at;
    size_t count;
};

enum shape {
    SHAPE_FLAT,     /* no rise, or only noise */
    SHAPE_LEVELLED, /* rose and stopped, or rose only once or twice */
    SHAPE_SLOWING,  /* still rising, but ever less */
    SHAPE_CYCLIC,   /* released and regrown */
    SHAPE_GROWING,
};

/* What the shape is judged from. A drop is a fall to under half; a climb lasts from one drop to the next. */
struct course {
    uint64_t rises, drops;
    double climb_start, last_rise, last_seen;
    double longest_gap, longest_climb;
    double steadiness; /* of the last climb: its net rise over all its movement */
    double slowdown;   /* its last third's rise over its first third's, or 1 if it is too short to say */
};

struct series series_make(struct arena *arena, size_t capacity);
static inline void series_add(struct series *series, double step, double value)
{
    series->at[series->count++] = (struct point){step, value};
}
/* The points from this step on. */
struct series series_from(struct series series, double step);
/* On the line through the two nearest points. Needs two. */
double series_at(struct series series, double step);
/* By least squares, each point weighted by the steps that it stands for. 0 for fewer than two points. */
double series_slope(struct series series);
/* The lowest point in each of `parts` equal stretches, once a rise of `tilt` a step is taken out. */
struct series series_floor(struct arena *arena, struct series series, size_t parts, double tilt);
/* The slope of the floor, which is right for a staircase and under a sawtooth. */
double series_floor_slope(struct arena *arena, struct series series);

double series_largest_fall(struct series series);

/* Values are measured from `base`, and a move of at most `noise` is none. */
struct course course_of(struct series series, double base, double noise);
/* Whether it was still rising when it was last seen, well before this step. Nothing is known of it since. */
bool course_breaks_off(const struct course *course, double end);
enum shape course_shape(const struct course *course, uint64_t least_rises);

#endif
