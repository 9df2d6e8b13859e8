/* test_trend.c: the shapes that a fitted slope would confuse are told apart. */
#include "support.h"

#include <math.h>

#include "diagnose/trend.h"

enum { STEPS = 300, RATE = 10000, BASE = 200000000, NOISE = 2000, LEAST_RISES = 3 };

/* In units of RATE. */
typedef double curve(double step);

#define CURVE(name, value)                                                                                             \
    static double name(double step)                                                                                    \
    {                                                                                                                  \
        return value;                                                                                                  \
    }

CURVE(flat, 0 * step)
CURVE(line, step)
CURVE(staircase, 30 * floor(step / 30))
CURVE(sawtooth, fmod(step, 50))
CURVE(one_step_up, step < 150 ? 0 : 500)
CURVE(window, fmin(step, 80))
CURVE(saturating, 400 * (1 - exp(-step / 110)))
CURVE(late_start, fmax(0, step - 200))
CURVE(line_under_sawtooth, step + 5 * fmod(step, 20))
CURVE(released_once, step < 20 ? step : step - 20)

static struct series sampled(struct arena *arena, curve *f, uint64_t seed)
{
    struct series series = series_make(arena, STEPS);
    for (int step = 1; step <= STEPS; step++)
        series_add(&series, step, BASE + RATE * f(step) + (double)random_below(&seed, NOISE / 2));
    return series;
}

static struct course course_along(curve *f, uint64_t seed)
{
    struct arena arena = {0};
    struct course course = course_of(sampled(&arena, f, seed), BASE, NOISE);
    arena_free(&arena);
    return course;
}

TEST(each_curve_has_its_shape)
{
#define CASE(f, shape)                                                                                                 \
    {                                                                                                                  \
        #f, f, shape                                                                                                   \
    }
    static const struct {
        const char *name;
        curve *f;
        enum shape shape;
    } cases[] = {
        CASE(flat, SHAPE_FLAT),          CASE(line, SHAPE_GROWING),         CASE(staircase, SHAPE_GROWING),
        CASE(sawtooth, SHAPE_CYCLIC),    CASE(one_step_up, SHAPE_LEVELLED), CASE(window, SHAPE_LEVELLED),
        CASE(saturating, SHAPE_SLOWING), CASE(late_start, SHAPE_GROWING),   CASE(released_once, SHAPE_GROWING),
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        for (uint64_t seed = 0; seed < 20; seed++) {
            struct course course = course_along(cases[i].f, seed);
            enum shape shape = course_shape(&course, LEAST_RISES);
            if (shape != cases[i].shape) fail_msg("%s has shape %d with seed %d", cases[i].name, shape, (int)seed);
        }
    }
}

TEST(a_course_says_when_things_happened)
{
    assert_float_equal(course_along(late_start, 1).climb_start, 200, 0);
    assert_float_equal(course_along(window, 1).last_rise, 80, 0);
    assert_int_equal(course_along(staircase, 1).rises, 10);
    assert_int_equal(course_along(sawtooth, 1).drops, 6);
    assert_float_equal(course_along(sawtooth, 1).longest_climb, 50, 0);
}

TEST(the_floor_slope_sees_through_teeth_and_stairs)
{
    struct arena arena = {0};
    assert_float_equal(series_floor_slope(&arena, sampled(&arena, line, 1)), RATE, 100);
    assert_float_equal(series_floor_slope(&arena, sampled(&arena, staircase, 1)), RATE, 100);
    assert_float_equal(series_floor_slope(&arena, sampled(&arena, line_under_sawtooth, 1)), RATE, 100);
    assert_float_equal(series_floor_slope(&arena, sampled(&arena, sawtooth, 1)), 0, 100);
    assert_float_equal(series_floor_slope(&arena, series_from(sampled(&arena, late_start, 1), 200)), RATE, 100);
    arena_free(&arena);
}

TEST(dense_early_samples_do_not_outweigh_the_rest)
{
    struct arena arena = {0};
    struct series series = series_make(&arena, 40);
    for (int step = 1; step <= 1000; step += step < 20 ? 1 : 70) series_add(&series, step, fmin(step, 20) * 50 + step);
    assert_float_equal(series_slope(series), 1, 0.1);
    arena_free(&arena);
}

TEST(too_few_points_have_no_slope_and_no_shape)
{
    struct arena arena = {0};
    struct series series = series_make(&arena, 1);
    for (int points = 0; points < 2; points++) {
        if (points) series_add(&series, 5, 1000);
        struct course course = course_of(series, 0, 0);
        assert_true(series_slope(series) == 0 && series_floor_slope(&arena, series) == 0);
        assert_int_equal(course_shape(&course, 1), SHAPE_FLAT);
    }
    assert_int_equal(series_from(series, 6).count, 0);
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_curve_has_its_shape),
        cmocka_unit_test(a_course_says_when_things_happened),
        cmocka_unit_test(the_floor_slope_sees_through_teeth_and_stairs),
        cmocka_unit_test(dense_early_samples_do_not_outweigh_the_rest),
        cmocka_unit_test(too_few_points_have_no_slope_and_no_shape),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
