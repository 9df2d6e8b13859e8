#include "diagnose/guards.h"

#include "base/arena.h"
#include "base/util.h"
#include "diagnose/source.h"

enum { NEAR_LINES = 12 };

struct search {
    struct arena *arena;
    const char *source, *name;
    const char *adding; /* the start of the statement that adds */
};

enum removal { REMOVES_NONE, REMOVES_ONE, REMOVES_ENOUGH };

static size_t indent_of(const char *line)
{
    return strspn(line, " \t");
}

/* The next statement that is no comment, or NULL. */
static const char *next_statement(const char *line)
{
    do line = source_find_line(python_statement_end(line), 2);
    while (line && line[indent_of(line)] && strchr("#\r\n", line[indent_of(line)]));
    return line && *line ? line : NULL;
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

/* The guard whose limit stands there, up to the closing token. */
static struct guard limited_by(const struct search *s, const char *line, const char *limit, const char *closing)
{
    struct token first = python_token(limit), second = python_token(first.text.end);
    struct token third = python_token(second.text.end);
    if (span_is(second.text, ".") && span_is(python_token(third.text.end).text, closing))
        return (struct guard){line, .owner = first.text, .attribute = third.text};
    if (!span_is(second.text, closing)) return (struct guard){0};
    uint64_t number = first.kind == TOKEN_NAME ? constant_in(s->source, first.text) : number_in(first);
    return (struct guard){number ? line : NULL, number};
}

/* What follows the container's name and that text, or NULL. */
static const char *after_name(const struct search *s, const char *code, const char *text)
{
    for (const char *word; code && (word = source_find_word(code, s->name)); code = word + strlen(s->name))
        if (str_starts(word + strlen(s->name), text)) return word + strlen(s->name) + strlen(text);
    return NULL;
}

/* What is assigned to the container, or to all of its items, or NULL. */
static const char *replacement_in(const struct search *s, const char *code)
{
    struct store_parts store = source_split_store(source_body(code));
    bool is_target = store.kind == STORE_ASSIGN && source_has_word(store.target, s->name);
    return is_target && (after_name(s, code, " = ") || after_name(s, code, "[:] = ")) ? store.value.start : NULL;
}

/* `x = x[-N:]` or `del x[:-N]`, which need no test. */
static struct guard slice_in(const struct search *s, const char *line, const char *code)
{
    const char *kept = after_name(s, replacement_in(s, code), "[-");
    const char *spared = str_starts(code, "del ") ? after_name(s, code, "[:-") : NULL;
    return kept ? limited_by(s, line, kept, ":") : spared ? limited_by(s, line, spared, "]") : (struct guard){0};
}

static bool is_heap_call(const struct search *s, const char *code, const char *function)
{
    const char *call = source_find_word(code, function);
    return call && source_find_word(call, s->name);
}

static enum removal removal_in(const struct search *s, const char *code)
{
    const char *replacement = replacement_in(s, code);
    bool deletes = str_starts(code, "del ");
    if (after_name(s, code, ".clear(") || (deletes && (after_name(s, code, "[:]") || after_name(s, code, "[:-"))) ||
        after_name(s, replacement, "[-") || (replacement && (str_is(replacement, "[]") || str_is(replacement, "{}"))))
        return REMOVES_ENOUGH;
    return after_name(s, code, ".pop") || is_heap_call(s, code, "heappop") || (deletes && after_name(s, code, "[")) ||
                   after_name(s, replacement, "[1:]")
               ? REMOVES_ONE
               : REMOVES_NONE;
}

/* The most that the branch removes under no further condition. */
static enum removal removal_under(const struct search *s, const char *header)
{
    struct span same_line = source_body(source_statement(s->arena, header));
    if (span_length(same_line)) return removal_in(s, same_line.start);
    enum removal most = REMOVES_NONE;
    const char *first = next_statement(header);
    for (const char *line = first; line && indent_of(line) > indent_of(header); line = next_statement(line)) {
        const char *code = source_statement(s->arena, line);
        enum removal removal = source_body(code).start == code ? removal_in(s, code) : REMOVES_NONE;
        if (indent_of(line) == indent_of(first) && removal > most) most = removal;
    }
    return most;
}

static bool is_loop(const char *line)
{
    struct span word = python_token(line).text;
    return span_is_among(span_is(word, "async") ? python_token(word.end).text : word, " for while ");
}

static bool is_jump(const struct search *s, const char *line)
{
    return span_is_among(python_token(source_body(source_statement(s->arena, line)).start).text,
                         " continue break return ");
}

struct way {
    bool is_open;   /* no statement between the two is outside the guard's block */
    bool is_single; /* and nothing there repeats the line that adds, or skips the guard */
    bool is_within; /* the line that adds is in the guard's own branch */
};

static struct way way_between(const struct search *s, const char *guard)
{
    struct way way = {true, true, guard <= s->adding};
    const char *last = guard < s->adding ? s->adding : guard;
    /* From before the line that adds, since the header of a loop around it may lie there. */
    size_t level = indent_of(guard), loop = SIZE_MAX;
    for (const char *line = s->source; line && line <= last; line = next_statement(line)) {
        if (indent_of(line) <= loop) loop = SIZE_MAX;
        if (line != guard && loop == SIZE_MAX && indent_of(line) >= level && is_loop(line)) loop = indent_of(line);
        if (line == s->adding && loop != SIZE_MAX) way.is_single = false;
        if (line < guard && line < s->adding) continue;
        if (indent_of(line) < level) way.is_open = false;
        if (line > guard && indent_of(line) <= level) way.is_within = false;
        if (line < guard && is_jump(s, line)) way.is_single = false;
    }
    return way;
}

static bool adds_one(const struct search *s)
{
    const char *code = source_statement(s->arena, s->adding);
    struct store_parts store = source_split_store(source_body(code));
    return store.kind == STORE_CALL || is_heap_call(s, code, "heappush") ||
           (store.kind == STORE_ASSIGN && store.target.end[-1] == ']');
}

/* Statements that follow each other at one indentation, and what they do to a counter and to the container. */
struct stretch {
    size_t level;
    bool adds, counts, resets, empties;
};

static void note_statement(const struct search *s, const char *line, const char *counter, struct stretch *stretch)
{
    const char *code = source_body(source_statement(s->arena, line)).start;
    struct span rest = {code, code + strlen(code)}, targets = source_take_until(&rest, "=");
    bool assigns = span_length(rest), is_whole = str_starts(line + stretch->level, code);
    bool counts = str_is(code, arena_printf(s->arena, "%s += 1", counter)) ||
                  str_is(code, arena_printf(s->arena, "%s = %s + 1", counter, counter));
    if (!assigns) targets = source_split_store((struct span){code, rest.end}).target;
    stretch->adds |= line == s->adding;
    stretch->counts |= counts && is_whole;
    stretch->resets |= !counts && source_has_word(targets, str_after_last(counter, '.'));
    stretch->empties |= removal_in(s, code) == REMOVES_ENOUGH ||
                        (assigns && source_has_word(targets, s->name) && targets.end[-1] != ']');
}

/* A counter stands for the length if it is raised beside the line that adds, and otherwise set only where the container
 * is made or emptied. */
static bool counts_items(const struct search *s, const char *counter)
{
    struct stretch stretch = {0};
    for (const char *line = s->source;; line = next_statement(line)) {
        if (!line || indent_of(line) != stretch.level) {
            if ((stretch.adds && !stretch.counts) || (stretch.resets && !stretch.empties)) return false;
            if (!line) return true;
            stretch = (struct stretch){indent_of(line)};
        }
        note_statement(s, line, counter, &stretch);
    }
}

/* `if count < N:` around the line that adds. */
static struct guard counter_on(const struct search *s, const char *line, const char *code)
{
    struct span rest = {code + strlen("if "), code + strlen(code)}, counter = source_take_until(&rest, "<");
    if (!span_length(rest) || !source_is_primary(counter)) return (struct guard){0};
    struct way way = way_between(s, line);
    bool keeps_pace = way.is_within && way.is_single && adds_one(s) &&
                      counts_items(s, arena_printf(s->arena, "%.*s", span_length(counter), counter.start));
    return keeps_pace ? limited_by(s, line, rest.start, ":") : (struct guard){0};
}

static struct guard guard_on(const struct search *s, const char *line)
{
    struct guard none = {0};
    const char *code = source_statement(s->arena, line), *test = after_name(s, code, ")");
    bool repeats = str_starts(code, "while len(");
    if (!source_find_word(code, s->name)) return str_starts(code, "if ") ? counter_on(s, line, code) : none;
    struct way way = way_between(s, line);
    if (!way.is_open) return none;
    if (!test || !(repeats || str_starts(code, "if len(")))
        return source_body(code).start == code ? slice_in(s, line, code) : none;

    struct span sign = python_token(test).text;
    struct guard guard = limited_by(s, line, sign.end, ":");
    if (span_is_among(sign, " < <= ")) return way.is_within ? guard : none;
    if (!span_is_among(sign, " > >= == ")) return none;
    enum removal removal = removal_under(s, line);
    /* A length that rises by more than one can pass an `==` by. */
    guard.takes_one = span_is(sign, "==") || (removal == REMOVES_ONE && !repeats);
    return removal && (!guard.takes_one || (way.is_single && adds_one(s))) ? guard : none;
}

struct guard guards_find(struct arena *arena, const char *source, uint64_t adding_line, const char *name)
{
    struct search s = {arena, source, name, source_find_statement(source, adding_line)};
    if (!s.adding || !name[0]) return (struct guard){0};
    const char *last = source_find_line(s.adding, NEAR_LINES + 1);
    const char *line = source_find_statement(source, adding_line > NEAR_LINES ? adding_line - NEAR_LINES : 1);
    for (; line && (!last || line <= last); line = next_statement(line)) {
        struct guard guard = guard_on(&s, line);
        if (guard.line) return guard;
    }
    return (struct guard){0};
}
