/* test_schedule.c: what gets looked at, on made-up runs. */
#include "support.h"

#include "base/util.h"
#include "capture/schedule/attention.h"
#include "capture/schedule/loops.h"
#include "capture/schedule/schedule.h"
#include "capture/schedule/step_ends.h"

typedef void shaper(struct rec_sample *sample, uint64_t step);

/* Over 10,000 steps, of which only the first two get a census for another reason. */
static int overdue_censuses(shaper *shape)
{
    struct overdue overdue = {0};
    int count = 0;
    for (uint64_t step = 1; step <= 10000; step += 1 + step / 64) {
        struct rec_sample sample = {.step = step, .tensor_low = 50 * MB, .resident = 900 * MB};
        shape(&sample, step);
        overdue_look(&overdue, &sample);
        count += overdue.is_due;
        if (step <= 2 || overdue.is_due) overdue_note_census(&overdue, &sample);
    }
    return count;
}

static void keep_tensors(struct rec_sample *sample, uint64_t step)
{
    sample->tensor_low += 100 * KB * step;
}

static void keep_nodes(struct rec_sample *sample, uint64_t step)
{
    sample->nodes_low = 5 * step;
}

static void keep_arrays_late(struct rec_sample *sample, uint64_t step)
{
    sample->resident += 20 * KB * excess(step, 2000);
}

static void jump_once(struct rec_sample *sample, uint64_t step)
{
    sample->tensor_low += step > 20 ? 100 * MB : 0;
}

static void alternate(struct rec_sample *sample, uint64_t step)
{
    sample->tensor_low += step % 2 * 10 * MB;
}

static void warm_up(struct rec_sample *sample, uint64_t step)
{
    sample->resident += 200 * MB * step / (step + 10);
}

TEST(a_lasting_rise_earns_a_few_censuses)
{
    assert_int_equal(overdue_censuses(keep_tensors), OVERDUE_CENSUSES);
    assert_in_range(overdue_censuses(keep_nodes), 4, OVERDUE_CENSUSES);
    assert_in_range(overdue_censuses(keep_arrays_late), 4, OVERDUE_CENSUSES);
}

TEST(a_healthy_course_earns_fewer_or_none)
{
    assert_int_equal(overdue_censuses(jump_once), 0);
    assert_int_equal(overdue_censuses(alternate), 0);
    assert_in_range(overdue_censuses(warm_up), 0, 4);
}

struct counts {
    int samples, censuses, fulls, sharings, samplings;
};

static void stay_level(struct rec_sample *sample, uint64_t step)
{
    (void)sample, (void)step;
}

static void keep_objects(struct rec_sample *sample, uint64_t step)
{
    sample->python_used += 4 * KB * step;
}

/* As a transformer's first steps do: a slow rise, with jumps of malloc's. */
static void warm_up_by_jumps(struct rec_sample *sample, uint64_t step)
{
    sample->python_used += 2 * KB * min_u64(step, 20);
    sample->malloc_used += (step >= 6 ? 80 * KB : 0) + (step >= 13 ? 80 * KB : 0);
}

/* No name of the user's reaches anything on the heaps, and no reading takes time. */
static struct counts run(shaper *shape, uint64_t steps, uint64_t written_per_step)
{
    struct schedule schedule = {0};
    struct course course = {0};
    struct counts counts = {0};
    for (uint64_t step = 1; step <= steps; step = schedule_next_sample(&course)) {
        struct rec_sample sample = {.step = step, .tick = step, .malloc_used = 90 * MB, .python_used = 30 * MB};
        struct occasion occasion = {.written_bytes = written_per_step * step, .is_forked = true, .has_company = true};
        shape(&sample, step);
        struct readings readings = schedule_readings(&schedule, &course, &sample, &occasion);
        struct census_order order = schedule_census(&schedule, &course, &sample, &occasion, readings);
        counts.samples++;
        counts.sharings += readings.sharing != WORK_NONE;
        if (!order.work) continue;
        struct rec_census census = {.flags = order.work == WORK_FULL_CENSUS ? CENSUS_FULL : 0,
                                    .step = step,
                                    .hidden_heap_bytes = rec_sample_beside_tensors(&sample),
                                    .python_bytes = sample.python_used};
        schedule_note_census(&schedule, &course, &sample, &census, order.is_rising);
        counts.samplings += hidden_note_census(&course.hidden, &census, &sample, 0) == SAMPLING_ON;
        counts.censuses++;
        counts.fulls += order.work == WORK_FULL_CENSUS;
    }
    return counts;
}

TEST(a_level_run_of_any_length_gets_few_looks)
{
    struct counts counts = run(stay_level, 1000000, 0);
    assert_in_range(counts.samples, 500, 1000);
    assert_in_range(counts.censuses, 15, 40);
    assert_int_equal(counts.fulls + counts.samplings, 0);
}

TEST(a_rise_gets_closer_censuses)
{
    assert_true(run(keep_tensors, 200, 0).censuses > 2 * run(stay_level, 200, 0).censuses);
}

