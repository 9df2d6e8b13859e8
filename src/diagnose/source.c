#include "diagnose/source.h"

#include <ctype.h>

#include "base/arena.h"
#include "base/text.h"
#include "base/util.h"

enum { LONGEST_STATEMENT = 2000 };

static bool is_word(char c)
{
    return isalnum((unsigned char)c) || c == '_' || (unsigned char)c >= 0x80;
}

const char *source_find_line(const char *source, uint64_t line)
{
    if (!source || !line) return NULL;
    if (str_starts(source, "\xef\xbb\xbf")) source += 3;
    for (; line > 1; line--) {
        source += strcspn(source, "\r\n");
        if (!*source) return NULL;
        source += str_starts(source, "\r\n") ? 2 : 1;
    }
    return source;
}

static struct span trimmed(const char *start, const char *end)
{
    while (start < end && isspace((unsigned char)*start)) start++;
    while (start < end && isspace((unsigned char)end[-1])) end--;
    return (struct span){start, end};
}

/* Python accepts other encodings only by declaration, and the one in use is nearly always Latin-1. */
const char *source_as_utf8(struct arena *arena, struct span span)
{
    struct text text = {0};
    for (const char *at = span.start; at < span.end;) {
        uint32_t c = (unsigned char)*at;
        size_t size = utf8_decode(at, &c);
        text_put_utf8(&text, c);
        at += size ? size : 1;
    }
    return arena_take(arena, &text);
}

const char *source_line(struct arena *arena, const char *start)
{
    return start ? source_as_utf8(arena, trimmed(start, start + min_u64(strcspn(start, "\r\n"), LONGEST_STATEMENT)))
                 : "";
}

/* Past one character, or a whole string. */
static const char *skip_token(const char *at)
{
    char quote = *at++;
    if (quote != '"' && quote != '\'') return at;
    if (at[0] == quote && at[1] == quote) {
        const char *end = strstr(at + 2, (char[]){quote, quote, quote, 0});
        return end ? end + 3 : at + strlen(at);
    }
    for (; *at && *at != quote && *at != '\n'; at++)
        if (*at == '\\' && at[1]) at++;
    return *at == quote ? at + 1 : at;
}

static int depth_change(char c)
{
    return (c == '(' || c == '[' || c == '{') - (c == ')' || c == ']' || c == '}');
}

const char *source_statement(struct arena *arena, const char *start)
{
    struct text text = {0};
    int depth = 0;
    for (const char *at = start; at && *at && text.count < LONGEST_STATEMENT;) {
        if (*at == '#') {
            at += strcspn(at, "\r\n");
        } else if (*at == '\r' || *at == '\n' || *at == '\\') {
            if (depth <= 0 && *at != '\\') break;
            at += 1 + strspn(at + 1, " \t\r\n");
            while (text.count && text.at[text.count - 1] == ' ') text_cut(&text, text.count - 1);
            if (text.count && depth_change(*at) < 0 && text.at[text.count - 1] == ',') text_cut(&text, text.count - 1);
            if (text.count && depth_change(text.at[text.count - 1]) <= 0 && depth_change(*at) >= 0)
                text_put(&text, " ");
        } else {
            const char *next = skip_token(at);
            depth += depth_change(*at);
            text_add(&text, at, (size_t)(next - at));
            at = next;
        }
    }
    const char *statement = source_as_utf8(arena, trimmed(text_str(&text), text_str(&text) + text.count));
    text_free(&text);
    return statement;
}

/* The first of these characters outside brackets and strings, or the span's end. */
static const char *find_outside(struct span span, const char *wanted)
{
    int depth = 0;
    for (const char *at = span.start; at < span.end; at = skip_token(at)) {
        if (!depth && strchr(wanted, *at)) return at;
        depth += depth_change(*at);
    }
    return span.end;
}

/* The inside of the brackets that end the span, or an empty span at NULL. */
static struct span last_brackets(struct span span)
{
    struct span inside = {0};
    int depth = 0;
    for (const char *at = span.start; at < span.end; at = skip_token(at)) {
        if (!depth && depth_change(*at) > 0) inside.start = at + 1;
        depth += depth_change(*at);
    }
    bool closes = inside.start && !depth && depth_change(span.end[-1]) < 0;
    return closes ? (struct span){inside.start, span.end - 1} : (struct span){0};
}

struct store_parts source_split_store(const char *statement)
{
    struct span all = {statement, statement + strlen(statement)};
    const char *equals = find_outside(all, "=");
    if (equals > all.start && equals < all.end && equals[1] != '=' && !strchr("<>!", equals[-1])) {
        bool augments = strchr("+-*/", equals[-1]) != NULL;
        return (struct store_parts){augments ? STORE_AUGMENT : STORE_ASSIGN, trimmed(all.start, equals - augments),
                                    trimmed(equals + 1, all.end)};
    }
    static const char *const adders[] = {".append(", ".appendleft(", ".put(", ".put_nowait(", ".add("};
    struct span inside = last_brackets(all);
    for (size_t i = 0; inside.start && i < COUNT_OF(adders); i++) {
        size_t length = strlen(adders[i]);
        if ((size_t)(inside.start - all.start) > length && str_starts(inside.start - length, adders[i]) &&
            find_outside(inside, ",") == inside.end)
            return (struct store_parts){
                STORE_CALL, {all.start, inside.start - length}, trimmed(inside.start, inside.end)};
    }
    return (struct store_parts){STORE_NONE, all, all};
}

static bool is_key(struct span key, const char *name)
{
    if (span_length(key) >= 2 && strchr("\"'", *key.start)) key = (struct span){key.start + 1, key.end - 1};
    return (size_t)span_length(key) == strlen(name) && str_starts(key.start, name);
}

struct span source_item(struct span value, size_t position, const char *name)
{
    struct span rest = find_outside(value, ",") < value.end ? value : last_brackets(value);
    for (size_t n = 0; rest.start && rest.start < rest.end; n++) {
        struct span item = trimmed(rest.start, find_outside(rest, ","));
        rest.start = find_outside(rest, ",") + 1;
        const char *separator = find_outside(item, ":=");
        if (!name && n == position && separator == item.end) return item;
        if (name && separator < item.end && is_key(trimmed(item.start, separator), name))
            return trimmed(separator + 1, item.end);
    }
    return (struct span){0};
}

bool source_is_primary(struct span value)
{
    return span_length(value) > 0 && !isdigit((unsigned char)*value.start) &&
           find_outside(value, " +-*/%@<>=&|^~,") == value.end;
}

const char *source_find_word(const char *text, const char *name)
{
    for (const char *at = text; name[0] && (at = strstr(at, name)); at++)
        if ((at == text || !is_word(at[-1])) && !is_word(at[strlen(name)])) return at;
    return NULL;
}
