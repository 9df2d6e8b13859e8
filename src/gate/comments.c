#include "gate/comments.h"

#include "base/python.h"

static uint64_t count_lines(const char *start, const char *end)
{
    uint64_t count = 0;
    for (; start < end; start++) count += *start == '\n';
    return count;
}

struct comments comments_of_statement(const char *source, uint64_t line)
{
    struct comments found = {0};
    uint64_t current = 1;
    for (const char *start = source; start && *start && current <= line; current++) {
        const char *end = python_statement_end(start);
        bool is_above = python_token(start).kind == TOKEN_COMMENT;
        for (struct token token = python_token(start); token.text.start < end; token = python_token(token.text.end)) {
            if (token.kind != TOKEN_COMMENT) continue;
            current += count_lines(start, token.text.start);
            start = token.text.start;
            (void)vec_add(&found.list, (struct comment){start, current, is_above});
        }
        current += count_lines(start, end);
        if (!is_above && current >= line) return found;
        if (!is_above) found.list.count = 0;
        start = *end ? end + 1 : end;
    }
    found.list.count = 0;
    return found;
}
