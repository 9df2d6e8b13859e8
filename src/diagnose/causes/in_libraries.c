/* in_libraries.c: a finding whose line is a package's. The usual fix would change that line, or harm the user's, so it
 * gives way to something that the user can do from outside. */
#include "diagnose/causes/rule.h"

/* The library does as it is meant to, and has a call for letting go. */
static bool is_known_use(const struct finding *finding)
{
    return finding->remedy.kind == REMEDY_FREE_ACCELERATOR || finding->remedy.kind == REMEDY_CLOSE_FIGURES;
}

/* Whether the history comes in through the arguments of a call whose result is dropped, as in `meter.update(loss)`. No
 * gradient can then depend on it. */
static bool only_takes_history(const struct finding *finding)
{
    const struct location *call = &finding->kept_at, *made = &finding->allocated_at;
    if (!made->file || (made->line == call->line && str_is(made->file, call->file))) return false;
    struct span rest = source_body(call->statement);
    if (strstr(call->statement, "backward") || strstr(call->statement, "()")) return false;
    bool is_call = false;
    for (bool expects_name = true; rest.start < rest.end && !is_call; expects_name = !expects_name) {
        struct token token = source_take(&rest);
        is_call = !expects_name && *token.text.start == '(';
        if (!is_call && (expects_name ? token.kind != TOKEN_NAME : !span_is(token.text, "."))) return false;
    }
    return is_call && source_take(&rest).kind == TOKEN_END;
}

static enum message_kind way_around(const struct finding *finding)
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
        return only_takes_history(finding) ? REMEDY_LIBRARY_NO_HISTORY
               : finding->reach            ? REMEDY_LIBRARY_DETACH
                                           : REMEDY_LIBRARY_ALONE;
    case CAUSE_GRAPH_STORED:
    case CAUSE_GRAPH_UNUSED:
        if (finding->is_structural && only_takes_history(finding)) return REMEDY_LIBRARY_NO_HISTORY;
        break;
    default:
        break;
    }
    return finding->reach || finding->release ? REMEDY_LIBRARY_EMPTY : REMEDY_LIBRARY_ALONE;
}

void cause_in_libraries(const struct evidence *e)
{
    vec_each (finding, &e->out->findings) {
        const struct library_line *in = &finding->kept_in;
        if (!in->at.file || finding->severity == SEVERITY_NOTE || is_known_use(finding)) continue;
        const char *package = say(e, "%s%s%s", in->package, in->version[0] ? " " : "", in->version);
        finding_advise(e, finding,
                       MESSAGE(way_around(finding), .name = finding->reach, .part = finding->release,
                               .type = in->package, .count = finding->release ? 0 : finding->more_holders));
        finding_detail(e, finding, MESSAGE(DETAIL_LIBRARYS_FAULT, .type = package));
    }
}
