/* test_unread_heaps.c: the verdict when only the first steps had a census and a reading of the heaps. */
#include "support.h"

#include "diagnose/diagnosis.h"

enum { STEPS = 400, RATE = 50000 };

static struct writer begin(void)
{
    struct writer w = writer_in_memory();
    writer_process(&w, &(struct rec_process){.pid = 1, .torch = writer_string(&w, "2"), .memory_limit = 64000 * MB});
    return w;
}

static struct diagnosis finish(struct writer *w)
{
    writer_end(w, &(struct rec_end){.how = ENDED_EXIT});
    struct trace trace = trace_written_by(w);
    struct diagnosis diagnosis;
    diagnosis_of_process(&diagnosis, &trace, NULL);
    trace_free(&trace);
    return diagnosis;
}

static struct diagnosis diagnose(uint64_t tensor_rate, uint64_t resident_rate, uint64_t last_reading)
{
    struct writer w = begin();
    for (uint64_t step = 1; step <= STEPS; step++) {
        writer_sample(&w, &(struct rec_sample){.step = step,
                                               .tick = step,
                                               .time_us = 1000 * step,
                                               .tensor_low = MB + tensor_rate * step,
                                               .malloc_used = step <= last_reading ? 500 * MB : 0,
                                               .resident = 900 * MB + resident_rate * step});
        if (step <= 2) writer_census(&w, &(struct rec_census){.step = step, .tick = step});
    }
    return finish(&w);
}

static int verdict(uint64_t tensor_rate, uint64_t resident_rate, uint64_t last_reading)
{
    struct diagnosis diagnosis = diagnose(tensor_rate, resident_rate, last_reading);
    int result = diagnosis.verdict;
    diagnosis_free(&diagnosis);
    return result;
}

TEST(rising_tensors_are_a_leak_with_its_rate)
{
    struct diagnosis diagnosis = diagnose(RATE, RATE, 2);
    assert_int_equal(diagnosis.verdict, VERDICT_GROWING);
    assert_int_equal(diagnosis.findings.at[0].cause, CAUSE_UNEXPLAINED);
    assert_in_range(to_u64(diagnosis.growth.bytes_per_step), RATE - 100, RATE + 100);
    diagnosis_free(&diagnosis);
}

TEST(a_rising_resident_size_is_not_steady_unless_the_heaps_say_so)
{
    assert_int_equal(verdict(0, RATE, 2), VERDICT_INCONCLUSIVE);
    assert_int_equal(verdict(0, RATE, STEPS / 4), VERDICT_INCONCLUSIVE);
    assert_int_equal(verdict(0, RATE, STEPS), VERDICT_STEADY);
}

TEST(a_small_rise_of_tensors_that_no_census_has_seen_is_not_steady)
{
    assert_int_equal(verdict(2000, 0, 2), VERDICT_INCONCLUSIVE);
}

/* The heaps are read in every step, and gain 3 kB in each. */
static int verdict_after_censuses(uint64_t later_flags)
{
    struct writer w = begin();
    for (uint64_t step = 1; step <= STEPS; step++) {
        struct rec_sample sample = {.step = step, .tick = step, .time_us = 1000 * step, .resident = 900 * MB};
        sample.malloc_used = 500 * MB + 3 * KB * step;
        writer_sample(&w, &sample);
        if (step % 100 == 1)
            writer_census(&w, &(struct rec_census){.flags = step > 1 ? later_flags : 0, .step = step, .tick = step});
    }
    struct diagnosis diagnosis = finish(&w);
    int result = diagnosis.verdict;
    diagnosis_free(&diagnosis);
    return result;
}

TEST(a_small_rise_of_a_heap_that_was_walked_only_in_part_is_not_steady)
{
    assert_int_equal(verdict_after_censuses(CENSUS_PARTIAL), VERDICT_INCONCLUSIVE);
}

