/* test_devices.c: the rules about devices, on the records alone. */
#include "support.h"

#include "report/report.h"

enum { CUDA_0 = 256, CUDA_1, STEPS = 100 };
#define GB (1000 * MB)

typedef void shaper(struct rec_device *record, uint64_t step);

/* A record and an empty census at each step, from a healthy state that `shape` changes. */
static struct diagnosis diagnose(shaper *shape, enum ending how)
{
    struct writer w = writer_in_memory();
    writer_process(&w, &(struct rec_process){.pid = 1, .torch = writer_string(&w, "2"), .memory_limit = 64 * GB});
    for (uint64_t step = 1; step <= STEPS; step++) {
        writer_sample(&w, &(struct rec_sample){.step = step, .tick = step, .time_us = 1000 * step});
        writer_census(&w, &(struct rec_census){.step = step, .tick = step});
        struct rec_device record = {.device = CUDA_0,
                                    .tick = step,
                                    .allocated = 4 * GB,
                                    .peak_allocated = 5 * GB,
                                    .reserved = 5 * GB,
                                    .driver_process = 5500 * MB,
                                    .driver_used = 6 * GB,
                                    .driver_total = 16 * GB};
        shape(&record, step);
        writer_device(&w, &record);
    }
    writer_end(&w, &(struct rec_end){.how = how});
    struct trace trace = trace_written_by(&w);
    struct diagnosis diagnosis;
    diagnosis_of_process(&diagnosis, &trace, NULL);
    trace_free(&trace);
    return diagnosis;
}

static bool says(const struct diagnosis *diagnosis, const char *words)
{
    vec_each (finding, &diagnosis->findings)
        if (strstr(finding->title, words)) return true;
    return false;
}

static void take_outside(struct rec_device *record, uint64_t bytes)
{
    record->driver_process += bytes;
    record->driver_used += bytes;
}

static void load_kernels(struct rec_device *record, uint64_t step)
{
    take_outside(record, 10 * MB * min_u64(step, 15));
}

static void grow_the_cache(struct rec_device *record, uint64_t step)
{
    record->reserved += 2 * MB * step;
    take_outside(record, 2 * MB * step);
}

static void skip_the_driver(struct rec_device *record, uint64_t step)
{
    if (step % 3) record->driver_process = record->driver_used = record->driver_total = 0;
}

TEST(what_is_usual_draws_no_finding)
{
    shaper *const shapes[] = {load_kernels, grow_the_cache, skip_the_driver};
    for (size_t i = 0; i < COUNT_OF(shapes); i++) {
        struct diagnosis d = diagnose(shapes[i], ENDED_EXIT);
        assert_int_equal(d.verdict, VERDICT_STEADY);
        assert_int_equal(d.findings.count, 0);
        assert_int_equal(d.devices.at->driver_total, 16 * GB);
        assert_string_equal(d.memories.at->name, "cuda:0");
        assert_int_equal(d.memories.at[1].limit, 64 * GB);
        diagnosis_free(&d);
    }
}

static void leak_on_the_second(struct rec_device *record, uint64_t step)
{
    if (step % 2) return;
    record->device = CUDA_1;
    take_outside(record, 10 * MB * step);
}

TEST(the_forecast_is_for_the_device_that_leaks)
{
    struct diagnosis d = diagnose(leak_on_the_second, ENDED_EXIT);
    assert_int_equal(d.devices.count, 2);
    assert_int_equal(d.findings.count, 1);
    assert_string_equal(d.findings.at->device, "cuda:1");
    assert_in_range(d.findings.at->bytes_per_step, 10 * MB - 1, 10 * MB + 1);
    assert_int_equal(d.growth.limit - d.growth.filled, 9 * GB);
    diagnosis_free(&d);
}

static void set_failure(struct rec_device *record, uint64_t request)
{
    record->failures = 1;
    record->failed_request = request;
    record->failed_allocated = 4 * GB;
    record->failed_reserved = 5 * GB;
}

