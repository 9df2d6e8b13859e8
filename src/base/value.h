/* value.h: a tree of values that Python has handed over. python/caulk/_documents.py writes each value as
 *
 *     KIND key NUL text NUL
 *
 * and after a table or an array come its items, and then a full stop. Numbers are text, and null is left out.
 *
 * The accessors accept NULL, and a value of another kind, so that a path can be followed without a check at each step.
 */
#ifndef CAULK_VALUE_H
#define CAULK_VALUE_H

#include <stddef.h>

struct arena;

enum value_kind { VALUE_STRING = '"', VALUE_ARRAY = '[', VALUE_TABLE = '{' };

struct value {
    enum value_kind kind;
    const char *key, *text; /* "" where there is none */
    struct value *first, *next;
};

#define value_each(item, parent) for (const struct value *item = value_first(parent); item; item = item->next)

/* The tree lives in the arena, and points into the bytes, which must be terminated. NULL if they are cut short. */
struct value *value_decode(struct arena *arena, const char *bytes, size_t size);
const struct value *value_first(const struct value *parent);
/* NULL if there is none. */
struct value *value_get(const struct value *table, const char *key);
const char *value_string(const struct value *table, const char *key, const char *otherwise);
/* True and false are 1 and 0. */
double value_number(const struct value *table, const char *key, double otherwise);

#endif
