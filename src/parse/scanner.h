/* scanner.h: what the readers of JSON and TOML share. Each function that fails has described the fault in `err`. */
#ifndef CAULK_SCANNER_H
#define CAULK_SCANNER_H

#include <stdbool.h>

#include "parse/value.h"

struct text;

enum { SCANNER_MAX_DEPTH = 100 };

struct scanner {
    struct arena *arena;
    const char *at, *name;
    struct err *err;
    const char *counted; /* `line` is the line of this place */
    size_t line;
};

/* Starts after the byte-order mark, if there is one. */
struct scanner scanner_for(struct arena *arena, const char *text, const char *name, struct err *err);
/* Returns false. */
bool scanner_fail(struct scanner *s, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* Moves past the text if it comes next. */
bool scanner_take(struct scanner *s, const char *text);
/* Decodes the escape that follows a backslash. */
bool scanner_escape(struct scanner *s, struct text *out);
/* A new value on the current line, as the last item of `parent` unless that is NULL. */
struct value *scanner_add(struct scanner *s, struct value *parent, const char *key, enum value_kind kind);

#endif
