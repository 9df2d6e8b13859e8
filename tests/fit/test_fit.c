#include "support.h"

#include "base/err.h"
#include "base/util.h"
#include "fit/effect.h"
#include "fit/planner.h"
#include "fit/range.h"

#define GB (1000 * MB)

static const struct load lora = {
    .at[MOMENT_PASS] = {[PORTION_WEIGHTS] = 16 * GB, [PORTION_BLOCKS] = 24 * GB, [PORTION_LOSS] = 6 * GB},
    .blocks = 32};

static struct move move_of(enum knob knob, double turn, enum training training, const char *family)
{
    return (struct move){knob, turn,  knob == KNOB_BATCH && training < TRAINING_CHANGED, training, family, "",
                         "",   family};
}

static struct planner planner_for(struct load load, uint64_t room)
{
    struct planner planner = {.room = room};
    const struct move moves[] = {
        move_of(KNOB_4_BIT_WEIGHTS, 1, TRAINING_CHANGED, "4 bits"),
        move_of(KNOB_CHECKPOINTING, 1, TRAINING_SAME, "flag"),
        move_of(KNOB_BATCH, 0.5, TRAINING_ROUNDING, "batch"),
        move_of(KNOB_BATCH, 0.25, TRAINING_ROUNDING, "batch"),
        move_of(KNOB_EVAL_BATCH, 0.25, TRAINING_SAME, "eval"),
        move_of(KNOB_CHECKPOINTING, 1, TRAINING_SAME, "wrap"),
    };
    for (size_t i = 0; i < COUNT_OF(moves); i++) (void)vec_add(&planner.moves, moves[i]);
    planner_learn(&planner, (struct lesson){LESSON_TOO_LARGE, .load = load});
    return planner;
}

static void the_cheapest_comes_first_and_then_another_way(void **state)
{
    (void)state;
    struct planner planner = planner_for(lora, 24500 * MB);
    struct choice choice;
    assert_true(planner_next(&planner, &choice));
    assert_true(choice.count == 1 && choice.moves[0]->knob == KNOB_BATCH && choice.moves[0]->turn == 0.25);
    planner_learn(&planner, (struct lesson){LESSON_FITS, choice});
    assert_true(planner_next(&planner, &choice));
    assert_true(choice.count == 1 && str_is(choice.moves[0]->family, "flag"));
    planner_learn(&planner, (struct lesson){LESSON_FAILS, choice});
    assert_true(planner_next(&planner, &choice));
    assert_string_equal(choice.moves[0]->family, "wrap");
    planner_free(&planner);
}

static void a_peak_that_a_trial_uncovers_counts_from_then_on(void **state)
{
    (void)state;
    struct planner planner = planner_for(lora, 24500 * MB);
    struct choice choice;
    assert_true(planner_next(&planner, &choice));
    struct load evaluation = {.at[MOMENT_EVALUATION] = {[PORTION_WEIGHTS] = 16 * GB, [PORTION_BATCH] = 8 * GB},
                              .highest = MOMENT_EVALUATION,
                              .is_partial = 1};
    planner_learn(&planner, (struct lesson){LESSON_TOO_LARGE, choice, evaluation});
    assert_true(planner_next(&planner, &choice));
    assert_true(choice.count == 2 && choice.moves[0]->knob == KNOB_BATCH && choice.moves[1]->knob == KNOB_EVAL_BATCH);
    planner_free(&planner);
}

static void the_last_resort_is_tried_once(void **state)
{
    (void)state;
    struct planner planner = planner_for(lora, 4 * GB);
    struct choice choice;
    assert_false(planner_next(&planner, &choice));
    assert_true(planner_last_resort(&planner, &choice));
    assert_int_equal(choice.count, 3);
    planner_learn(&planner, (struct lesson){LESSON_TOO_LARGE, choice});
    assert_false(planner_last_resort(&planner, &choice));
    planner_free(&planner);
}

static void a_smaller_batch_does_nothing_for_the_optimizers_step(void **state)
{
    (void)state;
    struct load load = {.at = {{[PORTION_WEIGHTS] = GB, [PORTION_STATE] = 2 * GB, [PORTION_BATCH] = GB / 2},
                               {[PORTION_WEIGHTS] = GB, [PORTION_GRADIENTS] = GB, [PORTION_STATE] = 2 * GB}},
                        .trainable = GB};
    assert_int_equal(load_predict(&load, &(struct plan){0}, &(struct plan){.turns[KNOB_BATCH] = 0.5}), 4 * GB);
    struct plan adding_up = {.turns = {[KNOB_BATCH] = 0.5, [KNOB_ACCUMULATION] = 1}};
    assert_int_equal(load_predict(&load, &(struct plan){0}, &adding_up), 4 * GB + GB / 4);
}

