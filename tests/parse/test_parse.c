#include "support.h"

#include "parse/size.h"
#include "parse/value.h"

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

static void show(const struct value *value, struct text *out)
{
    if (value->key) text_printf(out, "%s=", value->key);
    if (value->kind == VALUE_STRING || value->kind == VALUE_WORD) {
        text_printf(out, value->kind == VALUE_STRING ? "<%s>" : "%s", value->text);
        return;
    }
    text_put(out, value->kind == VALUE_TABLE ? "{" : "[");
    value_each (item, value) {
        show(item, out);
        if (item->next) text_put(out, " ");
    }
    text_put(out, value->kind == VALUE_TABLE ? "}" : "]");
}

typedef int parser(struct arena *arena, const char *text, const char *name, struct value **root, struct err *err);

/* The tree, or the error. Every prefix of the text is parsed too, from a copy that a sanitizer guards. */
static void check(parser *parse, const char *text, const char *expected)
{
    struct arena arena = {0};
    struct value *root;
    struct err err;
    struct text shown = {0};
    for (size_t size = 0; size < min_u64(strlen(text), 400); size++) {
        char *prefix = strndup(text, size);
        (void)parse(&arena, prefix, "f", &root, &err);
        free(prefix);
    }
    if (parse(&arena, text, "f", &root, &err))
        text_put(&shown, err.message);
    else
        show(root, &shown);
    assert_string_equal(text_str(&shown), expected);
    text_free(&shown);
    arena_free(&arena);
}

TEST(toml_tables_are_found_however_they_are_written)
{
    static const char *const texts[] = {
        "[a.b]\nc = [{ d = 'x' }]",
        "\xef\xbb\xbf# [z]\r\n[ a . \"b\" ] # c\r\nc=[ # one\r\n {d=\"x\"} ,\r\n]\r\n",
        "[a]\n'b'.c = [{\n d = 'x',\n}]",
        "a = { b = { c = [{ d = '''x''' }] } }",
        "[[a.b.c]]\nd = \"\\u0078\"\n\n[a]",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) check(toml_parse, texts[i], "{a={b={c=[{d=<x>}]}}}");
    check(toml_parse, "[[a]]\n[a.b]\nc=1\n[[a]]\n[a.b]\nc=2", "{a=[{b={c=1}} {b={c=2}}]}");
}

TEST(toml_strings_hide_what_looks_like_syntax)
{
    check(toml_parse, "a = \"\"\"\n[b]\nc = \\\n  \"d\"\"\"\"", "{a=<[b]\nc = \"d\">}");
    check(toml_parse, "a = '''\r\n\\x # ''\r\n'''\nb = 'C:\\'\nc = \"\\\"#\"\nd = ''",
          "{a=<\\x # ''\n> b=<C:\\> c=<\"#> d=<>}");
    check(toml_parse, "a = [1979-05-27 07:32:00Z, 1979-05-27, -inf, 0x_f, true]",
          "{a=[1979-05-27 07:32:00Z 1979-05-27 -inf 0x_f true]}");
}

TEST(a_fault_in_toml_is_named_with_its_line)
{
    check(toml_parse, "\na = leak", "f:2: a string needs quotes, as in \"leak\"");
    check(toml_parse, "a = 8 GB", "f:1: expected the end of the line; a string needs quotes");
    check(toml_parse, "a = \u201cx\u201d", "f:1: expected a value; strings take straight quotes");
    check(toml_parse, "a = 'x\nb = 'y'", "f:1: a string has no closing quote");
    check(toml_parse, "a = [\n'x'\n'y']", "f:3: expected a comma, or the ] for the bracket on line 1");
    check(toml_parse, "a = 1\na = 2", "f:2: `a` was already set on line 1");
    check(toml_parse, "a = 1\n[a.b]", "f:2: `a` was set on line 1, and is not a table");
    check(toml_parse, "a = \"src\\models\"", "f:1: a backslash in a string must be doubled");
    check(toml_parse, "a =\u00a0'x'", "f:1: a no-break space stands where a value should");
    check(toml_parse, "a: 1", "f:1: expected = after `a`");
}

TEST(json_is_read_or_refused)
{
    check(json_parse, " {\"a\": [1, -2.5e3, null, {}], \"b\": \"\\u00e9\\ud83d\\ude00\\n\\u0000\"}\n",
          "{a=[1 -2.5e3 null {}] b=<\u00e9\U0001f600\n\ufffd>}");
    check(json_parse, "{\n\"a\": [1,", "f:2: the file is cut short");
    check(json_parse, "{} {}", "f:1: expected the end of the file");
    check(json_parse, "{'a': 1}", "f:1: expected a key in quotes");
}

TEST(deep_nesting_does_not_overflow_the_stack)
{
    struct text text = {0};
    text_put(&text, "a=");
    for (int i = 0; i < 1000000; i++) text_put(&text, "[");
    check(toml_parse, text.at, "f:1: values are nested too deeply");
    check(json_parse, text.at + 2, "f:1: values are nested too deeply");
    text_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_are_read_as_people_type_them),
        cmocka_unit_test(what_is_not_clearly_a_size_is_refused),
        cmocka_unit_test(toml_tables_are_found_however_they_are_written),
        cmocka_unit_test(toml_strings_hide_what_looks_like_syntax),
        cmocka_unit_test(a_fault_in_toml_is_named_with_its_line),
        cmocka_unit_test(json_is_read_or_refused),
        cmocka_unit_test(deep_nesting_does_not_overflow_the_stack),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
