/* test_terminal.c: text from the user's program cannot control the terminal, and wraps where it should. */
#include "support.h"

#include "report/terminal.h"

static void assert_shows(struct terminal *t, const char *expected)
{
    assert_string_equal(text_str(&t->out), expected);
    text_free(&t->out);
}

TEST(control_characters_are_shown_as_escapes)
{
    static const char *const cases[][2] = {
        {"\033[2J", "\\x1b[2J"},
        {"a\r\nb\a\x7f", "a\\x0d\\x0ab\\x07\\x7f"},
        {"a\tb", "a b"},
        {"\xc2\x9b", "\\x9b"},
        {"\x9b\xff", "\\x9b\\xff"},
        {"\xe2\x80\xae\xe2\x80\xac", "\\u202e\\u202c"},
        {"\xe2\x80\xa8\xe2\x80\x8f\xd8\x9c", "\\u2028\\u200f\\u061c"},
        {"\xe2\x82", "\\xe2\\x82"},
        {"é → 損失", "é → 損失"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct terminal t = {0};
        terminal_printf(&t, STYLE_BAD, "%s", cases[i][0]);
        assert_int_equal(t.column, terminal_columns(cases[i][1]));
        assert_shows(&t, cases[i][1]);
    }
}

TEST(any_bytes_come_out_as_printable_utf8)
{
    for (uint64_t round = 0; round < 5000; round++) {
        uint64_t seed = round;
        char bytes[17] = "";
        for (size_t i = 0; i + 1 < sizeof bytes; i++) bytes[i] = (char)(1 + random_below(&seed, 255));
        struct terminal t = {0};
        terminal_wrap(&t, STYLE_PLAIN, 0, bytes);
        for (const char *at = text_str(&t.out); *at;) {
            uint32_t c;
            size_t size = utf8_decode(at, &c);
            assert_true(size && c >= 0x20 && (c < 0x7f || c >= 0xa0));
            at += size;
        }
        text_free(&t.out);
    }
}

TEST(colour_ends_with_the_text_and_takes_no_columns)
{
    struct terminal t = {.colour = true};
    terminal_put(&t, STYLE_BAD, "leak");
    terminal_put(&t, STYLE_BOLD, "");
    terminal_put(&t, STYLE_PLAIN, ": x");
    assert_int_equal(t.column, 7);
    assert_shows(&t, "\033[1;31mleak\033[0m: x");
}

TEST(wide_and_combining_characters_are_measured)
{
    assert_int_equal(terminal_columns("損失"), 4);
    assert_int_equal(terminal_columns("e\xcc\x81"), 1);
    assert_int_equal(terminal_columns("\033"), 4);
}

TEST(lines_break_at_spaces_and_never_inside_a_word)
{
    struct terminal t = {.width = 12};
    terminal_put(&t, STYLE_PLAIN, "= ");
    terminal_wrap(&t, STYLE_PLAIN, 2, "one twenty a much_longer_than_a_line end ");
    terminal_end_line(&t);
    assert_shows(&t, "= one twenty\n  a\n  much_longer_than_a_line\n  end\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(control_characters_are_shown_as_escapes),
        cmocka_unit_test(any_bytes_come_out_as_printable_utf8),
        cmocka_unit_test(colour_ends_with_the_text_and_takes_no_columns),
        cmocka_unit_test(wide_and_combining_characters_are_measured),
        cmocka_unit_test(lines_break_at_spaces_and_never_inside_a_word),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
