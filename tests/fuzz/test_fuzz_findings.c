/* test_fuzz_findings.c: what the fuzzer has found, through its own harness. It is the sanitizers that object. */
#include "support.h"

#include <glob.h>

#include "draft.c"
#include "fuzz_trace.c"
#include "base/file.h"
#include "base/json.h"

TEST(each_finding_is_read_whole_and_reported)
{
    glob_t found;
    assert_int_equal(glob("tests/fuzz/found/*" TRACE_SUFFIX, 0, NULL, &found), 0);
    for (size_t i = 0; i < found.gl_pathc; i++) {
        struct text file = {0};
        struct trace trace;
        struct err err;
        assert_int_equal(file_read(found.gl_pathv[i], SIZE_MAX, &file, &err), 0);
        assert_int_equal(parse_copy(&trace, file.at, file.count, &err), 0);
        assert_int_equal(trace.unread_bytes, 0);
        LLVMFuzzerTestOneInput((const uint8_t *)file.at, file.count);
        trace_free(&trace);
        text_free(&file);
    }
    globfree(&found);
}

TEST(a_figure_that_does_not_fit_is_saturated)
{
    assert_int_equal(to_u64(-1), 0);
    assert_int_equal(to_u64(strtod("nan", NULL)), 0);
    assert_int_equal(to_u64(12.9), 12);
    assert_int_equal(to_u64(1e30), UINT64_C(1000000000000000000));
    struct text text = {0};
    struct json json = {.out = &text, .compact = true};
    json_count(&json, NULL, UINT64_MAX);
    json_rounded(&json, NULL, -1e30);
    assert_string_equal(text.at, "9223372036854775807,-1000000000000000000");
    text_free(&text);
}

/* Only clang's sanitizer objects to NULL + 0. */
TEST(an_empty_census_has_no_null_lists)
{
    struct writer writer = writer_in_memory();
    writer_census(&writer, &(struct rec_census){0});
    struct trace trace = trace_written_by(&writer);
    assert_true(trace.censuses.at->groups && trace.censuses.at->links && trace.censuses.at->rows);
    trace_free(&trace);
}

/* Otherwise most mutants would stop at the reader, and the fuzzer would be shallow without anyone's noticing. */
TEST(a_thinned_draft_loses_only_the_censuses_that_were_dropped)
{
    struct text file = {0};
    struct err err;
    assert_int_equal(file_read("tests/trace/samples/version-1.caulk", SIZE_MAX, &file, &err), 0);
    size_t smallest = file.count;
    for (uint64_t seed = 0; seed < 20; seed++) {
        struct draft draft = draft_read(file.at, file.count, seed << 24);
        draft_thin(&draft, RECORD_GROUP);
        draft_thin(&draft, RECORD_CENSUS);
        size_t kept = 0;
        vec_each (entry, &draft.entries) kept += entry->frame.type == RECORD_CENSUS && !entry->is_dropped;
        struct text thinner = {0};
        struct trace trace;
        draft_write(&draft, &thinner);
        smallest = min_u64(smallest, thinner.count);
        assert_int_equal(parse_copy(&trace, thinner.at, thinner.count, &err), 0);
        assert_int_equal(trace.censuses.count, kept);
        trace_free(&trace);
        text_free(&thinner);
        draft_free(&draft);
    }
    assert_true(smallest < file.count);
    text_free(&file);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_finding_is_read_whole_and_reported),
        cmocka_unit_test(a_figure_that_does_not_fit_is_saturated),
        cmocka_unit_test(an_empty_census_has_no_null_lists),
        cmocka_unit_test(a_thinned_draft_loses_only_the_censuses_that_were_dropped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
