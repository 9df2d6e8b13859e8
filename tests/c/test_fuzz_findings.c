/* test_fuzz_findings.c: what the fuzzer has found, through its own harness. It is the sanitizers that object. */
#include "support.h"

#include <glob.h>

#include "../fuzz/fuzz_trace.c"
#include "base/file.h"

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t max_size)
{
    (void)bytes, (void)max_size;
    return size;
}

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
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_finding_is_read_whole_and_reported),
        cmocka_unit_test(a_figure_that_does_not_fit_is_saturated),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
