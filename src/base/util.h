/* util.h: arithmetic that every layer needs. */
#ifndef CAULK_UTIL_H
#define CAULK_UTIL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define KB UINT64_C(1000)
#define MB UINT64_C(1000000)

static inline uint64_t min_u64(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static inline uint64_t max_u64(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

/* a - b, or 0 where b is larger. */
static inline uint64_t excess(uint64_t a, uint64_t b)
{
    return a > b ? a - b : 0;
}

/* A plain cast is undefined for what does not fit, which sums of a damaged trace's figures need not. */
static inline uint64_t to_u64(double value)
{
    return value >= 1e18 ? UINT64_C(1000000000000000000) : value > 0 ? (uint64_t)value : 0;
}

/* Never 0, so that a hash can serve as a map's key. */
static inline uint64_t hash_mix(uint64_t seed, uint64_t value)
{
    uint64_t h = ((seed << 23 | seed >> 41) ^ value) * UINT64_C(0x9e3779b97f4a7c15);
    h = (h ^ h >> 29) * UINT64_C(0xbf58476d1ce4e5b9);
    return (h ^ h >> 32) | UINT64_C(1) << 63;
}

static inline uint64_t hash_numbers(const uint64_t *numbers, size_t count)
{
    uint64_t h = count;
    for (size_t i = 0; i < count; i++) h = hash_mix(h, numbers[i]);
    return h;
}

static inline uint64_t hash_bytes(const void *bytes, size_t size)
{
    uint64_t h = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < size; i++) h = (h ^ ((const unsigned char *)bytes)[i]) * UINT64_C(0x100000001b3);
    return hash_mix(h, size);
}

static inline uint64_t hash_string(const char *string)
{
    return hash_bytes(string, strlen(string));
}

static inline bool str_is(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

static inline bool str_starts(const char *s, const char *prefix)
{
    return strncmp(s, prefix, strlen(prefix)) == 0;
}

static inline bool str_ends(const char *s, const char *suffix)
{
    size_t length = strlen(s), tail = strlen(suffix);
    return length >= tail && str_is(s + length - tail, suffix);
}

/* What follows the last separator, or all of s. */
static inline const char *str_after_last(const char *s, char separator)
{
    const char *found = strrchr(s, separator);
    return found ? found + 1 : s;
}

/* Finds the value that has most of the weight, if one has, in constant space (Boyer and Moore's vote). */
struct vote {
    uint64_t value, lead;
};

static inline void vote_cast(struct vote *vote, uint64_t value, uint64_t weight)
{
    if (vote->value == value)
        vote->lead += weight;
    else if (vote->lead >= weight)
        vote->lead -= weight;
    else
        *vote = (struct vote){value, weight - vote->lead};
}

#endif
