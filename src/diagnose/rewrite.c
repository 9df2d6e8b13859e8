#include "diagnose/rewrite.h"

#include "base/arena.h"
#include "base/secrets.h"
#include "base/util.h"

enum { MAX_NESTING = 20 };

static struct span all_of(const char *text)
{
    return (struct span){text, text + strlen(text)};
}

/* Whether it is whole, and could be pasted over the user's own. */
static bool can_be_shown(const char *statement)
{
    int depth = 0;
    for (struct token token = python_token(statement); token.kind != TOKEN_END; token = python_token(token.text.end))
        if ((depth += token.nesting) < 0) return false;
    return !depth && strlen(statement) < SOURCE_LONGEST_STATEMENT && !strchr(statement, '\n') &&
           !strstr(statement, SECRETS_MASK) &&
           !span_is_among(python_token(statement).text, " elif else try except finally case match @ ") &&
           span_length(source_body(statement));
}

static const char *replace(struct arena *arena, const char *statement, struct span part, const char *text)
{
    if (!can_be_shown(statement)) return NULL;
    return arena_printf(arena, "%.*s%s%s", (int)(part.start - statement), statement, text, part.end);
}

/* Whether it is computed from names by operators alone, and so is a tensor on every path if it is on one. That leaves
 * out conditions, tuples, displays, lambdas, generators and starred items. */
static bool is_arithmetic(struct span value, int nesting)
{
    bool has_name = false, follows_operand = false;
    for (struct token token; (token = source_take(&value)).kind != TOKEN_END;) {
        if (token.nesting > 0 && !follows_operand) {
            bool is_constant = *token.text.start == '(' &&
                               token.body.start + strspn(token.body.start, "0123456789.e+-*/ ") >= token.body.end;
            if (!is_constant &&
                (*token.text.start != '(' || nesting == MAX_NESTING || !is_arithmetic(token.body, nesting + 1)))
                return false;
            has_name |= !is_constant;
        } else if (token.kind == TOKEN_NAME) {
            if (python_is_keyword(token.text)) return false;
            has_name = true;
        } else if (token.kind != TOKEN_NUMBER && token.nesting <= 0) {
            bool is_infix = span_is_among(token.text, " * ** / // % @ ") ||
                            (nesting && span_is_among(token.text, " < <= == != >= > & | "));
            if (!(is_infix && follows_operand) && !span_is_among(token.text, " + - ~ . ")) return false;
        }
        follows_operand =
            token.kind != TOKEN_OPERATOR || token.nesting > 0 || (follows_operand && span_is(token.text, "."));
    }
    return has_name;
}

static bool reads_its_target(struct store_parts parts)
{
    return memmem(parts.value.start, (size_t)span_length(parts.value), parts.target.start,
                  (size_t)span_length(parts.target));
}

struct store_parts rewrite_find_store(const char *statement, const char *name)
{
    struct store_parts named = {STORE_NONE}, last = named;
    size_t parts = 0, matches = 0;
    for (struct span rest = source_body(statement); rest.start < rest.end; parts++) {
        last = source_split_store(source_take_until(&rest, ";"));
        if (!source_has_word(last.target, name)) continue;
        named = last;
        matches++;
    }
    if (matches == 1) return named;
    return parts == 1 && (last.kind != STORE_ASSIGN || reads_its_target(last)) ? last
                                                                               : (struct store_parts){STORE_NONE};
}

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

static const char *call_on(struct arena *arena, struct span part, const char *method)
{
    if (!source_is_primary(part)) return arena_printf(arena, "(%.*s).%s()", span_length(part), part.start, method);
    if (str_is(method, "item")) part = without_conversions(part);
    return arena_printf(arena, "%.*s.%s()", span_length(part), part.start, method);
}

const char *rewrite_call_on(struct arena *arena, const char *statement, struct span part, const char *method)
{
    return is_arithmetic(part, 0) ? replace(arena, statement, part, call_on(arena, part, method)) : NULL;
}

