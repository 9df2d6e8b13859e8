/* test_warning.c: when a running job is told that memory will run out. */
#include "support.h"

#include "report/dashboards/warning.h"

#define GB (1000 * MB)
enum { MINUTE = 60, HOUR = 3600, DAY = 24 * HOUR };

/* It takes a step a second, and has 100 GB of room. */
struct job {
    uint64_t full_at, ends_at, last_step;
    uint64_t level_from, stands_from; /* the memory that it fills, and its steps; 0 for never */
    double accepted_share;
    bool is_worker, is_loading, is_fickle;
};

/* The second at which it is warned, or 0. It is looked at as often as the launcher would. */
static uint64_t warned_at(struct job job, struct terminal *t)
{
    struct warning warning = {0};
    double rate = 100.0 * GB / (double)job.full_at;
    for (uint64_t now = 1, looks = 0; now < (job.ends_at ? job.ends_at : job.full_at);
         now += 1 + min_u64(now / 16, 29)) {
        uint64_t steps = job.stands_from ? min_u64(now, job.stands_from) : now;
        struct finding findings[] = {
            {SEVERITY_LEAK, .bytes_per_step = rate * job.accepted_share, .is_accepted = true},
            {SEVERITY_LEAK, CAUSE_TENSORS_STORED, .title = "`kept` keeps \033[2J more",
             .bytes_per_step = rate * (1 - job.accepted_share), .kept_at = {"train.py", 31, .code = "kept.append(x)"},
             .kept_in = {{"/env/lib/m.py", 7, .code = "self.all += [x]"}, "lib", "1.2", "lib/m.py"}},
        };
        struct diagnosis run = {
            .verdict = job.is_fickle && looks++ % 2 ? VERDICT_INCONCLUSIVE : VERDICT_GROWING,
            .steps = steps,
            .clock = job.is_loading || job.is_worker ? CLOCK_FIRST_LOOP : CLOCK_OPTIMIZER,
            .process = {.worker = job.is_worker ? 0 : -1},
            .growth = {rate, .limit = 101 * GB, .seconds_per_step = 1,
                       .filled = GB + to_u64(rate * (double)(job.level_from ? min_u64(steps, job.level_from) : steps))},
            .findings = {findings, job.accepted_share < 1 ? 2 : 1},
        };
        if (warning_consider(&warning, &run, job.last_step, t)) return now;
    }
    assert_int_equal(t->out.count, 0);
    return 0;
}

static uint64_t when(struct job job)
{
    struct terminal t = {0};
    uint64_t second = warned_at(job, &t);
    text_free(&t.out);
    return second;
}

TEST(it_comes_early_and_names_the_line)
{
    struct terminal t = {0};
    assert_in_range(warned_at((struct job){HOUR}, &t), 5 * MINUTE, 8 * MINUTE);
    assert_non_null(strstr(text_str(&t.out), "if that goes on, 101 GB is full near step 3,600"));
    assert_non_null(strstr(text_str(&t.out), "train.py:31  kept.append(x)"));
    assert_non_null(strstr(text_str(&t.out), "lib/m.py:7 (lib 1.2)  self.all += [x]"));
    assert_null(strchr(text_str(&t.out), '\033'));
    text_free(&t.out);
}

TEST(a_slow_leak_is_told_of_with_most_of_a_day_left)
{
    assert_in_range(3 * DAY - when((struct job){3 * DAY}), 20 * HOUR, DAY);
    assert_in_range(30 * DAY - when((struct job){30 * DAY}), 20 * HOUR, DAY);
}

TEST(a_job_that_ends_long_before_is_left_alone)
{
    assert_int_equal(when((struct job){HOUR, .ends_at = 5 * MINUTE}), 0);
    assert_int_equal(when((struct job){12, .ends_at = 10}), 0);
    assert_int_equal(when((struct job){HOUR, .last_step = 3000}), 0);
    assert_int_not_equal(when((struct job){HOUR, .last_step = 4000}), 0);
}

TEST(a_forecast_that_does_not_come_true_is_no_alarm)
{
    assert_int_equal(when((struct job){HOUR, .level_from = 5 * MINUTE}), 0);
    assert_int_equal(when((struct job){HOUR, .stands_from = 6 * MINUTE}), 0);
    assert_int_equal(when((struct job){HOUR, .is_fickle = true}), 0);
}

TEST(growth_that_is_meant_or_will_end_counts_for_less)
{
    assert_int_equal(when((struct job){HOUR, .accepted_share = 1}), 0);
    assert_in_range(when((struct job){HOUR, .accepted_share = 0.9}), HOUR / 2, 3 * HOUR / 4);
    assert_in_range(when((struct job){HOUR, .is_worker = true}), HOUR / 2, 3 * HOUR / 4);
    assert_int_equal(when((struct job){HOUR, .is_loading = true}), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(it_comes_early_and_names_the_line),
        cmocka_unit_test(a_slow_leak_is_told_of_with_most_of_a_day_left),
        cmocka_unit_test(a_job_that_ends_long_before_is_left_alone),
        cmocka_unit_test(a_forecast_that_does_not_come_true_is_no_alarm),
        cmocka_unit_test(growth_that_is_meant_or_will_end_counts_for_less),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
