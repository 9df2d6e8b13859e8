/* test_tables.c: the parts of capture that need no Python. They are in no library, so they are included. */
#include "support.h"

#include "capture/census/marks.c"
#include "capture/ledger/blocks.c"
#include "capture/run/overdue.c"

_Noreturn void guard_give_up(void)
{
    abort();
}

void watch_fail(const char *reason)
{
    fail_msg("%s", reason);
}

TEST(marks_agree_with_a_plain_array)
{
    enum { PLACES = 20000 };
    static uint32_t expected[PLACES];
    struct marks marks = {0};
    uint64_t seed = 1;
    for (int round = 0; round < 20 * PLACES; round++) {
        uintptr_t at = random_below(&seed, PLACES);
        /* Dense pages, and then sparse ones in many regions. */
        uintptr_t address = MARKS_GRAIN * (at < PLACES / 2 ? at : 37 * at);
        size_t place = marks_place(&marks, (const void *)address);
        assert_int_not_equal(place, 0);
        assert_int_equal(marks_get(&marks, place), expected[at]);
        expected[at] = (uint32_t)(random_below(&seed, 4) ? random_below(&seed, MARKS_LARGE + 1) : random_next(&seed));
        marks_set(&marks, place, expected[at]);
    }
    marks_free(&marks);
}

TEST(small_marks_take_no_room_of_their_own)
{
    struct marks marks = {0};
    for (uintptr_t at = 0; at < 10000; at++)
        marks_set(&marks, marks_place(&marks, (const void *)(48 * at)), at % MARKS_LARGE);
    assert_int_equal(marks.numbers.count, 0);
    marks_free(&marks);
}

TEST(a_block_that_one_census_counted_is_new_to_every_later_one)
{
    static const char data;
    blocks_add(&data, 1, 0, 0, POOL_MALLOC);
    blocks_begin_census();
    blocks_find(&data)->census = blocks.census;
    for (int census = 0; census < 1000; census++) {
        blocks_begin_census();
        assert_int_not_equal(blocks_find(&data)->census, blocks.census);
    }
}

typedef void course(struct rec_sample *sample, uint64_t step);

/* Over 10,000 steps, of which only the first two get a census for another reason. */
static int overdue_censuses(course *shape)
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
    assert_int_equal(overdue_censuses(keep_tensors), ENOUGH_WITNESSES);
    assert_in_range(overdue_censuses(keep_nodes), 4, ENOUGH_WITNESSES);
    assert_in_range(overdue_censuses(keep_arrays_late), 4, ENOUGH_WITNESSES);
}

TEST(a_healthy_course_earns_fewer_or_none)
{
    assert_int_equal(overdue_censuses(jump_once), 0);
    assert_int_equal(overdue_censuses(alternate), 0);
    assert_in_range(overdue_censuses(warm_up), 0, 4);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(marks_agree_with_a_plain_array),
        cmocka_unit_test(small_marks_take_no_room_of_their_own),
        cmocka_unit_test(a_block_that_one_census_counted_is_new_to_every_later_one),
        cmocka_unit_test(a_lasting_rise_earns_a_few_censuses),
        cmocka_unit_test(a_healthy_course_earns_fewer_or_none),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