static enum training judged(enum training claim, double distance, bool is_exact, uint64_t samples)
{
    struct result a = {.kind = RESULT_GRADIENTS, .step = 1, .squares = 1}, b = a;
    b.hash = distance > 0;
    for (int k = 0; k < PROJECTIONS; k++) b.projections[k] = distance;
    results before = {&a, 1}, after = {&b, 1};
    struct settings none = {0};
    struct move move = move_of(KNOB_BATCH, 0.5, claim, "batch");
    struct arena arena = {0};
    struct effect effect = effect_of(&arena, &(struct choice){{&move}, 1}, (struct course){&before, &none, 8, is_exact},
                                     (struct course){&after, &none, samples, is_exact});
    arena_free(&arena);
    return effect.training;
}

static void gradients_overrule_a_claim(void **state)
{
    (void)state;
    assert_int_equal(judged(TRAINING_SAME, 0, true, 8), TRAINING_SAME);
    assert_int_equal(judged(TRAINING_SAME, 1e-6, true, 8), TRAINING_ROUNDING);
    assert_int_equal(judged(TRAINING_SAME, 0.01, true, 8), TRAINING_CHANGED);
    assert_int_equal(judged(TRAINING_UNPROVEN, 1e-6, true, 8), TRAINING_ROUNDING);
    assert_int_equal(judged(TRAINING_UNPROVEN, 0, false, 8), TRAINING_CHANGED);
    assert_int_equal(judged(TRAINING_ROUNDING, 0.5, false, 8), TRAINING_ROUNDING);
    assert_int_equal(judged(TRAINING_ROUNDING, 0, false, 4), TRAINING_CHANGED);
    assert_int_equal(judged(TRAINING_CHANGED, 0, true, 8), TRAINING_CHANGED);
}

static void the_largest_is_found_in_few_trials_however_memory_grows(void **state)
{
    (void)state;
    /* The lowest, three to find the magnitude, three guesses, and ten halvings. */
    enum { AT_WORST = 1 + 3 + 3 + 10 };
    struct arena arena = {0};
    for (uint64_t answer = 0; answer <= 1024; answer++) {
        for (int is_square = 0; is_square < 2; is_square++) {
            struct range range;
            assert_int_equal(range_parse(&arena, "N=1..1024", &range, &(struct err){0}), 0);
            uint64_t room = 1000 + answer * (is_square ? answer : 7), trials = 0;
            bool has_tried_next = answer == 1024;
            for (uint64_t position; range_next(&range, room, &position); trials++) {
                uint64_t value = position + 1, peak = 1000 + value * (is_square ? value : 7);
                has_tried_next |= value == answer + 1;
                range_learn(&range, position, peak <= room, peak);
            }
            assert_true(range.fitting == answer && has_tried_next &&
                        trials <= (is_square || answer < 64 ? AT_WORST : 4));
        }
    }
    arena_free(&arena);
}

static void bad_ranges_are_refused(void **state)
{
    (void)state;
    const char *const bad[] = {"", "N", "=1..2", "N=", "N=2..1", "N=1..", "N=-1..4", "N=0.5..2", "N=1,,2", "N=4,2"};
    struct arena arena = {0};
    struct range range;
    for (size_t i = 0; i < COUNT_OF(bad); i++) assert_true(range_parse(&arena, bad[i], &range, &(struct err){0}) < 0);
    assert_int_equal(range_parse(&arena, "size=small,large", &range, &(struct err){0}), 0);
    assert_string_equal(range_value(&arena, &range, 1), "large");
    arena_free(&arena);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_cheapest_comes_first_and_then_another_way),
        cmocka_unit_test(a_peak_that_a_trial_uncovers_counts_from_then_on),
        cmocka_unit_test(the_last_resort_is_tried_once),
        cmocka_unit_test(a_smaller_batch_does_nothing_for_the_optimizers_step),
        cmocka_unit_test(gradients_overrule_a_claim),
        cmocka_unit_test(the_largest_is_found_in_few_trials_however_memory_grows),
        cmocka_unit_test(bad_ranges_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
