/* json_reader.c: JSON into a tree. */
#include <errno.h>

#include "base/arena.h"
#include "base/text.h"
#include "base/util.h"
#include "parse/scanner.h"

static bool take(struct scanner *s, const char *text)
{
    s->at += strspn(s->at, " \t\r\n");
    return scanner_take(s, text);
}

static bool expected(struct scanner *s, const char *what)
{
    return *s->at ? scanner_fail(s, "expected %s", what) : scanner_fail(s, "the file is cut short");
}

/* After the opening quote. */
static bool read_string(struct scanner *s, const char **out)
{
    struct text text = {0};
    bool is_good = true;
    while (is_good && !scanner_take(s, "\"")) {
        if ((unsigned char)*s->at < ' ')
            is_good = expected(s, "a closing quote");
        else if (scanner_take(s, "\\"))
            is_good = scanner_escape(s, &text);
        else
            text_add(&text, s->at++, 1);
    }
    *out = arena_take(s->arena, &text);
    return is_good;
}

static bool read_value(struct scanner *s, struct value *value, int depth);

static bool read_items(struct scanner *s, struct value *parent, enum value_kind kind, int depth)
{
    const char *closer = kind == VALUE_TABLE ? "}" : "]";
    parent->kind = kind;
    if (depth > SCANNER_MAX_DEPTH) return scanner_fail(s, "values are nested too deeply");
    if (take(s, closer)) return true;
    do {
        const char *key = NULL;
        if (kind == VALUE_TABLE) {
            if (!take(s, "\"")) return expected(s, "a key in quotes");
            if (!read_string(s, &key)) return false;
            if (!take(s, ":")) return expected(s, "a colon");
        }
        if (!read_value(s, scanner_add(s, parent, key, VALUE_WORD), depth + 1)) return false;
    } while (take(s, ","));
    return take(s, closer) || expected(s, "a comma or a closing bracket");
}

static bool read_value(struct scanner *s, struct value *value, int depth)
{
    if (take(s, "{")) return read_items(s, value, VALUE_TABLE, depth);
    if (take(s, "[")) return read_items(s, value, VALUE_ARRAY, depth);
    if (take(s, "\"")) {
        value->kind = VALUE_STRING;
        return read_string(s, &value->text);
    }
    const char *start = s->at;
    if (!take(s, "true") && !take(s, "false") && !take(s, "null")) s->at += strspn(s->at, "0123456789+-.eE");
    value->text = arena_copy(s->arena, start, (size_t)(s->at - start));
    return s->at > start || expected(s, "a value");
}

int json_parse(struct arena *arena, const char *text, const char *name, struct value **root, struct err *err)
{
    struct scanner s = scanner_for(arena, text, name, err);
    *root = scanner_add(&s, NULL, NULL, VALUE_WORD);
    bool is_good = read_value(&s, *root, 0) && take(&s, "") && (!*s.at || expected(&s, "the end of the file"));
    return is_good ? 0 : -EINVAL;
}
