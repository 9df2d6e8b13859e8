/* terminal.h: writes text for a terminal. Users' text passes through terminal_put, and so cannot control it. */
#ifndef CAULK_TERMINAL_H
#define CAULK_TERMINAL_H

#include "base/text.h"

enum style { STYLE_PLAIN, STYLE_BOLD, STYLE_BAD, STYLE_WARN, STYLE_GOOD, STYLE_FRAME };

struct terminal {
    struct text out;
    bool colour;
    size_t width;  /* lines are wrapped at it; 0 for never */
    size_t column; /* of the next character */
};

/* Takes colour and width from the descriptor and the environment. */
struct terminal terminal_for(int fd);
/* Control characters, and bytes that are not UTF-8, are shown as escapes. */
void terminal_put(struct terminal *t, enum style style, const char *text);
void terminal_printf(struct terminal *t, enum style style, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
/* The same, broken at spaces. Later lines start at `indent`. */
void terminal_wrap(struct terminal *t, enum style style, size_t indent, const char *text);
void terminal_end_line(struct terminal *t);
/* Wraps the text, and ends its line. */
void terminal_paragraph(struct terminal *t, enum style style, const char *text);
/* Writes the formatted label, wraps the text beside it, and ends its line. */
void terminal_item(struct terminal *t, enum style style, const char *text, enum style label_style, const char *label,
                   ...) __attribute__((format(printf, 5, 6)));
/* The columns that terminal_put would take. */
size_t terminal_columns(const char *text);
/* Writes the text out and frees it. */
void terminal_flush(struct terminal *t, int fd);

#endif
