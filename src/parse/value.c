#include "parse/value.h"

#include <math.h>
#include <stdlib.h>

#include "base/util.h"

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
    if (str_is(value->text, "true") || str_is(value->text, "false")) return value->text[0] == 't';
    char *end;
    double number = strtod(value->text, &end);
    return *end || !isfinite(number) ? otherwise : number;
}