TEST(growth_out_of_reach_gets_full_censuses_and_warming_up_gets_none)
{
    struct counts leak = run(keep_objects, 100, 0), healthy = run(warm_up_by_jumps, 100, 0);
    assert_in_range(leak.fulls, 2, 5);
    assert_int_not_equal(leak.samplings, 0);
    assert_int_equal(healthy.fulls + healthy.samplings, 0);
}

TEST(a_workers_private_size_is_followed_only_while_it_writes_to_pages)
{
    assert_in_range(run(stay_level, 500, 0).sharings, 2, 4);
    assert_in_range(run(stay_level, 500, 2 * MB).sharings, 25, 45);
}

/* The share of the steps from 1,000 on, in percent, at which a small block is looked at. */
static int close_steps(uint64_t period_of_blocks, uint64_t period_of_nodes)
{
    struct attention attention = {.most_bytes = UINT64_MAX, .most_nodes = UINT64_MAX};
    int count = 0;
    for (uint64_t step = 1; step <= 2000; step++) {
        assert_true(attention_wants_block(&attention, LARGE_BLOCK, 0));
        bool is_close = attention_wants_block(&attention, SMALL_BLOCK, 0);
        assert_int_equal(attention_wants_node(&attention, 0), is_close);
        count += step > 1000 && is_close;
        attention_next_step(&attention, 10 + (period_of_blocks ? step / period_of_blocks : 0),
                            10 + (period_of_nodes ? step / period_of_nodes : 0), step % 100 == 0);
    }
    attention_free(&attention);
    return count / 10;
}

TEST(stacks_are_looked_at_in_sampled_steps_and_while_blocks_or_nodes_pile_up)
{
    assert_int_equal(close_steps(0, 0), 1);
    assert_int_equal(close_steps(1, 0), 100);
    assert_int_equal(close_steps(150, 0), 100);
    assert_int_equal(close_steps(0, 150), 100);
}

TEST(a_step_is_looked_at_from_a_new_high_or_a_new_size_on)
{
    struct attention attention = {.is_relaxed = true, .most_bytes = MB, .most_nodes = 10};
    assert_false(attention_wants_block(&attention, 100, MB));
    assert_true(attention_wants_block(&attention, 100, MB + 1));
    assert_true(attention_wants_block(&attention, 100, 200));

    attention.is_relaxed = true;
    assert_false(attention_wants_node(&attention, 10));
    assert_true(attention_wants_node(&attention, 11));
    assert_true(attention_wants_node(&attention, 1));

    attention.is_relaxed = true;
    assert_true(attention_wants_block(&attention, SMALL_BLOCK, 0));
    assert_true(attention_wants_block(&attention, 100, 0));
    attention.is_relaxed = true;
    assert_false(attention_wants_block(&attention, SMALL_BLOCK, 0));
    attention_free(&attention);
}

static bool gets_census(struct schedule *schedule, uint64_t time_us, bool is_asked)
{
    struct course course = {0};
    struct rec_sample sample = {.step = 1, .tick = 1, .time_us = time_us};
    struct occasion occasion = {.peak_bytes = schedule->recorded_peak + 900 * MB, .is_asked = is_asked};
    struct readings readings = schedule_readings(schedule, &course, &sample, &occasion);
    return schedule_census(schedule, &course, &sample, &occasion, readings).work != WORK_NONE;
}

TEST(long_pauses_do_not_join_up)
{
    struct schedule schedule = {0};
    schedule_rest_after(&schedule, 5000, 1000000);
    assert_true(gets_census(&schedule, 1000000, false));
    schedule_rest_after(&schedule, 700000, 2000000);
    assert_false(gets_census(&schedule, 2010000, false));
    assert_false(schedule_affords_midway(&schedule, 1, 2010000));
    assert_true(gets_census(&schedule, 2010000, true));
    assert_true(gets_census(&schedule, 2200000, false));
}

TEST(two_optimizers_make_one_step)
{
    struct step_ends ends = {0};
    unsigned steps = 0;
    for (int turn = 0; turn < 2 * 50; turn++) {
        step_ends_begin_backward(&ends, 10);
        assert_int_equal(step_ends_at_backward(&ends), turn == 0);
        steps += step_ends_at_optimizer(&ends, 1 + turn % 2, !steps);
    }
    assert_int_equal(steps, 50);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_lasting_rise_earns_a_few_censuses),
        cmocka_unit_test(a_healthy_course_earns_fewer_or_none),
        cmocka_unit_test(a_level_run_of_any_length_gets_few_looks),
        cmocka_unit_test(a_rise_gets_closer_censuses),
        cmocka_unit_test(growth_out_of_reach_gets_full_censuses_and_warming_up_gets_none),
        cmocka_unit_test(a_workers_private_size_is_followed_only_while_it_writes_to_pages),
        cmocka_unit_test(stacks_are_looked_at_in_sampled_steps_and_while_blocks_or_nodes_pile_up),
        cmocka_unit_test(a_step_is_looked_at_from_a_new_high_or_a_new_size_on),
        cmocka_unit_test(long_pauses_do_not_join_up),
        cmocka_unit_test(two_optimizers_make_one_step),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