static void fail_last_in_holes(struct rec_device *record, uint64_t step)
{
    if (step == STEPS) set_failure(record, 900 * MB);
}

static void fail_early_when_full(struct rec_device *record, uint64_t step)
{
    if (step >= 10) set_failure(record, 12 * GB);
}

TEST(an_error_counts_as_caught_only_if_the_program_went_on)
{
    struct diagnosis d = diagnose(fail_last_in_holes, ENDED_SIGNAL);
    assert_true(says(&d, "fragmented") && !says(&d, "caught"));
    diagnosis_free(&d);
    d = diagnose(fail_early_when_full, ENDED_SIGNAL);
    assert_true(!says(&d, "fragmented") && says(&d, "caught"));
    diagnosis_free(&d);
}

static void fail_small_when_full(struct rec_device *record, uint64_t step)
{
    if (step < STEPS) return;
    set_failure(record, 20 * MB);
    record->failed_allocated = 4400 * MB;
}

static void refuse_a_workspace(struct rec_device *record, uint64_t step)
{
    (void)step;
    set_failure(record, 900 * MB);
    record->hidden_failures = 1;
}

TEST(a_full_card_is_not_fragmented_and_cudnn_catches_nothing)
{
    struct diagnosis d = diagnose(fail_small_when_full, ENDED_OUT_OF_MEMORY);
    assert_false(says(&d, "fragmented"));
    diagnosis_free(&d);
    d = diagnose(refuse_a_workspace, ENDED_EXIT);
    assert_true(d.verdict == VERDICT_STEADY && says(&d, "by itself") && !says(&d, "caught") && !says(&d, "fragmented"));
    diagnosis_free(&d);
}

static void leak_within_a_fraction(struct rec_device *record, uint64_t step)
{
    take_outside(record, 10 * MB * step);
    record->allowed = 8 * GB;
}

TEST(the_memory_fraction_is_the_limit)
{
    struct diagnosis d = diagnose(leak_within_a_fraction, ENDED_EXIT);
    assert_int_equal(d.growth.limit, 8 * GB);
    diagnosis_free(&d);
}

static void pin_host_memory(struct rec_device *record, uint64_t step)
{
    record->pinned_host = step > 1 ? 4 * GB : 0;
}

TEST(much_pinned_memory_is_a_note_about_the_host)
{
    struct diagnosis d = diagnose(pin_host_memory, ENDED_EXIT);
    assert_true(says(&d, "pinned host memory"));
    assert_string_equal(d.findings.at->device, "cpu");
    diagnosis_free(&d);
}

static uint64_t seed;

static void spoil(struct rec_device *record, uint64_t step)
{
    static const uint64_t extremes[] = {0, 1, 2, UINT32_MAX, INT64_MAX, UINT64_MAX};
    take_outside(record, step << random_below(&seed, 2) * 56);
    uint64_t field = random_below(&seed, sizeof *record / sizeof field);
    ((uint64_t *)record)[field] = extremes[random_below(&seed, COUNT_OF(extremes))];
}

TEST(any_figures_can_be_reported)
{
    for (int round = 0; round < 200; round++) {
        struct diagnosis d = diagnose(spoil, ENDED_EXIT);
        struct terminal terminal = {.width = 80};
        report_text(&d, &terminal);
        report_json(&d, &terminal.out);
        text_free(&terminal.out);
        diagnosis_free(&d);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_is_usual_draws_no_finding),
        cmocka_unit_test(the_forecast_is_for_the_device_that_leaks),
        cmocka_unit_test(an_error_counts_as_caught_only_if_the_program_went_on),
        cmocka_unit_test(a_full_card_is_not_fragmented_and_cudnn_catches_nothing),
        cmocka_unit_test(the_memory_fraction_is_the_limit),
        cmocka_unit_test(much_pinned_memory_is_a_note_about_the_host),
        cmocka_unit_test(any_figures_can_be_reported),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