TEST(a_jump_that_a_creep_follows_is_steady)
{
    for (uint64_t jump = 4; jump < STEPS / 2; jump *= 2) {
        struct writer w = begin();
        for (uint64_t step = 1; step <= STEPS; step++) {
            uint64_t more = step > jump ? 50 * MB : 0;
            struct rec_sample sample = {.step = step, .tick = step, .time_us = 1000 * step, .resident = 900 * MB};
            sample.malloc_used = 500 * MB + more + 1500 * step;
            sample.tensor_peak = MB + more + 100 * step;
            writer_sample(&w, &sample);
            if (step % 100 == 1) writer_census(&w, &(struct rec_census){.step = step, .tick = step});
        }
        struct diagnosis diagnosis = finish(&w);
        assert_int_equal(diagnosis.verdict, VERDICT_STEADY);
        diagnosis_free(&diagnosis);
    }
}

/* The censuses end soon after the jump, and only the heaps' totals show what follows. */
static int verdict_after_early_jump(uint64_t rate)
{
    struct writer w = begin();
    for (uint64_t step = 1; step <= STEPS; step++) {
        uint64_t heap = 500 * MB + step * rate + (step > 22 ? 500 * KB : 0) + (step > 26 ? 3 * MB : 0);
        heap += min_u64(step, 22) * 25 * KB;
        struct rec_sample sample = {.step = step, .tick = step, .time_us = 1000 * step, .resident = 900 * MB};
        sample.malloc_used = heap;
        writer_sample(&w, &sample);
        if (step <= 32 && step % 4 == 0)
            writer_census(&w, &(struct rec_census){.step = step, .tick = step, .hidden_heap_bytes = heap});
    }
    struct diagnosis diagnosis = finish(&w);
    int result = diagnosis.verdict;
    diagnosis_free(&diagnosis);
    return result;
}

TEST(a_rise_that_censuses_saw_is_a_leak_only_if_the_heaps_keep_its_pace)
{
    assert_int_not_equal(verdict_after_early_jump(3 * KB), VERDICT_GROWING);
    assert_int_equal(verdict_after_early_jump(RATE), VERDICT_GROWING);
}

/* A file is opened in every twelfth step, and the kernel's lists are read at uneven times. */
static int verdict_of_opened_files(unsigned seed, bool are_mapped)
{
    struct writer w = begin();
    for (uint64_t step = 1, next = 1; step <= STEPS; step++) {
        struct rec_sample sample = {.step = step, .tick = step, .time_us = 1000 * step, .resident = 900 * MB};
        sample.malloc_used = 500 * MB;
        if (step == next) {
            sample.descriptors = 5 + step / 12;
            sample.read_only_files = 1 + (are_mapped ? step / 12 : 0);
            sample.mappings = 600 + sample.read_only_files;
            next += 1 + (uint64_t)rand_r(&seed) % (2 + step / 4);
        }
        writer_sample(&w, &sample);
        if (step % 100 == 1) writer_census(&w, &(struct rec_census){.step = step, .tick = step});
    }
    struct diagnosis diagnosis = finish(&w);
    int result = diagnosis.verdict;
    diagnosis_free(&diagnosis);
    return result;
}

TEST(descriptors_of_mapped_shards_are_steady_whenever_they_are_read)
{
    for (unsigned seed = 0; seed < 100; seed++) assert_int_equal(verdict_of_opened_files(seed, true), VERDICT_STEADY);
    assert_int_not_equal(verdict_of_opened_files(0, false), VERDICT_STEADY);
}

TEST(level_totals_are_steady)
{
    assert_int_equal(verdict(0, 0, 2), VERDICT_STEADY);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(rising_tensors_are_a_leak_with_its_rate),
        cmocka_unit_test(a_rising_resident_size_is_not_steady_unless_the_heaps_say_so),
        cmocka_unit_test(a_small_rise_of_tensors_that_no_census_has_seen_is_not_steady),
        cmocka_unit_test(a_small_rise_of_a_heap_that_was_walked_only_in_part_is_not_steady),
        cmocka_unit_test(descriptors_of_mapped_shards_are_steady_whenever_they_are_read),
        cmocka_unit_test(a_jump_that_a_creep_follows_is_steady),
        cmocka_unit_test(a_rise_that_censuses_saw_is_a_leak_only_if_the_heaps_keep_its_pace),
        cmocka_unit_test(level_totals_are_steady),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
