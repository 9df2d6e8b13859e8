#include "base/value.h"

#include <math.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/util.h"

/* NOLINTNEXTLINE(misc-no-recursion): no deeper than Python could recurse to write it */
static struct value *take(struct arena *arena, const char **at, const char *end)
{
    const char *text = *at < end ? *at + strlen(*at) + 1 : end;
    if (text >= end) return NULL;
    struct value *value = arena_alloc(arena, 1, sizeof *value);
    *value = (struct value){(enum value_kind)(*at)[0], *at + 1, text};
    *at = text + strlen(text) + 1;
    if (value->kind == VALUE_STRING) return value;
    for (struct value **slot = &value->first; *at >= end || **at != '.'; slot = &(*slot)->next)
        if (!(*slot = take(arena, at, end))) return NULL;
    ++*at;
    return value;
}

struct value *value_decode(struct arena *arena, const char *bytes, size_t size)
{
    return take(arena, &bytes, bytes + size);
}

const struct value *value_first(const struct value *parent)
{
    return parent ? parent->first : NULL;
}

struct value *value_get(const struct value *table, const char *key)
{
    for (struct value *item = table && table->kind == VALUE_TABLE ? table->first : NULL; item; item = item->next)
        if (str_is(item->key, key)) return item;
    return NULL;
}

const char *value_string(const struct value *table, const char *key, const char *otherwise)
{
    const struct value *value = value_get(table, key);
    return value && value->kind == VALUE_STRING ? value->text : otherwise;
}

double value_number(const struct value *table, const char *key, double otherwise)
{
    const struct value *value = value_get(table, key);
    if (!value || !value->text[0]) return otherwise;
    char *end;
    double number = strtod(value->text, &end);
    return *end || !isfinite(number) ? otherwise : number;
}
