/* toml_reader.c: TOML 1.0 and 1.1 into a tree.
 *
 * It reads every valid file, but is no validator: most of a pyproject.toml is other tools' to judge. Numbers and dates
 * stay words, and a table may be opened twice. */
#include <ctype.h>
#include <errno.h>

#include "base/arena.h"
#include "base/text.h"
#include "base/util.h"
#include "parse/scanner.h"

#define BARE "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

static bool take(struct scanner *s, const char *text)
{
    s->at += strspn(s->at, " \t");
    return scanner_take(s, text);
}

static void skip_comment(struct scanner *s)
{
    if (take(s, "#")) s->at += strcspn(s->at, "\n");
}

static bool take_line_end(struct scanner *s)
{
    return scanner_take(s, "\n") || scanner_take(s, "\r\n");
}

static void skip_blank_lines(struct scanner *s)
{
    do skip_comment(s);
    while (take_line_end(s));
}

static bool is_quote(char c)
{
    return c == '"' || c == '\'';
}

static bool read_string(struct scanner *s, const char **out)
{
    char quote = *s->at, three[] = {quote, quote, quote, 0};
    bool is_long = scanner_take(s, three), is_good = true;
    if (is_long)
        take_line_end(s);
    else
        s->at++;
    struct text text = {0};
    /* A long string may end in quotes of its own, so it is the last three of a row that close it. */
    while (is_good && !(is_long ? str_starts(s->at, three) && s->at[3] != quote : *s->at == quote)) {
        if (!*s->at || (*s->at == '\n' && !is_long))
            is_good = scanner_fail(s, "a string has no closing quote");
        else if (str_starts(s->at, "\r\n"))
            s->at++;
        else if (quote == '\'' || !scanner_take(s, "\\"))
            text_add(&text, s->at++, 1);
        else if (is_long && s->at[strspn(s->at, " \t\r")] == '\n')
            s->at += strspn(s->at, " \t\r\n");
        else
            is_good = scanner_escape(s, &text);
    }
    if (is_good) s->at += is_long ? 3 : 1;
    *out = arena_take(s->arena, &text);
    return is_good;
}

/* The table of that name, which is made if need be. Of an array of tables, the latest. */
static struct value *enter(struct scanner *s, struct value *table, const char *key)
{
    struct value *found = value_get(table, key);
    if (!found) return scanner_add(s, table, key, VALUE_TABLE);
    if (found->kind == VALUE_ARRAY && found->last) found = found->last;
    if (found->kind == VALUE_TABLE) return found;
    scanner_fail(s, "`%s` was set on line %zu, and is not a table", key, found->line);
    return NULL;
}

/* Reads a dotted key, and moves *table down to the table of its last part. */
static bool read_key(struct scanner *s, struct value **table, const char **key)
{
    for (;;) {
        take(s, "");
        size_t length = strspn(s->at, BARE);
        *key = arena_copy(s->arena, s->at, length);
        s->at += length;
        if (!length && !(is_quote(*s->at) ? read_string(s, key) : scanner_fail(s, "expected a key"))) return false;
        if (!take(s, ".")) return true;
        *table = enter(s, *table, *key);
        if (!*table) return false;
    }
}

static bool read_word(struct scanner *s, struct value *value)
{
    size_t length = strspn(s->at, BARE "+.:");
    bool is_date = length == strlen("1979-05-27") && s->at[4] == '-';
    if (is_date && s->at[length] == ' ' && isdigit((unsigned char)s->at[length + 1]))
        length += 1 + strspn(s->at + length + 1, BARE "+.:");
    const char *word = value->text = arena_copy(s->arena, s->at, length);
    s->at += length;
    if (!length && str_starts(s->at, "\u00a0")) return scanner_fail(s, "a no-break space stands where a value should");
    if (!length) return scanner_fail(s, "expected a value%s", *s->at & 0x80 ? "; strings take straight quotes" : "");
    if (strchr("0123456789+-", word[0]) || str_is(word, "true") || str_is(word, "false") || str_is(word, "inf") ||
        str_is(word, "nan"))
        return true;
    return scanner_fail(s, "a string needs quotes, as in \"%s\"", word);
}

static bool read_value(struct scanner *s, struct value *value, int depth);

static bool read_pair(struct scanner *s, struct value *table, int depth)
{
    const char *key;
    if (!read_key(s, &table, &key)) return false;
    if (!take(s, "=")) return scanner_fail(s, "expected = after `%s`", key);
    const struct value *earlier = value_get(table, key);
    if (earlier) return scanner_fail(s, "`%s` was already set on line %zu", key, earlier->line);
    return read_value(s, scanner_add(s, table, key, VALUE_WORD), depth);
}

static bool read_items(struct scanner *s, struct value *parent, enum value_kind kind, int depth)
{
    const char *closer = kind == VALUE_TABLE ? "}" : "]";
    parent->kind = kind;
    if (depth > SCANNER_MAX_DEPTH) return scanner_fail(s, "values are nested too deeply");
    for (bool may_go_on = true;; may_go_on = take(s, ",")) {
        skip_blank_lines(s);
        if (take(s, closer)) return true;
        if (!may_go_on || !*s->at)
            return scanner_fail(s, "expected a comma, or the %s for the bracket on line %zu", closer, parent->line);
        if (!(kind == VALUE_TABLE ? read_pair(s, parent, depth + 1)
                                  : read_value(s, scanner_add(s, parent, NULL, VALUE_WORD), depth + 1)))
            return false;
        skip_blank_lines(s);
    }
}

static bool read_value(struct scanner *s, struct value *value, int depth)
{
    if (take(s, "{")) return read_items(s, value, VALUE_TABLE, depth);
    if (take(s, "[")) return read_items(s, value, VALUE_ARRAY, depth);
    if (!is_quote(*s->at)) return read_word(s, value);
    value->kind = VALUE_STRING;
    return read_string(s, &value->text);
}

/* After the first bracket. Moves *table from the root to the table that the header opens. */
static bool read_header(struct scanner *s, struct value **table)
{
    bool is_array = scanner_take(s, "[");
    const char *key, *closer = is_array ? "]]" : "]";
    if (!read_key(s, table, &key)) return false;
    if (!take(s, closer)) return scanner_fail(s, "expected %s after `%s`", closer, key);
    struct value *found = value_get(*table, key);
    if (found && is_array != (found->kind == VALUE_ARRAY))
        return scanner_fail(s, "`%s` is of another kind on line %zu", key, found->line);
    if (is_array && !found) found = scanner_add(s, *table, key, VALUE_ARRAY);
    *table = is_array ? scanner_add(s, found, NULL, VALUE_TABLE) : enter(s, *table, key);
    return *table != NULL;
}

int toml_parse(struct arena *arena, const char *text, const char *name, struct value **root, struct err *err)
{
    struct scanner scanner = scanner_for(arena, text, name, err), *s = &scanner;
    struct value *table = *root = scanner_add(s, NULL, NULL, VALUE_TABLE);
    for (skip_blank_lines(s); *s->at; skip_blank_lines(s)) {
        bool is_header = take(s, "[");
        if (is_header) table = *root;
        if (!(is_header ? read_header(s, &table) : read_pair(s, table, 0))) return -EINVAL;
        skip_comment(s);
        if (*s->at && !take_line_end(s)) {
            scanner_fail(s, "expected the end of the line; a string needs quotes");
            return -EINVAL;
        }
    }
    return 0;
}
