#include "base/text.h"

#include <stdio.h>
#include <string.h>

#include "base/vec.h"

static bool make_room(struct text *text, size_t more)
{
    if (!vec_reserve(text, text->count + more + 1)) text->failed = true;
    return !text->failed;
}

void text_add(struct text *text, const void *bytes, size_t size)
{
    if (!make_room(text, size)) return;
    if (size) memcpy(text->at + text->count, bytes, size);
    text->count += size;
    text->at[text->count] = '\0';
}

void text_put(struct text *text, const char *string)
{
    text_add(text, string, strlen(string));
}

void text_vprintf(struct text *text, const char *format, va_list args)
{
    va_list again;
    va_copy(again, args);
    int size = vsnprintf(NULL, 0, format, args);
    if (size >= 0 && make_room(text, (size_t)size))
        text->count += (size_t)vsnprintf(text->at + text->count, (size_t)size + 1, format, again);
    va_end(again);
}

void text_printf(struct text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    text_vprintf(text, format, args);
    va_end(args);
}

void text_put_utf8(struct text *text, uint32_t code_point)
{
    static const unsigned char lead[] = {0, 0, 0xc0, 0xe0, 0xf0};
    size_t size = code_point < 0x80 ? 1 : code_point < 0x800 ? 2 : code_point < 0x10000 ? 3 : 4;
    unsigned char bytes[4];
    for (size_t i = size - 1; i > 0; i--, code_point >>= 6) bytes[i] = 0x80 | (code_point & 0x3f);
    bytes[0] = (unsigned char)(lead[size] | code_point);
    text_add(text, bytes, size);
}

void text_cut(struct text *text, size_t size)
{
    if (size >= text->count) return;
    text->count = size;
    text->at[size] = '\0';
}

const char *text_str(const struct text *text)
{
    return text->at ? text->at : "";
}

void text_free(struct text *text)
{
    vec_free(text);
    text->failed = false;
}

size_t utf8_decode(const char *string, uint32_t *code_point)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    const unsigned char *s = (const unsigned char *)string;
    size_t size = s[0] < 0x80 ? 1 : s[0] < 0xc0 ? 0 : s[0] < 0xe0 ? 2 : s[0] < 0xf0 ? 3 : s[0] < 0xf8 ? 4 : 0;
    if (!size) return 0;
    uint32_t value = size == 1 ? s[0] : s[0] & (0xffU >> (size + 1));
    for (size_t i = 1; i < size; i++) {
        if ((s[i] & 0xc0) != 0x80) return 0;
        value = value << 6 | (s[i] & 0x3f);
    }
    if (value < least[size] || value > 0x10ffff || (value >= 0xd800 && value <= 0xdfff)) return 0;
    *code_point = value;
    return size;
}

uint32_t utf8_take(const char **string)
{
    uint32_t c = CHAR_REPLACEMENT;
    size_t size = utf8_decode(*string, &c);
    *string += size ? size : 1;
    return c;
}
