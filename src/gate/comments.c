#include "gate/comments.h"

#include <ctype.h>

#include "base/util.h"
#include "diagnose/source.h"

enum { MAX_NESTING = 50 };

struct lexer {
    const char *start, *at;
    uint64_t line;
    struct comments found;
};

static bool is_line_end(char c)
{
    return c == '\n' || c == '\r';
}

static void advance(struct lexer *x)
{
    if (!*x->at) return;
    x->line += is_line_end(*x->at);
    x->at += str_starts(x->at, "\r\n") ? 2 : 1;
}

/* Whether the quote that comes next opens a string with fields, which since Python 3.12 may hold any code. */
static bool has_fields(const struct lexer *x)
{
    const char *prefix = x->at;
    while (prefix > x->start && (isalnum((unsigned char)prefix[-1]) || prefix[-1] == '_')) prefix--;
    size_t length = (size_t)(x->at - prefix);
    return length <= 2 && strspn(prefix, "fFtTrR") == length && strcspn(prefix, "fFtT") < length;
}

static void skip_code(struct lexer *x, int nesting);

/* After the opening brace. */
static void skip_field(struct lexer *x, int nesting)
{
    skip_code(x, nesting + 1);
    while (*x->at && *x->at != '}') {
        bool opens = *x->at == '{' && nesting < MAX_NESTING;
        advance(x);
        if (opens) skip_field(x, nesting + 1);
    }
    advance(x);
}

static void skip_string(struct lexer *x, int nesting)
{
    bool is_formatted = has_fields(x) && nesting < MAX_NESTING;
    char closer[] = {*x->at, *x->at, *x->at, 0};
    if (!str_starts(x->at, closer)) closer[1] = 0;
    x->at += strlen(closer);
    while (*x->at && !str_starts(x->at, closer)) {
        char c = *x->at;
        if (is_line_end(c) && !closer[1]) return;
        advance(x);
        bool is_brace_next = is_formatted && *x->at == '{';
        if (c == '\\' ? !is_brace_next : c == '{' && is_brace_next)
            advance(x);
        else if (c == '{' && is_formatted)
            skip_field(x, nesting);
    }
    if (*x->at) x->at += strlen(closer);
}

static void take_comment(struct lexer *x, bool is_above)
{
    (void)vec_add(&x->found.list, (struct comment){x->at, x->line, is_above});
    x->at += strcspn(x->at, "\r\n");
}

/* To the end of the statement, or inside a string to the end of a field's expression. */
static void skip_code(struct lexer *x, int nesting)
{
    for (int depth = 0; *x->at && (depth > 0 || !strchr(nesting ? "}:" : "\r\n", *x->at));) {
        char c = *x->at;
        if (c == '#') {
            take_comment(x, false);
        } else if (c == '"' || c == '\'') {
            skip_string(x, nesting);
        } else {
            depth += (strchr("([{", c) != NULL) - (strchr(")]}", c) != NULL);
            advance(x);
            if (c == '\\') advance(x);
        }
    }
}

struct comments comments_of_statement(const char *source, uint64_t line)
{
    const char *start = source_find_line(source, 1);
    struct lexer lexer = {start, start, 1}, *x = &lexer;
    for (; start && *x->at && x->line <= line; advance(x)) {
        x->at += strspn(x->at, " \t\f");
        if (*x->at == '#') {
            take_comment(x, true);
            continue;
        }
        skip_code(x, 0);
        if (x->line >= line) return x->found;
        x->found.list.count = 0;
    }
    x->found.list.count = 0;
    return x->found;
}
