#include "support.h"

#include "gate/accept.h"
#include "gate/gate.h"

static const struct finding leak = {.severity = SEVERITY_LEAK,
                                    .cause = CAUSE_TENSORS_STORED,
                                    .device = "cpu",
                                    .bytes_per_step = 1e6,
                                    .kept_at = {"train.py", 1}};

/* Whether a leak on the line that names `kept` is accepted. */
static bool is_accepted_in(const char *source)
{
    struct writer writer = writer_in_memory();
    writer_process(&writer, &(struct rec_process){.folder = writer_string(&writer, "/app")});
    writer_source(&writer,
                  &(struct rec_source){writer_string(&writer, "/app/./train.py"), writer_string(&writer, source)});
    struct trace trace = trace_written_by(&writer);
    struct diagnosis d = {0};
    assert_true(vec_add(&d.findings, leak));
    for (const char *at = source; !str_starts(at, "kept"); at++) d.findings.at->kept_at.line += *at == '\n';
    accept_by_comments(&d, &trace);
    bool is_accepted = d.findings.at->is_accepted;
    diagnosis_free(&d);
    trace_free(&trace);
    return is_accepted;
}

TEST(a_comment_anywhere_on_the_statement_accepts)
{
    static const char *const sources[] = {
        "kept.append(x)  # caulk: accept",
        "kept.append(x)#caulk:accept\n",
        "\xef\xbb\xbfx = 1\r\nkept.append(x)\t# Caulk: Accept: for the plot\r\n",
        "kept.append(x)  # type: ignore  # caulk: accept [graph-stored, 'tensors-stored']",
        "kept.append(\n    x,  # caulk: accept\n)",
        "kept.append(\n    # caulk: accept\n    x)",
        "log(  # caulk: accept\n    kept.append(x),\n)",
        "log(\n    kept.append(x),\n\n)  # caulk: accept",
        "kept += \\\n    x  # caulk: accept",
        "if x:\n    # caulk: accept\n    # It is saved at the end.\n    kept.append(x)",
        "kept.append('''\n)\n''')  # caulk: accept",
        "kept.append('\\'', r'\\'', \"#\")  # caulk: accept",
        "kept.append(f'{x:#x} {y:\"^{n}} {{ {d['#']}')  # caulk: accept",
        "kept.append(x if'{' else rf'\\{y}')  # caulk: accept",
    };
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (!is_accepted_in(sources[i])) fail_msg("not accepted: %s", sources[i]);
}

TEST(no_other_text_accepts)
{
    static const char *const sources[] = {
        "kept.append('# caulk: accept')",
        "kept.append(\"\\\" # caulk: accept\")",
        "kept.append('''\n# caulk: accept\n''')",
        "'''\\'''\n# caulk: accept\n'''\nkept.append(x)",
        "kept.append(f\"{d[\"# caulk: accept\"]}\")",
        "print(f\"{d[\"(\"]}\")\nkept.append(x)\nother()  # caulk: accept",
        "print('(')  # it's (\nkept.append(x)\nother()  # caulk: accept",
        "other()  # caulk: accept\nkept.append(x)",
        "for x in y:  # caulk: accept\n    kept.append(x)",
        "kept.append(x)\n# caulk: accept",
        "# caulk: accept\n\nkept.append(x)",
        "# old.append(x)  # caulk: accept\nkept.append(x)",
        "kept.append(x)  # do not say caulk: accept",
        "kept.append(x)  # caulk: acceptable?",
        "kept.append(x)  # caulk: accept[]",
        "kept.append(x)  # caulk: accept[tensors]",
        "kept.append(x)  # caulk: accept[graph-stored",
        "kept.append(x)  # caulk: accept(graph-stored)",
        "kept.append(x)  # caulk: accept (graph-stored)",
        "kept.append(x)  # caulk: accept graph-stored",
        "kept.append(x)  # caulk: ignore",
    };
    for (size_t i = 0; i < COUNT_OF(sources); i++)
        if (is_accepted_in(sources[i])) fail_msg("accepted: %s", sources[i]);
}

static int status_of(const struct diagnosis *d, const char *limit)
{
    struct gate_rules rules = {0};
    struct err err;
    assert_int_equal(limit ? gate_add_limit(&rules, limit, &err) : gate_add_fail_on(&rules, "leak", &err), 0);
    struct gate gate = gate_judge(&rules, d);
    int status = gate_exit_status(&gate);
    gate_free(&gate);
    return status;
}

TEST(an_accepted_leak_hides_nothing_else)
{
    struct diagnosis d = {.verdict = VERDICT_GROWING, .ended = ENDED_EXIT, .growth.bytes_per_step = 1e6};
    assert_true(vec_add(&d.findings, leak));
    assert_int_equal(status_of(&d, NULL), EXIT_GATE_FAILED);
    d.findings.at->is_accepted = true;
    assert_int_equal(status_of(&d, NULL), 0);
    d.growth = (struct growth){.bytes_per_step = 2e6, .unexplained_per_step = 1e6};
    assert_int_equal(status_of(&d, NULL), EXIT_GATE_UNDECIDED);
    d.growth.unexplained_per_step = 0;
    assert_true(vec_add(&d.blind_spots, "no totals"));
    assert_int_equal(status_of(&d, NULL), EXIT_GATE_UNDECIDED);
    diagnosis_free(&d);
}

TEST(a_limit_holds_for_every_process_and_device)
{
    struct diagnosis d = {.ended = ENDED_EXIT, .growth.highest = {200 * MB, MB, true}};
    assert_true(vec_add(&d.members, (struct diagnosis){.growth.highest = {900 * MB, 700 * MB, true}}));
    assert_true(vec_add(&d.devices, (struct device_memory){.name = "cuda:1", .peak_allocated = 100 * MB}));
    assert_true(vec_add(&d.devices, (struct device_memory){.name = "cuda:10", .peak_allocated = 600 * MB}));
    assert_int_equal(status_of(&d, "800M"), EXIT_GATE_FAILED);
    assert_int_equal(status_of(&d, "tensors=800M"), 0);
    assert_int_equal(status_of(&d, "CUDA=500M"), EXIT_GATE_FAILED);
    assert_int_equal(status_of(&d, "cuda:1=500M"), 0);
    d.ended = ENDED_SIGNAL;
    assert_int_equal(status_of(&d, "1G"), EXIT_GATE_UNDECIDED);
    diagnosis_free(&d);
}

TEST(a_line_in_a_notebook_is_named_as_in_the_report)
{
    struct diagnosis d = {.verdict = VERDICT_GROWING};
    assert_true(vec_add(&d.findings, leak));
    d.findings.at->kept_at = (struct location){"Cell In[3]", 4};
    struct gate gate = gate_judge(&(struct gate_rules){.fail_on = FAIL_ON_LEAK}, &d);
    assert_string_equal(gate.checks.at->text, "leak[tensors-stored] at Cell In[3], line 4");
    gate_free(&gate);
    diagnosis_free(&d);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_comment_anywhere_on_the_statement_accepts),
        cmocka_unit_test(no_other_text_accepts),
        cmocka_unit_test(an_accepted_leak_hides_nothing_else),
        cmocka_unit_test(a_limit_holds_for_every_process_and_device),
        cmocka_unit_test(a_line_in_a_notebook_is_named_as_in_the_report),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
