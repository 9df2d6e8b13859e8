/* source.h: reads the user's Python as text: lines, statements, and the parts of a statement.
 *
 * It knows brackets, strings and comments, and no more. It words a fix; it is never the evidence for one. */
#ifndef CAULK_SOURCE_H
#define CAULK_SOURCE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct arena;

/* The start of a line, counted from 1, or NULL. */
const char *source_find_line(const char *source, uint64_t line);
/* The line that starts there, without its indentation. */
const char *source_line(struct arena *arena, const char *start);
/* The statement that starts there, on one line and without comments. */
const char *source_statement(struct arena *arena, const char *start);

/* A part of a statement. */
struct span {
    const char *start, *end;
};

static inline int span_length(struct span span)
{
    return (int)(span.end - span.start);
}

/* What is not UTF-8 is taken as Latin-1. */
const char *source_as_utf8(struct arena *arena, struct span span);

enum store { STORE_NONE, STORE_ASSIGN, STORE_AUGMENT, STORE_CALL };

/* `target = value`, `target += value` or `target.append(value)`. */
struct store_parts {
    enum store kind;
    struct span target, value;
};

struct store_parts source_split_store(const char *statement);
/* Within a tuple, list, dict or call: the item at a position, or if `name` is given, the value with that key or
 * keyword. An empty span if there is none. */
struct span source_item(struct span value, size_t position, const char *name);
/* Whether `.method()` can follow it without parentheses. */
bool source_is_primary(struct span value);
/* The name as a whole word, or NULL. */
const char *source_find_word(const char *text, const char *name);

#endif
