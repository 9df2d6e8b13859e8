/* vec.h: growable arrays. A zeroed vector is empty, and a failed call leaves it unchanged. */
#ifndef CAULK_VEC_H
#define CAULK_VEC_H

#include <stdbool.h>
#include <stddef.h>

#include "base/mem.h"

#define VEC(type)                                                                                                      \
    struct {                                                                                                           \
        type *at; /* NOLINT(bugprone-macro-parentheses) */                                                             \
        size_t count, cap;                                                                                             \
    }

/* Makes room for n items in all. Room that was never used is zero. */
#define vec_reserve(v, n) ((n) <= (v)->cap || vec_grow_((void *)&(v)->at, &(v)->cap, (n), sizeof *(v)->at))
/* False if memory ran out. The value must not refer to the vector's own items. */
#define vec_add(v, ...)                                                                                                \
    (vec_reserve(v, (v)->count + 1) ? ((v)->at[(v)->count] = (__VA_ARGS__), ++(v)->count > 0) : false)
#define vec_last(v) (&(v)->at[(v)->count - 1])
#define vec_free(v)                                                                                                    \
    (mem_release((void *)(v)->at, (v)->cap * sizeof *(v)->at), (v)->at = NULL, (v)->count = (v)->cap = 0)
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define vec_each(item, v) for (__typeof__((v)->at[0]) *item = (v)->at; item && item < (v)->at + (v)->count; item++)
#define vec_sort(v, compare) sort_in_place((v)->at, (v)->count, sizeof *(v)->at, compare)

bool vec_grow_(void *items, size_t *cap, size_t wanted, size_t item_size);
/* Like qsort, which cannot serve inside the user's process because it calls malloc. Not stable. */
void sort_in_place(void *items, size_t count, size_t item_size, int (*compare)(const void *, const void *));

/* For comparison functions: -1, 0 or 1. */
#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

#endif
