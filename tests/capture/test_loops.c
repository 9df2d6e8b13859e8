/* test_loops.c: which loop's turns are the steps, on made-up stacks. */
#include "support.h"

#include "base/util.h"
#include "capture/schedule/loops.h"

/* A function's code is its entry in this table. */
static unsigned functions[] = {
    TRAIT_USER, TRAIT_USER, TRAIT_MODEL, 0, TRAIT_MODEL | TRAIT_GENERATES, TRAIT_SETS_UP, TRAIT_SETS_UP | TRAIT_BUILDS};
enum { MAIN, HELPER, FORWARD, OPERATOR, GENERATE, LOAD, LAYER };
#define AT(function, offset) {(struct PyCodeObject *)&functions[function], offset}

static struct loops loops;
static struct loop_turn last;
static uint64_t module, passed_over;
static bool is_relaxed;

static unsigned traits_of(void *context, struct PyCodeObject *code)
{
    (void)context;
    return *(unsigned *)code;
}

static uint64_t fingerprint(void)
{
    return module;
}

static void begin(void)
{
    loops = (struct loops){traits_of, fingerprint};
    last = (struct loop_turn){0};
    passed_over = is_relaxed = false;
}

static void observe(const struct py_place *places, size_t depth)
{
    if (is_relaxed && loops_pass_over(&loops, (struct py_stack){1, places + depth - 1, 1})) {
        passed_over++;
        return;
    }
    struct loop_turn turn = loops_observe(&loops, (struct py_stack){1, places, (int)depth});
    if (turn.loop) last = turn;
}

#define ALLOCATE(...) observe((struct py_place[]){__VA_ARGS__}, COUNT_OF(((struct py_place[]){__VA_ARGS__})))

/* Each of its layers allocates three times, the first two in one operator. */
static void call_model(int offset)
{
    for (module = 0; module < 24; module++)
        for (int i = 0; i < 3; i++) ALLOCATE(AT(MAIN, offset), AT(FORWARD, 10), AT(OPERATOR, i / 2));
}

TEST(the_outer_of_two_loops_is_followed)
{
    begin();
    for (int request = 0; request < 100; request++) {
        for (int i = 0; i < 6; i++) ALLOCATE(AT(MAIN, 10), AT(HELPER, i % 2));
        ALLOCATE(AT(MAIN, 20));
    }
    assert_int_equal(last.turns, 99);
    assert_false(last.calls_model);
}

TEST(building_loading_and_one_forward_pass_are_no_steps)
{
    begin();
    for (int i = 0; i < 200; i++) ALLOCATE(AT(MAIN, 2), AT(HELPER, i % 2), AT(LAYER, 0));
    for (int i = 0; i < 200; i++) ALLOCATE(AT(MAIN, 4), AT(LOAD, i % 2));
    call_model(6);
    assert_int_equal(last.loop, 0);
}

TEST(a_loop_that_calls_a_model_counts_from_its_first_turn)
{
    begin();
    for (int i = 0; i < 500; i++) ALLOCATE(AT(MAIN, 2 + i % 2));
    for (uint64_t batch = 0; batch < 7; batch++) {
        ALLOCATE(AT(MAIN, 10));
        if (batch) assert_true(last.turns == batch && last.calls_model);
        call_model(12);
    }
    for (int i = 0; i < 20; i++) ALLOCATE(AT(MAIN, 20 + i % 2));
    assert_int_equal(last.turns, 6);
}

TEST(a_long_loop_that_prepares_each_call_takes_over_only_once)
{
    begin();
    for (uint64_t request = 0; request < 10; request++) {
        ALLOCATE(AT(MAIN, 10));
        uint64_t outer = last.loop;
        for (int i = 0; i < 400; i++) ALLOCATE(AT(MAIN, 11), AT(HELPER, i % 2));
        call_model(12);
        if (request) assert_true(last.loop == outer && last.turns == request);
    }
}

TEST(a_loop_that_allocates_nothing_itself_is_counted_by_its_calls)
{
    begin();
    for (int call = 0; call < 30; call++) call_model(12);
    assert_int_equal(last.turns, 29);
}

TEST(a_librarys_tokens_are_part_of_one_request)
{
    begin();
    for (uint64_t request = 0; request < 3; request++) {
        ALLOCATE(AT(MAIN, 10));
        ALLOCATE(AT(MAIN, 12), AT(GENERATE, 0));
        for (int i = 0; i < 4000; i++) ALLOCATE(AT(MAIN, 12), AT(GENERATE, 2 + i % 2));
        assert_int_equal(last.turns, request);
    }
}

TEST(places_deep_in_a_model_are_passed_over_and_a_later_loop_is_still_found)
{
    begin();
    for (uint64_t call = 0; call < 100; call++) {
        is_relaxed = call > 8;
        call_model(12);
        if (is_relaxed) assert_int_equal(last.turns, call);
    }
    assert_true(passed_over > 1000);

    uint64_t first_loop = last.loop;
    for (int call = 0; call < 1000; call++)
        for (module = 0; module < 24; module++) ALLOCATE(AT(MAIN, 20), AT(FORWARD, 10), AT(OPERATOR, 1));
    assert_int_not_equal(last.loop, first_loop);
    assert_true(last.turns > 990);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_outer_of_two_loops_is_followed),
        cmocka_unit_test(building_loading_and_one_forward_pass_are_no_steps),
        cmocka_unit_test(a_loop_that_calls_a_model_counts_from_its_first_turn),
        cmocka_unit_test(a_long_loop_that_prepares_each_call_takes_over_only_once),
        cmocka_unit_test(a_loop_that_allocates_nothing_itself_is_counted_by_its_calls),
        cmocka_unit_test(a_librarys_tokens_are_part_of_one_request),
        cmocka_unit_test(places_deep_in_a_model_are_passed_over_and_a_later_loop_is_still_found),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
