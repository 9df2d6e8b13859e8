#include "support.h"

#include "base/size.h"

static void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part)) fail_msg("\"%s\" is not in \"%s\"", part, text);
}

TEST(sizes_are_read_as_people_type_them)
{
    static const struct {
        const char *text;
        uint64_t bytes;
    } sizes[] = {
        {"8G", 8000 * MB},
        {"8 GB", 8000 * MB},
        {" 8g\n", 8000 * MB},
        {"8\u00a0GB", 8000 * MB},
        {"8 gigabytes", 8000 * MB},
        {"8 GiB", UINT64_C(8) << 30},
        {"8Gi", UINT64_C(8) << 30},
        {"512mib", 512 << 20},
        {"2 kibibytes", 2048},
        {"1.5gb", 1500 * MB},
        {"1,5 GB", 1500 * MB},
        {"1.500 GB", 1500 * MB},
        {"1,500.5 MB", 1500500 * KB},
        {"1 500 MB", 1500 * MB},
        {".5G", 500 * MB},
        {"0.1T", 100000 * MB},
        {"2e9", 2000 * MB},
        {"1,500,000", 1500 * KB},
        {"8_000_000_000", 8000 * MB},
        {"8589934592", UINT64_C(8) << 30},
        {"100 kB", 100 * KB},
        {"1B", 1},
    };
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        uint64_t bytes = 0;
        struct err err;
        if (size_parse(sizes[i].text, &bytes, &err)) fail_msg("%s", err.message);
        assert_int_equal(bytes, sizes[i].bytes);
    }
}

TEST(what_is_not_clearly_a_size_is_refused)
{
    static const char *const texts[] = {"",    " ",     "G",    "8",       "512",      "-1G",   "0",         "0GB",
                                        "8GG", "8 G G", "8 5G", "1,500MB", "1.2.3G",   "nanG",  "inf",       "0x10G",
                                        "50%", "1e99G", ".",    "8ib",     "1,2,3 GB", "8G,4G", "1.500,5 MB"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        uint64_t bytes = 0;
        struct err err;
        if (!size_parse(texts[i], &bytes, &err)) fail_msg("'%s' was read as %llu", texts[i], (unsigned long long)bytes);
        assert_contains(err.message, texts[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_read_as_people_type_them),
        cmocka_unit_test(what_is_not_clearly_a_size_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
