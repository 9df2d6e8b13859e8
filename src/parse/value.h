/* value.h: a JSON or TOML document as a tree. All of it lives in the arena that it was parsed into.
 *
 * The accessors accept NULL, and a value of another kind, so that a path can be followed without a check at each step.
 */
#ifndef CAULK_VALUE_H
#define CAULK_VALUE_H

#include <stddef.h>

struct arena;
struct err;

/* VALUE_WORD is what stands without quotes: a number, a date, true, false or null. */
enum value_kind { VALUE_STRING, VALUE_WORD, VALUE_ARRAY, VALUE_TABLE };

struct value {
    enum value_kind kind;
    const char *key;  /* in its table; else NULL */
    const char *text; /* of a string or a word. A NUL in a string becomes U+FFFD. */
    size_t line;
    struct value *first, *last, *next;
};

#define value_each(item, parent) for (const struct value *item = value_first(parent); item; item = item->next)

/* Both set *root even when they fail, to what came before the fault. `name` appears in errors, with the line. */
int json_parse(struct arena *arena, const char *text, const char *name, struct value **root, struct err *err);
int toml_parse(struct arena *arena, const char *text, const char *name, struct value **root, struct err *err);

const struct value *value_first(const struct value *parent);
/* NULL if there is none. */
struct value *value_get(const struct value *table, const char *key);
const char *value_string(const struct value *table, const char *key, const char *otherwise);
/* Also of one in quotes. True and false are 1 and 0. */
double value_number(const struct value *table, const char *key, double otherwise);

#endif
