#include "diagnose/bounds.h"

#include "diagnose/lines.h"
#include "diagnose/source.h"

enum { GUARDED_LINES = 4, NEAR_LINES = 12 };

/* A library's object may have such a number for something else, so its class must be one that is made to be bounded. */
static bool is_bounded_class(const char *type, const char *container, const char *bound)
{
    bool holds_waiters = str_is(container, "_getters") || str_is(container, "_putters");
    return (strstr(type, "Queue") || strstr(type, "Cache") || strstr(type, "LRU") || str_is(type, "MemoryHandler")) &&
           (str_ends(bound, "size") || str_ends(bound, "capacity")) && !holds_waiters;
}

static uint64_t number_in(struct token token)
{
    uint64_t number = 0;
    for (const char *digit = token.text.start; token.kind == TOKEN_NUMBER && digit < token.text.end; digit++) {
        if (*digit != '_' && (*digit < '0' || *digit > '9')) return 0;
        if (*digit != '_') number = 10 * number + (uint64_t)(*digit - '0');
    }
    return number;
}

/* `NAME = 500` at the left margin. */
static uint64_t constant_in(const char *source, struct span name)
{
    for (const char *start = source; start; start = source_find_line(start, 2)) {
        if (strncmp(start, name.start, (size_t)span_length(name)) != 0) continue;
        struct token sign = python_token(start + span_length(name)), value = python_token(sign.text.end);
        if (span_is(sign.text, "=") && python_token(value.text.end).kind != TOKEN_OPERATOR) return number_in(value);
    }
    return 0;
}

/* The number in `len(name) > number:`, which is a literal, a constant, or the attribute that the census has read. */
static uint64_t compared_with(const struct evidence *e, const char *source, const char *after_length,
                              const struct rec_group *group)
{
    struct token last = {0};
    size_t tokens = 0;
    for (struct token token = python_token(after_length); !span_is(token.text, ":");
         token = python_token(token.text.end)) {
        if (token.kind == TOKEN_END || token.kind == TOKEN_NEWLINE || ++tokens > 4) return 0;
        last = token;
    }
    if (tokens == 4) return span_is(last.text, trace_string(e->trace, group->bound_name)) ? group->stated_bound : 0;
    return tokens != 2 ? 0 : last.kind == TOKEN_NAME ? constant_in(source, last.text) : number_in(last);
}

/* Whether the branch adds to the container while it is short, or takes from it once it is long. */
static bool enforces(const struct evidence *e, const char *start, const char *name, bool is_short)
{
    for (int n = 0; start && n < GUARDED_LINES; n++, start = source_find_line(start, 2)) {
        const char *code = source_line(e->arena, start);
        if (!n) code = source_body(code).start;
        if (!code || !source_find_word(code, name)) continue;
        if (is_short) return n < 2 && strstr(code, ".append(");
        if (strstr(code, ".pop") || strstr(code, ".clear(") || str_starts(code, "del ")) return true;
    }
    return false;
}

/* Whether a run through the line that adds also passes the guard: no line between the two is indented less. */
static bool is_on_the_way(const char *guard, const char *adding)
{
    const char *line = guard < adding ? guard : adding, *last = guard < adding ? adding : guard;
    for (int n = 0; line && line <= last; n++, line = source_find_line(line, 2)) {
        size_t indent = strspn(line, " \t");
        if (n > NEAR_LINES || (!strchr("#\r\n", line[indent]) && indent < strspn(guard, " \t"))) return false;
    }
    return true;
}

static uint64_t bound_in_source(const struct evidence *e, const char *source, const char *adding, const char *name,
                                const struct rec_group *group)
{
    const char *closing = arena_printf(e->arena, "%s)", name);
    for (const char *start = source_find_line(source, 1); start; start = source_find_line(start, 2)) {
        if (!memmem(start, strcspn(start, "\n"), closing, strlen(closing)) || !is_on_the_way(start, adding)) continue;
        const char *code = source_line(e->arena, start), *word = source_find_word(code, name);
        if (!(str_starts(code, "if len(") || str_starts(code, "while len(")) || !word || !str_starts(word, closing))
            continue;
        const char *rest = word + strlen(closing);
        uint64_t bound = compared_with(e, source, rest, group);
        if (bound && enforces(e, start, name, *python_token(rest).text.start == '<')) return bound;
    }
    return 0;
}

uint64_t bounds_stated(const struct evidence *e, struct sighting container)
{
    const struct retention *r = container.r;
    const struct rec_group *group = retention_group(r, container.vertex);
    uint32_t owner = retention_parent(r, container.vertex);
    if (!(group->flags & GROUP_CONTAINER) || group->count != 1) return 0;
    const char *name = retention_label(r, container.vertex), *bound_name = trace_string(e->trace, group->bound_name);
    bool is_users = (group->flags | retention_group(r, owner)->flags) & GROUP_USER;
    if (!is_users && (is_bounded_class(retention_type(r, owner), name, bound_name) ||
                      is_bounded_class(retention_type(r, container.vertex), name, bound_name)))
        return group->stated_bound;
    const struct rec_site *site = trace_site(e->trace, lines_that_adds(e, group->key));
    vec_each (source, &e->trace->sources) {
        const char *text = trace_string(e->trace, source->text);
        const char *adding = source->file == site->file ? source_find_line(text, site->line) : NULL;
        if (!adding) continue;
        uint64_t bound = name[0] ? bound_in_source(e, text, adding, name, group) : 0;
        if (!bound && group->flags & GROUP_USER) bound = bound_in_source(e, text, adding, "self", group);
        if (bound && group->length <= bound + 1) return bound;
    }
    return 0;
}
