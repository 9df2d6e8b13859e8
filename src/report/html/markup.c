#include "report/html/markup.h"

#include <ctype.h>
#include <inttypes.h>

#include "base/util.h"
#include "diagnose/diagnosis.h"
#include "report/terminal.h"
#include "trace/cells.h"

/* A line of the user's can be megabytes of data. */
enum { MAX_SHOWN_BYTES = 600 };

/* As a terminal shows it: control characters, those that reorder text and broken UTF-8 become escapes. */
static struct text make_visible(const char *string)
{
    struct terminal t = {0};
    terminal_put(&t, STYLE_PLAIN, string);
    if (t.out.count <= MAX_SHOWN_BYTES) return t.out;
    size_t end = MAX_SHOWN_BYTES;
    while ((t.out.at[end] & 0xc0) == 0x80) end--;
    text_cut(&t.out, end);
    text_put(&t.out, "…");
    return t.out;
}

static bool is_inside_size(const char *space)
{
    return isdigit((unsigned char)space[-1]) && (space[1] == 'B' || (space[1] && space[2] == 'B'));
}

static void put_text(struct text *out, const char *string, char directive)
{
    struct text visible = make_visible(string);
    if (directive == 'P' && visible.count && islower((unsigned char)visible.at[0]) &&
        strchr(" :,", visible.at[strspn(visible.at, "abcdefghijklmnopqrstuvwxyz")]))
        visible.at[0] = (char)toupper((unsigned char)visible.at[0]);
    bool in_code = false;
    for (const char *at = text_str(&visible); *at; at++) {
        if (*at == '`' && directive != 's' && (in_code || strchr(at + 1, '`'))) {
            text_put(out, in_code ? "</code>" : "<code>");
            in_code = !in_code;
        } else if (*at == ' ' && directive != 's' && at > visible.at && is_inside_size(at)) {
            text_put(out, "&nbsp;");
        } else if (strchr("<>&\"'", *at)) {
            text_printf(out, "&#%d;", *at);
        } else {
            text_add(out, at, 1);
        }
    }
    text_free(&visible);
}

static void put_location(struct text *out, const struct location *at)
{
    put_text(out, at->file, 's');
    text_printf(out, "%s%" PRIu64, cells_line_separator(at->file), at->line);
}

void markup(struct text *out, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    for (const char *mark; (mark = strchr(format, '%')); format = mark + 2) {
        text_add(out, format, (size_t)(mark - format));
        if (mark[1] == 'u')
            text_printf(out, "%" PRIu64, va_arg(args, uint64_t));
        else if (mark[1] == 'L')
            put_location(out, va_arg(args, const struct location *));
        else
            put_text(out, va_arg(args, const char *), mark[1]);
    }
    text_put(out, format);
    va_end(args);
}

void markup_json_string(struct json *json, const char *key, const char *string)
{
    struct text visible = make_visible(string);
    json_string(json, key, text_str(&visible));
    text_free(&visible);
}

void markup_json(struct text *out, const struct text *json)
{
    for (const char *at = text_str(json); *at; at++) {
        if (*at == '<')
            text_put(out, "\\u003c");
        else
            text_add(out, at, 1);
    }
}
