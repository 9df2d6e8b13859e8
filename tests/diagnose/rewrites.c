/* rewrites.c: the rewrites by name, for tests/diagnose/test_source_text.py to hold against Python's parser. */
#include "base/arena.h"
#include "base/util.h"
#include "diagnose/rewrite.h"

/* Valid until the next call. */
const char *rewritten(const char *kind, const char *source, int line)
{
    static struct arena arena;
    arena_free(&arena);
    const char *statement = source_statement(&arena, source_find_statement(source, (uint64_t)line));
    if (str_is(kind, "backward")) return rewrite_as_backward(&arena, statement, "total");
    if (str_is(kind, "keyword")) return rewrite_without_keyword(&arena, statement, "retain_graph");
    if (str_is(kind, "local")) return rewrite_as_local(&arena, statement, "total");
    if (str_is(kind, "no_grad")) return rewrite_without_recording(&arena, statement);
    return rewrite_call_on(&arena, statement, rewrite_find_store(statement, "total").value, "detach");
}
