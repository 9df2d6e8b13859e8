/* test_marks.c: the census's marks. The rest of the census needs Python, so the file is included. */
#include "support.h"

#include "capture/census/marks.c"

_Noreturn void guard_give_up(void)
{
    abort();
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

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(marks_agree_with_a_plain_array),
        cmocka_unit_test(small_marks_take_no_room_of_their_own),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
