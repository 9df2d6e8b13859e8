#include "parse/scanner.h"

#include <errno.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/err.h"
#include "base/text.h"
#include "base/util.h"

struct scanner scanner_for(struct arena *arena, const char *text, const char *name, struct err *err)
{
    struct scanner s = {arena, text, name, err, text, 1};
    scanner_take(&s, "\xef\xbb\xbf");
    return s;
}

static size_t current_line(struct scanner *s)
{
    for (; s->counted < s->at; s->counted++) s->line += *s->counted == '\n';
    return s->line;
}

bool scanner_fail(struct scanner *s, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    err_set(s->err, -EINVAL, "%s:%zu: %s", s->name, current_line(s), arena_vprintf(s->arena, format, args));
    va_end(args);
    return false;
}

bool scanner_take(struct scanner *s, const char *text)
{
    if (!str_starts(s->at, text)) return false;
    s->at += strlen(text);
    return true;
}

static bool take_hex(struct scanner *s, size_t digits, uint32_t *number)
{
    char copy[9] = "";
    memcpy(copy, s->at, strnlen(s->at, digits));
    if (strspn(copy, "0123456789abcdefABCDEF") < digits)
        return scanner_fail(s, "this escape needs %zu hexadecimal digits", digits);
    *number = (uint32_t)strtoul(copy, NULL, 16);
    s->at += digits;
    return true;
}

bool scanner_escape(struct scanner *s, struct text *out)
{
    static const char letters[] = "btnfre\"\\/", meanings[] = "\b\t\n\f\r\033\"\\/";
    const char *letter = *s->at ? strchr(letters, *s->at) : NULL;
    if (letter) {
        text_add(out, &meanings[letter - letters], 1);
        s->at++;
        return true;
    }
    size_t digits = scanner_take(s, "x") ? 2 : scanner_take(s, "u") ? 4 : scanner_take(s, "U") ? 8 : 0;
    if (!digits) return scanner_fail(s, "a backslash in a string must be doubled");
    uint32_t c = 0, low = 0;
    if (!take_hex(s, digits, &c)) return false;
    if (c >> 10 == 0xd800 >> 10 && scanner_take(s, "\\u")) {
        if (!take_hex(s, 4, &low)) return false;
        if (low >> 10 == 0xdc00 >> 10) c = 0x10000 + ((c & 0x3ff) << 10 | (low & 0x3ff));
    }
    text_put_utf8(out, !c || c > 0x10ffff || c >> 11 == 0xd800 >> 11 ? CHAR_REPLACEMENT : c);
    return true;
}

struct value *scanner_add(struct scanner *s, struct value *parent, const char *key, enum value_kind kind)
{
    struct value *value = arena_alloc(s->arena, 1, sizeof *value);
    *value = (struct value){.kind = kind, .key = key, .text = "", .line = current_line(s)};
    if (parent) {
        *(parent->last ? &parent->last->next : &parent->first) = value;
        parent->last = value;
    }
    return value;
}
