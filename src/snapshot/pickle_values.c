/* pickle_values.c: reads the values of a parsed pickle. */
#include "snapshot/pickle.h"

#include "base/util.h"
#include "snapshot/pickle_nodes.h"

pickle_id pickle_root(const struct pickle *pickle)
{
    return pickle->root;
}

size_t pickle_object_count(const struct pickle *pickle)
{
    return pickle->nodes.count;
}

enum pickle_kind pickle_kind(const struct pickle *pickle, pickle_id value)
{
    return pickle->nodes.at[value].kind;
}

uint64_t pickle_int(const struct pickle *pickle, pickle_id value)
{
    const struct node *node = &pickle->nodes.at[value];
    return node->kind == PICKLE_INT || node->kind == PICKLE_BOOL ? node->integer : 0;
}

const char *pickle_string(const struct pickle *pickle, pickle_id value, size_t *size)
{
    const struct node *node = &pickle->nodes.at[value];
    *size = node->kind == PICKLE_STRING ? node->count : 0;
    return *size ? node->string : "";
}

bool pickle_is(const struct pickle *pickle, pickle_id value, const char *string)
{
    const struct node *node = &pickle->nodes.at[value];
    return node->kind == PICKLE_STRING && node->count == strlen(string) && !memcmp(node->string, string, node->count);
}

size_t pickle_length(const struct pickle *pickle, pickle_id sequence)
{
    const struct node *node = &pickle->nodes.at[sequence];
    return node->kind == PICKLE_LIST || node->kind == PICKLE_TUPLE ? node->count : 0;
}

pickle_id pickle_item(const struct pickle *pickle, pickle_id sequence, size_t index)
{
    return index < pickle_length(pickle, sequence) ? pickle->items.at[pickle->nodes.at[sequence].first + index] : 0;
}

pickle_id pickle_get(const struct pickle *pickle, pickle_id dict, const char *key)
{
    const struct node *node = &pickle->nodes.at[dict];
    size_t pairs = node->kind == PICKLE_DICT ? min_u64(node->count / 2, PICKLE_SEARCHED_KEYS) : 0;
    for (size_t i = 0; i < pairs; i++) {
        const pickle_id *pair = &pickle->items.at[node->first + 2 * i];
        if (pickle_is(pickle, pair[0], key)) return pair[1];
    }
    return 0;
}
