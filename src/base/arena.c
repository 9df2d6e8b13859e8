#include "base/arena.h"

#include <stdalign.h>
#include <stdint.h>
#include <string.h>

#include "base/mem.h"
#include "base/text.h"

enum { CHUNK_SIZE = 1 << 16 };

struct arena_chunk {
    struct arena_chunk *previous;
    size_t used, size;
    alignas(max_align_t) char bytes[];
};

void *arena_alloc(struct arena *arena, size_t count, size_t item_size)
{
    size_t size;
    if (__builtin_mul_overflow(count, item_size, &size) || size > SIZE_MAX / 2) size = SIZE_MAX / 2;
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    struct arena_chunk *chunk = arena->chunk;
    if (!chunk || chunk->size - chunk->used < size) {
        size_t room = size > CHUNK_SIZE ? size : CHUNK_SIZE;
        chunk = mem_grow(NULL, 0, sizeof *chunk + room);
        chunk->previous = arena->chunk;
        chunk->size = room;
        arena->chunk = chunk;
    }
    chunk->used += size;
    return chunk->bytes + chunk->used - size;
}

char *arena_copy(struct arena *arena, const char *bytes, size_t size)
{
    return memcpy(arena_alloc(arena, size + 1, 1), bytes, size);
}

char *arena_take(struct arena *arena, struct text *text)
{
    char *copy = arena_copy(arena, text_str(text), text->count);
    text_free(text);
    return copy;
}

char *arena_vprintf(struct arena *arena, const char *format, va_list args)
{
    struct text text = {0};
    text_vprintf(&text, format, args);
    return arena_take(arena, &text);
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char *string = arena_vprintf(arena, format, args);
    va_end(args);
    return string;
}

void arena_adopt(struct arena *arena, struct arena *other)
{
    struct arena_chunk **end = &other->chunk;
    while (*end) end = &(*end)->previous;
    *end = arena->chunk;
    *arena = *other;
    other->chunk = NULL;
}

void arena_free(struct arena *arena)
{
    while (arena->chunk) {
        struct arena_chunk *chunk = arena->chunk;
        arena->chunk = chunk->previous;
        mem_release(chunk, sizeof *chunk + chunk->size);
    }
}
