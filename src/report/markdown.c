#include "report/markdown.h"

#include <ctype.h>
#include <strings.h>

#include "base/util.h"
#include "report/shareable.h"
#include "report/terminal.h"

enum { LONGEST_LINE = 400 };

struct markdown markdown_open(struct text *out)
{
    struct markdown markdown = {out};
    secrets_learn_process(&markdown.secrets);
    return markdown;
}

void markdown_close(struct markdown *markdown)
{
    secrets_free(&markdown->secrets);
    arena_free(&markdown->arena);
}

static const char *without_secrets(struct markdown *markdown, const char *text, secrets_hider *hide)
{
    struct text hidden = {0};
    return hide(&markdown->secrets, text, &hidden) ? arena_take(&markdown->arena, &hidden) : text;
}

/* Control characters become escapes, as on a terminal. */
static const char *as_one_line(struct markdown *markdown, const char *text)
{
    size_t length = min_u64(strlen(text), LONGEST_LINE);
    while (length && ((unsigned char)text[length] & 0xc0) == 0x80) length--;
    struct terminal t = {0};
    terminal_printf(&t, STYLE_PLAIN, "%.*s%s", (int)length, text, text[length] ? "…" : "");
    return arena_take(&markdown->arena, &t.out);
}

/* More backticks than the text has in a row. */
static const char *fence_for(struct markdown *markdown, const char *text, size_t least)
{
    for (const char *at = text; (at = strchr(at, '`')); at += strspn(at, "`"))
        least = max_u64(least, strspn(at, "`") + 1);
    return memset(arena_alloc(&markdown->arena, least + 1, 1), '`', least);
}

static void put_span(struct markdown *markdown, const char *line)
{
    const char *fence = fence_for(markdown, line, 1), *space = fence[1] || !line[0] ? " " : "";
    text_printf(markdown->out, "%s%s%s%s%s", fence, space, line, space, fence);
}

void markdown_code(struct markdown *markdown, const char *code)
{
    code = shareable_code(&markdown->arena, without_secrets(markdown, code, secrets_hide_in_source));
    put_span(markdown, as_one_line(markdown, code));
}

/* A backslash would do for Markdown's own signs, but not for what GitHub adds: addresses, mentions and :emoji:. */
static bool is_plain(const char *text, const char *end)
{
    for (const char *at = text; at < end; at++) {
        bool is_inert = (unsigned char)*at >= 0x80 || isalnum((unsigned char)*at) || strchr(".,;:'\"()%+-=/?", *at);
        bool is_inner_colon = *at == ':' && at + 1 < end && !isdigit((unsigned char)at[1]);
        if (!is_inert || is_inner_colon || !strncasecmp(at, "www.", 4)) return false;
    }
    return true;
}

/* A word has spaces only between two backticks. */
static const char *end_of_word(const char *word)
{
    for (; *word && *word != ' '; word++)
        if (*word == '`' && strchr(word + 1, '`')) word = strchr(word + 1, '`');
    return word;
}

static bool shows_as_it_is(const char *word)
{
    const char *end = strchr(word, 0), *open = strchr(word, '`'), *close = open ? strchr(open + 1, '`') : NULL;
    return close && close > open + 1 ? is_plain(word, open) && is_plain(close + 1, end) : is_plain(word, end);
}

void markdown_prose(struct markdown *markdown, const char *prose)
{
    prose = shareable_words(&markdown->arena, without_secrets(markdown, prose, secrets_hide));
    for (const char *at = as_one_line(markdown, prose), *end; *at; at = end + (*end != 0)) {
        end = end_of_word(at);
        bool ends_clause = end > at + 1 && strchr(",.;:", end[-1]);
        const char *word = arena_copy(&markdown->arena, at, (size_t)(end - at) - ends_clause);
        if (shows_as_it_is(word))
            text_put(markdown->out, word);
        else
            put_span(markdown, word);
        text_add(markdown->out, end - ends_clause, ends_clause + (*end != 0));
    }
}

void markdown_block(struct markdown *markdown, const char *language, const char *text, size_t most_lines)
{
    text = shareable_code(&markdown->arena, without_secrets(markdown, text, secrets_hide_in_source));
    const char *fence = fence_for(markdown, text, 3);
    text_printf(markdown->out, "\n%s%s\n", fence, language);
    for (size_t length; *text && most_lines--; text += length + (text[length] != 0)) {
        length = strcspn(text, "\n");
        size_t shown = length - (length && text[length - 1] == '\r');
        text_printf(markdown->out, "%s\n", as_one_line(markdown, arena_copy(&markdown->arena, text, shown)));
    }
    text_printf(markdown->out, "%s%s\n", *text ? "…\n" : "", fence);
}
