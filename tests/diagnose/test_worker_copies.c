/* test_worker_copies.c: forked workers that copy a list of 100 MB by reading it, at an even pace. */
#include "support.h"

#include "diagnose/diagnosis.h"

enum { STEPS = 100 };

static void add_worker(struct diagnosis *run, uint64_t worker, uint64_t copied_each_step)
{
    struct writer w = writer_in_memory();
    uint64_t rows = writer_string(&w, "rows"), list = writer_string(&w, "list");
    writer_process(&w, &(struct rec_process){.pid = 10 + worker,
                                             .parent_pid = 1,
                                             .role = ROLE_WORKER,
                                             .worker = worker + 1,
                                             .is_forked = 1,
                                             .torch = list});
    for (uint64_t step = 1; step <= STEPS; step++) {
        uint64_t copied = step * copied_each_step;
        writer_sample(&w, &(struct rec_sample){.step = step,
                                               .tick = step,
                                               .time_us = 1000 * step,
                                               .own_bytes = 500 * MB,
                                               .private_bytes = 10 * MB + copied});
        writer_group(&w, &(struct rec_group){.key = 1,
                                             .label = rows,
                                             .type = list,
                                             .flags = GROUP_NAMED | GROUP_CONTAINER,
                                             .count = 1,
                                             .length = 1000000,
                                             .own = {.object_bytes = 100 * MB, .copied_bytes = copied}});
        writer_census(&w, &(struct rec_census){.step = step, .tick = step, .groups = 1});
    }
    writer_end(&w, &(struct rec_end){.how = ENDED_EXIT});
    struct trace trace = trace_written_by(&w);
    struct diagnosis process;
    diagnosis_of_process(&process, &trace, NULL);
    trace_free(&trace);
    diagnosis_merge(run, &process);
}

static const struct finding *only_finding(struct diagnosis *run, enum verdict verdict, enum severity severity)
{
    diagnosis_conclude(run);
    assert_int_equal(run->verdict, verdict);
    assert_int_equal(run->findings.count, 1);
    assert_int_equal(run->findings.at->cause, CAUSE_WORKER_COPIES);
    assert_int_equal(run->findings.at->severity, severity);
    return run->findings.at;
}

TEST(copies_are_a_leak_while_there_is_more_to_copy)
{
    struct diagnosis run = {0};
    add_worker(&run, 0, MB / 2);
    assert_float_equal(only_finding(&run, VERDICT_GROWING, SEVERITY_LEAK)->bytes_per_step, 500000, 1);
    diagnosis_free(&run);
}

TEST(copies_are_a_waste_once_the_container_is_all_copied)
{
    struct diagnosis run = {0};
    add_worker(&run, 0, MB);
    assert_int_equal(only_finding(&run, VERDICT_STEADY, SEVERITY_WASTE)->bytes, 100 * MB);
    diagnosis_free(&run);
}

TEST(a_waste_in_one_worker_and_a_leak_in_another_are_one_leak)
{
    struct diagnosis run = {0};
    add_worker(&run, 0, MB);
    add_worker(&run, 1, MB / 2);
    assert_string_equal(only_finding(&run, VERDICT_GROWING, SEVERITY_LEAK)->processes,
                        "2 workers; the figures are those of worker 1");
    diagnosis_free(&run);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(copies_are_a_leak_while_there_is_more_to_copy),
        cmocka_unit_test(copies_are_a_waste_once_the_container_is_all_copied),
        cmocka_unit_test(a_waste_in_one_worker_and_a_leak_in_another_are_one_leak),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
