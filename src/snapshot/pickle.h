/* pickle.h: reads a Python pickle of protocol 2 to 5 as data only.
 *
 * Nothing is imported, called or run: an opcode that would do so is refused. Time and memory are linear in the
 * file's size, because a value that is referred to many times exists once and nothing here follows references.
 * Values may therefore be shared or hold themselves, and a caller must not walk them without a bound. */
#ifndef CAULK_PICKLE_H
#define CAULK_PICKLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct err;
struct pickle;

enum {
    PICKLE_MAX_BYTES = 1000 * 1000 * 1000,
    PICKLE_MAX_OBJECTS = 16 * 1000 * 1000,
    PICKLE_MAX_ITEMS = 250 * 1000 * 1000, /* of all containers together */
    PICKLE_MAX_PENDING = 1000 * 1000,     /* values that are not yet in a container */
    PICKLE_MAX_DEPTH = 64,
    PICKLE_SEARCHED_KEYS = 64,
};

enum pickle_kind {
    PICKLE_NONE,
    PICKLE_BOOL,
    PICKLE_INT, /* from -2^63 to 2^64 - 1 */
    PICKLE_STRING,
    PICKLE_LIST,
    PICKLE_TUPLE,
    PICKLE_SET,
    PICKLE_DICT,
    PICKLE_OTHER, /* floats, bytes and larger integers, whose values are not kept */
};

/* Names a value. Equal ids are the same object, and 0 is None. */
typedef uint32_t pickle_id;

/* Sets *out on success. Strings point into `bytes`, which must outlive it. */
int pickle_parse(struct pickle **out, const void *bytes, size_t size, struct err *err);
/* Accepts NULL. */
void pickle_free(struct pickle *pickle);

pickle_id pickle_root(const struct pickle *pickle);
/* Every id is below this. */
size_t pickle_object_count(const struct pickle *pickle);
enum pickle_kind pickle_kind(const struct pickle *pickle, pickle_id value);

/* The functions below accept a value of any kind, and give 0, None or "" for the wrong one. */

/* Of an integer or a bool. Negative numbers are in two's complement. */
uint64_t pickle_int(const struct pickle *pickle, pickle_id value);
/* Not terminated, and not checked to be UTF-8. */
const char *pickle_string(const struct pickle *pickle, pickle_id value, size_t *size);
bool pickle_is(const struct pickle *pickle, pickle_id value, const char *string);
/* Of a list or a tuple. */
size_t pickle_length(const struct pickle *pickle, pickle_id sequence);
pickle_id pickle_item(const struct pickle *pickle, pickle_id sequence, size_t index);
/* Searches only the first PICKLE_SEARCHED_KEYS keys, so that a huge dict cannot make each look-up slow. */
pickle_id pickle_get(const struct pickle *pickle, pickle_id dict, const char *key);

#endif
