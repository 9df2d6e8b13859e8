#include "diagnose/trend.h"

#include <math.h>

#include "base/arena.h"

struct series series_make(struct arena *arena, size_t capacity)
{
    return (struct series){arena_alloc(arena, capacity + 1, sizeof(struct point)), 0};
}

struct series series_from(struct series series, double step)
{
    while (series.count && series.at->step < step) series = (struct series){series.at + 1, series.count - 1};
    return series;
}

static double weight_of(struct series series, size_t i)
{
    return series.at[i + 1 < series.count ? i + 1 : i].step - series.at[i ? i - 1 : i].step;
}

double series_slope(struct series series)
{
    double weight = 0, step = 0, value = 0, covariance = 0, variance = 0;
    for (size_t i = 0; i < series.count; i++) {
        weight += weight_of(series, i);
        step += weight_of(series, i) * series.at[i].step;
        value += weight_of(series, i) * series.at[i].value;
    }
    for (size_t i = 0; i < series.count && weight > 0; i++) {
        double offset = series.at[i].step - step / weight;
        covariance += weight_of(series, i) * offset * (series.at[i].value - value / weight);
        variance += weight_of(series, i) * offset * offset;
    }
    return variance > 0 ? covariance / variance : 0;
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

double series_floor_slope(struct arena *arena, struct series series)
{
    /* The lowest points of a tilted series are its lower corners, and those lie on the line that is sought. */
    double slope = series_slope(series);
    for (int round = 0; round < 3; round++) slope = series_slope(series_floor(arena, series, 3, slope));
    return slope;
}

double series_at(struct series series, double step)
{
    size_t i = 1;
    while (i + 1 < series.count && series.at[i].step < step) i++;
    const struct point *a = &series.at[i - 1], *b = &series.at[i];
    return b->step > a->step ? a->value + (b->value - a->value) * (step - a->step) / (b->step - a->step) : b->value;
}

double series_largest_fall(struct series series)
{
    double highest = -INFINITY, fall = 0;
    for (size_t i = 0; i < series.count; i++) {
        highest = fmax(highest, series.at[i].value);
        fall = fmax(fall, highest - series.at[i].value);
    }
    return fall;
}

static void judge_climb(struct course *course, struct series climb)
{
    if (climb.count < 2) return;
    const struct point *first = climb.at, *last = &climb.at[climb.count - 1];
    double movement = 0;
    for (size_t i = 1; i < climb.count; i++) movement += fabs(climb.at[i].value - climb.at[i - 1].value);
    course->steadiness = movement > 0 ? (last->value - first->value) / movement : 0;
    /* The first steps of any program are unlike the rest, and are left out. */
    double start = first->step + (last->step - first->step) / 10, third = (last->step - start) / 3;
    double early = series_at(climb, start + third) - series_at(climb, start);
    if (course->rises >= 8 && early > 0)
        course->slowdown = (last->value - series_at(climb, last->step - third)) / early;
}

struct course course_of(struct series series, double base, double noise)
{
    struct course course = {.slowdown = 1};
    if (!series.count) return course;
    size_t climb = 0;
    double highest = series.at->value, period_start = series.at->step;
    course.last_rise = series.at->step;
    for (size_t i = 1; i < series.count; i++) {
        const struct point *point = &series.at[i];
        if (point->value - base < (highest - base) / 2 && highest - point->value > 2 * noise) {
            course.drops++;
            course.longest_climb = fmax(course.longest_climb, point->step - period_start);
            course.rises = 0;
            course.longest_gap = 0;
            course.last_rise = period_start = point->step;
            highest = point->value;
            climb = i;
        } else if (point->value > highest + noise) {
            /* A rise that begins late is measured from where it begins. */
            if (course.rises++)
                course.longest_gap = fmax(course.longest_gap, point[-1].step - course.last_rise);
            else
                climb = i - 1;
            course.last_rise = point->step;
            highest = point->value;
        }
    }
    course.climb_start = series.at[climb].step;
    course.last_seen = series.at[series.count - 1].step;
    judge_climb(&course, (struct series){series.at + climb, series.count - climb});
    return course;
}

bool course_breaks_off(const struct course *course, double end)
{
    return course->rises && course->last_rise == course->last_seen && 1.5 * course->last_seen < end;
}

enum shape course_shape(const struct course *course, uint64_t least_rises)
{
    if (course->drops && course->last_seen - course->climb_start <= 2 * course->longest_climb + 2) return SHAPE_CYCLIC;
    if (!course->rises || course->steadiness < 0.6) return SHAPE_FLAT;
    if (course->rises < least_rises || course->last_seen - course->last_rise > 3 * course->longest_gap + 2)
        return SHAPE_LEVELLED;
    return course->slowdown < 0.4 ? SHAPE_SLOWING : SHAPE_GROWING;
}
