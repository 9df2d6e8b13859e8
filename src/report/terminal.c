#include "report/terminal.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/util.h"

enum { WIDEST = 120, NARROWEST = 40 };

struct terminal terminal_for(int fd)
{
    const char *no_colour = getenv("NO_COLOR"), *term = getenv("TERM");
    struct terminal t = {.width = WIDEST};
    struct winsize size;
    if (!isatty(fd)) return t;
    t.colour = !(no_colour && no_colour[0]) && !(term && str_is(term, "dumb"));
    if (!ioctl(fd, TIOCGWINSZ, &size) && size.ws_col) t.width = min_u64(max_u64(size.ws_col, NARROWEST), WIDEST);
    return t;
}

static size_t columns_of(uint32_t c)
{
    if (c >= 0x300 && c <= 0x36f) return 0;
    bool is_wide = (c >= 0x1100 && c <= 0x115f) || (c >= 0x2e80 && c <= 0xa4cf) || (c >= 0xac00 && c <= 0xd7a3) ||
                   (c >= 0xf900 && c <= 0xfaff) || (c >= 0xff00 && c <= 0xff60) || (c >= 0x1f300 && c <= 0x3fffd);
    return is_wide ? 2 : 1;
}

static size_t escape(const char *text, const char *end, struct text *out)
{
    size_t columns = 0;
    while (text < end) {
        uint32_t c = (unsigned char)*text;
        size_t size = utf8_decode(text, &c), before = out->count;
        if (c == '\t') c = ' ';
        if (!size || char_is_unsafe(c))
            text_printf(out, c > 0xff ? "\\u%04x" : "\\x%02x", c);
        else
            text_put_utf8(out, c);
        columns += !size || char_is_unsafe(c) ? out->count - before : columns_of(c);
        text += size ? size : 1;
    }
    return columns;
}

static size_t columns_between(const char *text, const char *end)
{
    struct text scratch = {0};
    size_t columns = escape(text, end, &scratch);
    text_free(&scratch);
    return columns;
}

size_t terminal_columns(const char *text)
{
    return columns_between(text, text + strlen(text));
}

static void put_between(struct terminal *t, enum style style, const char *text, const char *end)
{
    static const char *const codes[] = {"", "1", "1;31", "1;33", "1;32", "1;34"};
    bool styled = t->colour && style != STYLE_PLAIN && text < end;
    if (styled) text_printf(&t->out, "\033[%sm", codes[style]);
    t->column += escape(text, end, &t->out);
    if (styled) text_put(&t->out, "\033[0m");
}

void terminal_put(struct terminal *t, enum style style, const char *text)
{
    put_between(t, style, text, text + strlen(text));
}

__attribute__((format(printf, 3, 0))) static void put_formatted(struct terminal *t, enum style style,
                                                                const char *format, va_list args)
{
    struct text text = {0};
    text_vprintf(&text, format, args);
    terminal_put(t, style, text_str(&text));
    text_free(&text);
}

void terminal_printf(struct terminal *t, enum style style, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    put_formatted(t, style, format, args);
    va_end(args);
}

void terminal_wrap(struct terminal *t, enum style style, size_t indent, const char *text)
{
    while (*text) {
        const char *end = text;
        for (size_t column = t->column; *end;) {
            const char *next = end + strspn(end, " ");
            next += strcspn(next, " ");
            column += columns_between(end, next);
            if (t->width && column > t->width && (end > text || t->column > indent)) break;
            end = next;
        }
        put_between(t, style, text, end);
        text = end + strspn(end, " ");
        if (!*text) break;
        terminal_end_line(t);
        terminal_printf(t, STYLE_PLAIN, "%*s", (int)indent, "");
    }
}

void terminal_end_line(struct terminal *t)
{
    while (t->out.count && t->out.at[t->out.count - 1] == ' ') text_cut(&t->out, t->out.count - 1);
    text_put(&t->out, "\n");
    t->column = 0;
}

void terminal_paragraph(struct terminal *t, enum style style, const char *text)
{
    terminal_wrap(t, style, 0, text);
    terminal_end_line(t);
}

void terminal_item(struct terminal *t, enum style style, const char *text, enum style label_style, const char *label,
                   ...)
{
    va_list args;
    va_start(args, label);
    put_formatted(t, label_style, label, args);
    va_end(args);
    terminal_wrap(t, style, t->column, text);
    terminal_end_line(t);
}

void terminal_flush(struct terminal *t, int fd)
{
    for (size_t done = 0; done < t->out.count;) {
        ssize_t put = TEMP_FAILURE_RETRY(write(fd, t->out.at + done, t->out.count - done));
        if (put <= 0) break;
        done += (size_t)put;
    }
    text_free(&t->out);
}
