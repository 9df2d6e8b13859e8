#include "support.h"

#include "diff/diff.h"
#include "diff/match.h"

static struct finding leak(const char *file, const char *function, const char *code, const char *holder)
{
    return (struct finding){.severity = SEVERITY_LEAK,
                            .cause = CAUSE_TENSORS_STORED,
                            .device = "cpu",
                            .bytes_per_step = 1e5,
                            .holders = {holder},
                            .holder_count = holder != NULL,
                            .kept_at = {file, 10, function, code, code}};
}

static bool matches(struct finding a, struct finding b)
{
    assert_true((match_score(&a, &b) > 0) == (match_score(&b, &a) > 0));
    return match_score(&a, &b) > 0;
}

TEST(a_fault_is_the_same_after_any_one_edit)
{
    struct finding was = leak("a.py", "fit", "self.log.append(loss)", "trainer.log[*]  (local of main)");
    assert_true(matches(was, leak("b.py", "run", "self.log.append(loss)  # moved", "trainer.log[*]  (local of go)")));
    assert_true(matches(was, leak("a.py", "fit", "self.history.append(loss)", "trainer.history[*]")));
    assert_true(matches(was, leak("b.py", "fit", "self.history.append(loss)", "trainer.history[*]")));
    assert_true(matches(was, leak("a.py", "fit", "records += [", "trainer.log[*]['loss']")));
    struct finding detached = leak("a.py", "fit", "self.log.append(loss.detach())", "trainer.log[*]");
    was.cause = CAUSE_GRAPH_STORED;
    assert_true(matches(was, detached));
}

TEST(another_fault_is_not_taken_for_it)
{
    struct finding was = leak("a.py", "<module>", "self.log.append(loss)", "log[*]");
    assert_false(matches(was, leak("a.py", "<module>", "self.frames.append(image)", "frames[*]")));
    assert_false(matches(was, leak("b.py", "<module>", "self.frames.append(loss)", "frames[*]")));
    assert_false(matches(was, leak("b.py", "plot", "rows += [image, label, log]", "log[*]")));
    struct finding fragmented = leak(NULL, NULL, NULL, NULL), native = fragmented;
    fragmented.cause = CAUSE_HEAP_FRAGMENTED;
    native.cause = CAUSE_NATIVE_GROWTH;
    assert_true(matches(fragmented, fragmented));
    assert_false(matches(fragmented, native));
}

static struct diagnosis growing(void)
{
    return (struct diagnosis){.verdict = VERDICT_GROWING, .ended = ENDED_EXIT, .steps = 50};
}

TEST(twin_lines_each_find_their_own)
{
    struct diagnosis before = growing(), after = growing();
    struct finding train = leak("a.py", "train", "out.append(y)", "out[*]"), test = train;
    test.kept_at.function = "test";
    test.bytes_per_step = 9e5;
    assert_true(vec_add(&before.findings, train) && vec_add(&before.findings, test));
    train.kept_at.line = 500;
    assert_true(vec_add(&after.findings, test) && vec_add(&after.findings, train));
    struct diff diff = diff_compare(&before, &after, DIFF_DEFAULT_TOLERANCE);
    assert_int_equal(diff.pairs.count, 2);
    assert_int_equal(diff.outcome, CHANGE_SAME);
    diff_free(&diff);
    diagnosis_free(&before);
    diagnosis_free(&after);
}

static enum change change_to(enum severity severity, double rate)
{
    struct diagnosis before = growing(), after = growing();
    struct finding finding = leak("a.py", "fit", "out.append(y)", "out[*]");
    assert_true(vec_add(&before.findings, finding));
    finding.severity = severity;
    finding.bytes_per_step = rate;
    assert_true(vec_add(&after.findings, finding));
    struct diff diff = diff_compare(&before, &after, DIFF_DEFAULT_TOLERANCE);
    assert_int_equal(diff.pairs.count, 1);
    enum change change = diff.pairs.at->change;
    assert_int_equal(diff.outcome, change == CHANGE_GONE ? CHANGE_BETTER : change);
    diff_free(&diff);
    diagnosis_free(&before);
    diagnosis_free(&after);
    return change;
}

TEST(a_change_is_by_severity_and_then_by_cost)
{
    assert_int_equal(change_to(SEVERITY_LEAK, 1.09e5), CHANGE_SAME);
    assert_int_equal(change_to(SEVERITY_LEAK, 1.11e5), CHANGE_WORSE);
    assert_int_equal(change_to(SEVERITY_LEAK, 0.89e5), CHANGE_BETTER);
    assert_int_equal(change_to(SEVERITY_WASTE, 0), CHANGE_BETTER);
    assert_int_equal(change_to(SEVERITY_NOTE, 0), CHANGE_GONE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fault_is_the_same_after_any_one_edit),
        cmocka_unit_test(another_fault_is_not_taken_for_it),
        cmocka_unit_test(twin_lines_each_find_their_own),
        cmocka_unit_test(a_change_is_by_severity_and_then_by_cost),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
