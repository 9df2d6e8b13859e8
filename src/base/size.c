#include "base/size.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>

#include "base/err.h"
#include "base/util.h"

enum { LONGEST = 64 };

/* 0 if it is none. */
static double unit_size(const char *unit)
{
    static const char *const names[][4] = {
        {"", "", "", ""},
        {"k", "kilo", "ki", "kibi"},
        {"m", "mega", "mi", "mebi"},
        {"g", "giga", "gi", "gibi"},
        {"t", "tera", "ti", "tebi"},
        {"p", "peta", "pi", "pebi"},
    };
    for (size_t power = 0; power < COUNT_OF(names); power++) {
        for (size_t i = 0; i < COUNT_OF(*names); i++) {
            size_t length = strlen(names[power][i]);
            if (strncasecmp(unit, names[power][i], length) != 0) continue;
            const char *rest = unit + length;
            if (!*rest || !strcasecmp(rest, "b") || !strcasecmp(rest, "byte") || !strcasecmp(rest, "bytes"))
                return pow(i < 2 ? 1000 : 1024, (double)power);
        }
    }
    return 0;
}

bool size_is_unit(const char *text)
{
    return text[0] && unit_size(text) > 0;
}

/* Also the spaces that do not break, which come with text copied from a page. */
static size_t space_length(const char *at)
{
    if (isspace((unsigned char)*at)) return 1;
    return str_starts(at, "\u00a0") ? 2 : str_starts(at, "\u202f") || str_starts(at, "\u2009") ? 3 : 0;
}

static bool starts_a_group(const char *at)
{
    return strspn(at, "0123456789") == 3;
}

/* Copies the text without its spaces and the marks between its thousands, and with a point for a decimal comma. */
static bool tidy(const char *text, char *out)
{
    const char *start = out;
    for (const char *at = text; *at; at++) {
        size_t space = space_length(at);
        bool follows_digit = out > start && isdigit((unsigned char)out[-1]);
        if (space && follows_digit && isdigit((unsigned char)at[space]) && !starts_a_group(at + space)) return false;
        if (space)
            at += space - 1;
        else if (!(follows_digit && (*at == '_' || (*at == ',' && starts_a_group(at + 1)))))
            *out++ = (char)(*at == ',' ? '.' : *at);
    }
    *out = '\0';
    return start[0] && strchr("0123456789.", start[0]) && !strpbrk(start, "xX");
}

int size_parse(const char *text, uint64_t *bytes, struct err *err)
{
    char plain[LONGEST] = "", *unit = plain;
    double number = strlen(text) < LONGEST && tidy(text, plain) ? strtod(plain, &unit) : 0;
    double scale = unit > plain ? unit_size(unit) : 0;
    if (!scale) return err_set(err, -EINVAL, "'%s' is not a size; write one like 8G, 1.5GB or 512MiB", text);
    const char *comma = strchr(text, ',');
    if (scale > 1 && comma && starts_a_group(comma + 1) && !strpbrk(comma + 1, ",."))
        return err_set(err, -EINVAL, "'%s' could mean %g or %g %s; write it without the comma", text, number / 1000,
                       number, unit);
    if (number * scale < 1) return err_set(err, -EINVAL, "'%s' is less than a byte", text);
    if (!*unit && number < MB)
        return err_set(err, -EINVAL, "'%s' needs a unit, as in %gGB, %gMB or %gB", text, number, number, number);
    if (number * scale > 1e18) return err_set(err, -ERANGE, "'%s' is more than any machine has", text);
    *bytes = (uint64_t)llround(number * scale);
    return 0;
}
