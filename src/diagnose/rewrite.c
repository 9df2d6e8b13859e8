#include "diagnose/rewrite.h"

#include "base/arena.h"
#include "base/util.h"

static struct span without_conversions(struct span part)
{
    static const char *const conversions[] = {".numpy()", ".cpu()", ".detach()", ".data"};
    for (size_t i = 0; i < COUNT_OF(conversions);) {
        size_t length = strlen(conversions[i]);
        bool ends_so = (size_t)span_length(part) > length && str_starts(part.end - length, conversions[i]);
        if (ends_so) part.end -= length;
        i = ends_so ? 0 : i + 1;
    }
    return part;
}

const char *rewrite_call_on(struct arena *arena, const char *statement, struct span part, const char *method)
{
    if (!part.start || part.start >= part.end) return NULL;
    bool primary = source_is_primary(part);
    struct span kept = primary && str_is(method, "item") ? without_conversions(part) : part;
    return arena_printf(arena, "%.*s%s%.*s%s.%s()%s", (int)(part.start - statement), statement, primary ? "" : "(",
                        span_length(kept), kept.start, primary ? "" : ")", method, part.end);
}

const char *rewrite_without_keyword(struct arena *arena, const char *statement, const char *keyword)
{
    struct span value = source_item(source_split_store(statement).value, 0, keyword);
    if (!value.start) return NULL;
    const char *start = value.start - 1, *end = value.end;
    while (start > statement && !str_starts(start, keyword)) start--;
    if (*end == ',')
        end += strspn(end, ", ");
    else
        while (start > statement && strchr(", ", start[-1])) start--;
    return arena_printf(arena, "%.*s%s", (int)(start - statement), statement, end);
}

const char *rewrite_as_local(struct arena *arena, const char *statement)
{
    struct store_parts parts = source_split_store(statement);
    const char *dot = parts.kind == STORE_ASSIGN ? memrchr(statement, '.', (size_t)span_length(parts.target)) : NULL;
    if (!dot || !source_is_primary(parts.target) || parts.target.end[-1] == ']') return NULL;
    return arena_printf(arena, "%s", dot + 1 + strspn(dot + 1, "_"));
}

const char *rewrite_as_backward(struct arena *arena, const char *statement)
{
    struct store_parts parts = source_split_store(statement);
    struct span term = parts.value;
    int name = span_length(parts.target);
    if (parts.kind == STORE_ASSIGN && !strncmp(term.start, statement, (size_t)name) &&
        str_starts(term.start + name, " + "))
        term.start += name + strlen(" + ");
    else if (parts.kind != STORE_AUGMENT || !strstr(statement, "+="))
        return NULL;
    return arena_printf(arena, source_is_primary(term) ? "%.*s.backward()" : "(%.*s).backward()", span_length(term),
                        term.start);
}
