/* text.h: a growable string of bytes, always terminated.
 *
 * A zeroed text is empty. When memory runs out the text keeps what it had and sets `failed`, so that a caller can
 * write many pieces and check once. */
#ifndef CAULK_TEXT_H
#define CAULK_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct text {
    char *at;
    size_t count, cap;
    bool failed;
};

void text_add(struct text *text, const void *bytes, size_t size);
void text_put(struct text *text, const char *string);
void text_printf(struct text *text, const char *format, ...) __attribute__((format(printf, 2, 3)));
void text_vprintf(struct text *text, const char *format, va_list args) __attribute__((format(printf, 2, 0)));
void text_put_utf8(struct text *text, uint32_t code_point);
/* Shortens the text to size bytes. */
void text_cut(struct text *text, size_t size);
/* Never NULL. Valid until the text next changes. */
const char *text_str(const struct text *text);
void text_free(struct text *text);

/* Decodes one character and returns its length, or 0 where the bytes are not UTF-8. */
size_t utf8_decode(const char *string, uint32_t *code_point);
/* Decodes one character and moves past it. A byte that is not UTF-8 gives U+FFFD. */
uint32_t utf8_take(const char **string);

enum { CHAR_REPLACEMENT = 0xfffd };

static inline bool char_is_control(uint32_t c)
{
    return c < 0x20 || (c >= 0x7f && c < 0xa0);
}

/* Controls, and the invisible characters that break or reorder a line. Joiners are part of some scripts, and are safe.
 */
static inline bool char_is_unsafe(uint32_t c)
{
    return char_is_control(c) || c == 0x61c || c == 0x200b || c == 0x200e || c == 0x200f ||
           (c >= 0x2028 && c <= 0x202e) || (c >= 0x2066 && c <= 0x2069);
}

#endif
