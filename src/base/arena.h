/* arena.h: allocations that are all released together. For the executable only: it relies on mem_heap.c, which never
 * returns NULL. A zeroed arena is empty. */
#ifndef CAULK_ARENA_H
#define CAULK_ARENA_H

#include <stdarg.h>
#include <stddef.h>

struct text;

struct arena {
    struct arena_chunk *chunk;
};

/* Zeroed, and aligned for any type. */
void *arena_alloc(struct arena *arena, size_t count, size_t item_size);
/* A terminated copy. */
char *arena_copy(struct arena *arena, const char *bytes, size_t size);
char *arena_printf(struct arena *arena, const char *format, ...) __attribute__((format(printf, 2, 3)));
char *arena_vprintf(struct arena *arena, const char *format, va_list args) __attribute__((format(printf, 2, 0)));
/* Copies the text and frees it. */
char *arena_take(struct arena *arena, struct text *text);
/* Takes over all that `other` holds, and leaves that empty. */
void arena_adopt(struct arena *arena, struct arena *other);
void arena_free(struct arena *arena);

#endif
