/* in_libraries.c: a finding whose line is a package's. The usual fix would change that line, or harm the user's, so it
 * gives way to something that the user can do from outside. */
#include "diagnose/causes/rule.h"

static bool is_made_elsewhere(const struct finding *finding)
{
    const struct location *call = &finding->kept_at, *made = &finding->allocated_at;
    return made->file && call->file && (made->line != call->line || !str_is(made->file, call->file));
}

static bool has_a_variable(struct span arguments)
{
    while (arguments.start < arguments.end) {
        struct span argument = source_take_until(&arguments, ","), value = argument;
        source_take_until(&value, "=");
        if (!span_length(value)) value = argument;
        struct token first = source_take(&value);
        bool is_constant = span_is(first.text, "True") || span_is(first.text, "False") || span_is(first.text, "None");
        if (first.kind == TOKEN_NAME ? !is_constant : span_length(first.text) && strchr("([{*", *first.text.start))
            return true;
    }
    return false;
}

/* Otherwise the call runs the loop, as trainer.fit(model) does, and gets the history from the code that it calls. */
static bool has_own_loop(const struct evidence *e, const struct location *call)
{
    EACH_CENSUS (r, e)
        if (evidence_is_step(e, r) && r->census->head.outer_turn) return true;
    return lines_with_word(e, "while", call).file;
}

/* Whether the history comes in through the arguments of a call whose result is dropped, as in `meter.update(loss)`. No
 * gradient can then depend on it. */
static bool only_takes_history(const struct evidence *e, const struct finding *finding)
{
    const struct location *call = &finding->kept_at;
    if (!is_made_elsewhere(finding) || !has_own_loop(e, call)) return false;
    struct span rest = source_body(call->statement);
    if (strstr(call->statement, "backward") || strstr(call->statement, "()")) return false;
    bool is_call = false;
    for (bool expects_name = true; rest.start < rest.end && !is_call; expects_name = !expects_name) {
        struct token token = source_take(&rest);
        is_call = !expects_name && *token.text.start == '(';
        if (is_call && !has_a_variable(token.body)) return false;
        if (!is_call && (expects_name ? token.kind != TOKEN_NAME : !span_is(token.text, "."))) return false;
    }
    return is_call && source_take(&rest).kind == TOKEN_END;
}

/* Nobody can be asked to go through a library's tables of handlers. */
static bool is_within_reach(const char *path)
{
    const char *any = path ? strstr(path, "[*]") : NULL;
    return path && !strstr(path, "__self__") && !(any && strstr(any + 1, "[*]"));
}

/* A number whose history the user's own backward pass has been through: the library can only be recording it. */
static bool records_spent_history(const struct evidence *e, const struct finding *finding)
{
    if (finding->remedy.kind != REMEDY_DETACH_TERM || !finding->remedy.flag) return false;
    bool is_spent = false;
    for (size_t i = 0; i < finding->detail_count; i++) is_spent |= finding->details[i]->kind == DETAIL_CHAIN_OF_NODES;
    return is_spent && is_made_elsewhere(finding) && lines_that_calls(e, "backward", &finding->kept_at).file;
}

static enum message_kind way_around(const struct evidence *e, const struct finding *finding)
{
    const struct message *usual = finding_remedy(finding);
    bool is_differentiated =
        usual->kind == REMEDY_RESTART_TOTAL || (finding->cause == CAUSE_GRAPH_CARRIED && usual->flag);
    /* The registry has everybody's finalizers. */
    if (usual->kind == REMEDY_FREE_FINALIZER) return REMEDY_LIBRARY_ALONE;
    switch (finding->cause) {
    case CAUSE_HOOKS_PILED:
        return REMEDY_LIBRARY_REUSE;
    case CAUSE_CYCLE_UNCOLLECTED:
        return REMEDY_LIBRARY_COLLECT;
    case CAUSE_GRAPH_CYCLE:
        return finding->severity == SEVERITY_WASTE ? REMEDY_LIBRARY_COLLECT : REMEDY_LIBRARY_ALONE;
    case CAUSE_GRAPH_ACCUMULATED:
    case CAUSE_GRAPH_CARRIED:
        if (is_differentiated) return finding->release ? REMEDY_LIBRARY_EMPTY : REMEDY_LIBRARY_ALONE;
        if (only_takes_history(e, finding)) return REMEDY_LIBRARY_NO_HISTORY;
        if (records_spent_history(e, finding) && (!finding->reach || strstr(finding->reach, "._")))
            return REMEDY_LIBRARY_RECORDS;
        return finding->reach ? REMEDY_LIBRARY_DETACH : REMEDY_LIBRARY_ALONE;
    case CAUSE_GRAPH_STORED:
    case CAUSE_GRAPH_UNUSED:
        if (finding->is_structural && only_takes_history(e, finding)) return REMEDY_LIBRARY_NO_HISTORY;
        break;
    default:
        break;
    }
    const char *path = finding->holder_count ? finding->holders[0] : "";
    if (finding->release && str_ends(finding->release, ".cache_clear()") && strstr(path, " → keys"))
        return REMEDY_LIBRARY_CLEAR_CACHES;
    /* Emptying a table of handlers would also take those that are needed. */
    if (strstr(path, "].__self__")) return REMEDY_LIBRARY_REUSE;
    if (finding->reach || finding->release) return REMEDY_LIBRARY_EMPTY;
    return finding->is_in_library_call ? REMEDY_LIBRARY_SHORTER_CALLS : REMEDY_LIBRARY_ALONE;
}

void cause_in_libraries(const struct evidence *e)
{
    vec_each (finding, &e->out->findings) {
        const struct library_line *in = &finding->kept_in;
        if (!in->at.file || finding->severity == SEVERITY_NOTE || catalogue_row(finding->remedy.kind)->is_usage)
            continue;
        if (!is_within_reach(finding->reach)) finding->reach = NULL;
        if (!is_within_reach(finding->release)) finding->release = NULL;
        const char *package = say(e, "%s%s%s", in->package, in->version[0] ? " " : "", in->version);
        finding_advise(e, finding,
                       MESSAGE(way_around(e, finding), .name = finding->reach, .part = finding->release,
                               .type = in->package, .count = finding->release ? 0 : finding->more_holders));
        finding_detail(e, finding, MESSAGE(DETAIL_LIBRARYS_FAULT, .type = package));
    }
}