const char *rewrite_without_keyword(struct arena *arena, const char *statement, const char *keyword)
{
    struct span argument = {0};
    struct token before = {TOKEN_END};
    for (struct token token = python_token(statement); token.kind != TOKEN_END; token = python_token(token.text.end)) {
        /* The keyword could be a parameter of theirs, or its value could bind a name. */
        if (span_is_among(token.text, " lambda def := ")) return NULL;
        if (span_is(token.text, keyword) && span_is_among(before.text, " ( , ") &&
            span_is(python_token(token.text.end).text, "=")) {
            if (argument.start) return NULL;
            struct span rest = all_of(token.text.end);
            struct token next;
            do next = source_take(&rest);
            while (next.kind != TOKEN_END && next.nesting >= 0 && !span_is(next.text, ","));
            if (next.kind == TOKEN_END || !memchr(statement, '(', (size_t)(token.text.start - statement))) return NULL;
            argument = next.nesting
                           ? (struct span){before.nesting ? before.text.end : before.text.start, next.text.start}
                           : (struct span){token.text.start, python_token(next.text.end).text.start};
        }
        before = token;
    }
    return argument.start ? replace(arena, statement, argument, "") : NULL;
}

const char *rewrite_as_local(struct arena *arena, const char *statement, const char *attribute)
{
    struct store_parts parts = rewrite_find_store(statement, attribute);
    const char *local = attribute + strspn(attribute, "_"), *dotted = arena_printf(arena, ".%s", attribute);
    if (parts.kind != STORE_ASSIGN || (size_t)span_length(parts.target) <= strlen(dotted)) return NULL;
    const char *dot = parts.target.end - strlen(dotted);
    if (!str_starts(dot, dotted) || python_token(local).kind != TOKEN_NAME || python_is_keyword(all_of(local)))
        return NULL;
    /* The rest of the statement must not use the attribute, nor another variable of that name. */
    const char *rest = replace(arena, statement, parts.target, " ");
    if (!rest || source_find_word(rest, local) || source_find_word(rest, attribute)) return NULL;
    return replace(arena, statement, parts.target, local);
}

const char *rewrite_as_backward(struct arena *arena, const char *statement, const char *name)
{
    struct store_parts parts = rewrite_find_store(statement, name);
    struct span term = parts.value;
    if (parts.kind == STORE_ASSIGN) {
        struct span first = source_take_until(&term, "+");
        if (!span_is(first, arena_copy(arena, parts.target.start, (size_t)span_length(parts.target)))) return NULL;
        term.start += strspn(term.start, " \t");
    } else if (!span_is(parts.sign, "+=")) {
        return NULL;
    }
    if (term.start >= term.end || !is_arithmetic(term, 0) || source_has_word(term, name)) return NULL;
    return replace(arena, statement, (struct span){parts.target.start, term.end}, call_on(arena, term, "backward"));
}

const char *rewrite_without_recording(struct arena *arena, const char *statement)
{
    if (!source_is_primary(all_of(statement)) || !can_be_shown(statement) || strstr(statement, ":=")) return NULL;
    struct token method = {TOKEN_END}, last = method;
    struct span rest = all_of(statement);
    for (struct token token; (token = source_take(&rest)).kind != TOKEN_END; last = token) method = last;
    bool updates = method.kind == TOKEN_NAME && (method.text.end[-1] == '_' || span_is(method.text, "update"));
    return updates && *last.text.start == '(' ? arena_printf(arena, "with torch.no_grad(): %s", statement) : NULL;
}

bool rewrite_is_target(const char *path)
{
    struct span rest = all_of(path);
    if (!source_is_primary(rest) || !can_be_shown(path) || strstr(path, "→") || strstr(path, "…")) return false;
    for (struct token token; (token = source_take(&rest)).kind != TOKEN_END;) {
        struct token key = source_take(&token.body);
        bool is_constant = (key.kind == TOKEN_STRING || key.kind == TOKEN_NUMBER) && token.body.start == token.body.end;
        if (token.nesting ? *token.text.start != '[' || !is_constant
                          : token.kind == TOKEN_NAME && python_is_keyword(token.text))
            return false;
    }
    return true;
}
