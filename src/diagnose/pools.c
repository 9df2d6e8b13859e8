#include "diagnose/pools.h"

#include "diagnose/finding.h"
#include "diagnose/lines.h"
#include "diagnose/source.h"

static void keep_at(struct finding *finding, struct location at)
{
    finding->kept_at = at;
    finding->kept_in = (struct library_line){0};
    finding->line_is_inferred = at.file != NULL;
}

/* The pool's method that gave the results which the holder has, or NULL. */
static const char *mapping_method(const struct contents *c)
{
    if (contents_owners_remedy(c) == REMEDY_MAP_IN_PARTS)
        return contents_lie_in(c, "IMapIterator") ? "imap" : "imap_unordered";
    /* An executor's map() is a generator over its list of futures. */
    uint32_t at = c->holder->vertex;
    if (str_is(retention_type(c->r, at), "Future")) at = retention_parent(c->r, at);
    bool is_executors = str_is(retention_label(c->r, at), "fs") && str_is(retention_type(c->r, at), "list") &&
                        contents_lie_in(c, "generator") && contents_lead_through(c, "Future");
    return is_executors ? "map" : NULL;
}

/* A line that was seen is only the one that waited meanwhile. */
static void blame_map(const struct evidence *e, struct finding *finding, const char *method)
{
    struct location call = lines_with_text(e, say(e, ".%s(", method));
    keep_at(finding, call.file || !finding->kept_at.file ? call : lines_that_calls(e, method, &finding->kept_at));
    finding->what.kind = FINDING_UNREAD_RESULTS;
    finding->what.name = method;
    finding_advise(e, finding, MESSAGE(REMEDY_MAP_IN_PARTS, .name = method));
}

/* The `b` of `a, b = x, manager.dict()`. */
static const char *name_given_to(const struct evidence *e, const char *statement, const char *call)
{
    struct span values = source_body(statement), targets = source_take_until(&values, "=");
    while (span_length(targets) && span_length(values)) {
        struct span target = source_take_until(&targets, ",");
        if (strstr(source_copy(e->arena, source_take_until(&values, ",")), call))
            return source_copy(e->arena, source_trimmed(target));
    }
    return NULL;
}

static void blame_proxy(const struct evidence *e, struct finding *finding, const char *type)
{
    const char *call = say(e, ".%s(", type);
    struct location made = lines_with_text(e, call);
    const char *name = made.file ? name_given_to(e, made.statement, call) : NULL;
    const char *word = name ? str_after_last(name, '.') : NULL;
    keep_at(finding, !word                   ? (struct location){0}
                     : str_is(type, "Queue") ? lines_with_words(e, "put", word, &made)
                                             : lines_that_stores(e, word, &made));
    finding->what.name = finding->remedy.name = name ? name : say(e, "Manager().%s()", type);
    finding->holders[0] = say(e, "%s[*]  (in the process of a multiprocessing.Manager)", finding->what.name);
}

void pools_blame(const struct evidence *e, const struct contents *c, struct finding *finding)
{
    const struct rec_group *root = retention_group(c->r, retention_root(c->r, c->holder->vertex));
    const char *type = contents_lie_in(c, "Queue") ? "Queue" : retention_type(c->r, c->holder->vertex);
    if (mapping_method(c))
        blame_map(e, finding, mapping_method(c));
    else if (str_is(trace_string(e->trace, root->scope), "serve_client") && !(root->flags & GROUP_NAMED) &&
             (str_is(type, "dict") || str_is(type, "list") || str_is(type, "Queue")))
        blame_proxy(e, finding, type);
}
