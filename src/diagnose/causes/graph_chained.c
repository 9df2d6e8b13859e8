/* graph_chained.c: one tensor whose history reaches back through every step. It is `graph-accumulated` where the steps
 * are joined by sums and copies, and `graph-carried` where they are joined through the model. */
#include "diagnose/causes/rule.h"

static struct finding *add_chain(const struct evidence *e, const struct contents *c, struct message what)
{
    const struct rec_group *graph = retention_group(c->r, c->graph);
    what.inner = contents_graphs(e, c);
    /* Several tensors may be carried side by side, each with its own link. */
    uint64_t steps = min_u64(retention_chain_links(c->r, c->graph), excess(graph->newest, graph->oldest)) + 1;
    what.count = retention_has_older_nodes(c->r, graph) ? 0 : steps;
    struct finding *finding = contents_finding(e, c, what, c->graph);
    finding->is_structural = true;
    finding->kept_at = evidence_location(e, graph->link_site);
    if (what.kind == FINDING_GRADIENT_HISTORY) {
        finding->kept_in = libraries_line_with(e, graph->link_site, "create_graph");
        return finding;
    }
    lines_enter_compiled(e, finding, c->r, c->holder->vertex);
    if (2 * c->all->retained_bytes > finding->bytes)
        finding_detail(e, finding, MESSAGE(DETAIL_CHAIN_RETAINED, .at = evidence_where(e, graph->retained_site)));
    else if (2 * c->all->unused_bytes > finding->bytes)
        finding_detail(e, finding, MESSAGE(DETAIL_CHAIN_UNUSED));
    else if (c->all->released_nodes)
        finding_detail(e, finding, MESSAGE(DETAIL_CHAIN_OF_NODES));
    return finding;
}

static struct finding *accumulated(const struct evidence *e, const struct contents *c)
{
    const char *variable = paths_last_name(c->r, c->payload), *fixed = NULL;
    struct finding *finding =
        add_chain(e, c, MESSAGE(FINDING_RUNNING_TOTAL, .part = variable, .flag = contents_grow(c)));
    const char *statement = lines_statement(e, &finding->kept_at);
    /* In `total = library.add(total, loss)`, the package joins the steps, but it is the user who keeps the result. */
    uint64_t seen = lines_that_adds(e, c->holder->key);
    if (seen ? trace_site(e->trace, seen)->package_file : !source_find_word(statement, variable))
        finding->kept_in = libraries_line(e, retention_group(c->r, c->graph)->link_site);
    struct store_parts parts = rewrite_find_store(statement, variable);
    bool is_number = contents_are_scalars(c) && parts.kind == STORE_AUGMENT;
    if (parts.kind == STORE_ASSIGN || parts.kind == STORE_AUGMENT)
        fixed = rewrite_call_on(e->arena, statement, parts.value, is_number ? "item" : "detach");
    if (!fixed) fixed = rewrite_without_recording(e->arena, statement);
    bool is_differentiated = retention_group(c->r, c->graph)->spine_differentiated;
    finding_advise(e, finding,
                   MESSAGE(is_differentiated ? REMEDY_RESTART_TOTAL : REMEDY_DETACH_TERM, .name = c->name,
                           .code = fixed, .flag = contents_are_scalars(c)));
    return finding;
}

/* Whether the tensor lies in a dict beside others that have history, as the parameters of a functional model do. */
static bool is_one_of_several_entries(const struct retention *r, uint32_t tensor)
{
    if (retention_group(r, tensor)->edge != EDGE_ENTRY) return false;
    for (uint32_t at = r->first_child[retention_parent(r, tensor)]; at; at = r->next_sibling[at])
        if (at != tensor && retention_child_by_edge(r, at, EDGE_GRAPH)) return true;
    return false;
}

static struct finding *carried(const struct evidence *e, const struct contents *c)
{
    const struct rec_group *graph = retention_group(c->r, c->graph);
    /* State is often a tuple, and the user's name is the tuple's. */
    uint32_t named = c->payload;
    while (retention_group(c->r, named)->edge == EDGE_INDEX || retention_group(c->r, named)->edge == EDGE_ITEM)
        named = retention_parent(c->r, named);
    enum message_kind remedy = named == c->payload ? REMEDY_DETACH_STATE : REMEDY_DETACH_PARTS;
    if (is_one_of_several_entries(c->r, named)) {
        named = retention_parent(c->r, named);
        remedy = REMEDY_DETACH_ENTRIES;
    }
    const char *name = paths_short(c->r, named);
    struct finding *finding = add_chain(e, c, MESSAGE(FINDING_CARRIED_STATE, .name = name));
    /* Where a step ends in the middle of the update, the link is only the first thing that is computed after that. */
    lines_blame(e, finding, c->r, c->holder->vertex, graph->head_site ? graph->head_site : graph->link_site);
    finding_advise(e, finding, MESSAGE(remedy, .name = name, .flag = graph->spine_differentiated != 0));
    return finding;
}

struct finding *cause_graph_chained(const struct evidence *e, const struct contents *c)
{
    const struct rec_group *graph = retention_group(c->r, c->graph);
    if (!c->holder->is_value || !c->graph || graph->links < 2 * graph->count) return NULL;
    /* Before its backward pass, any forward pass that spans several turns of a loop looks like this. */
    if (!trend_grows(c->holder->trend) && (evidence_was_used(e, c->r, c->graph) || graph->spine_differentiated))
        return NULL;
    bool goes_through_the_model = graph->spine_computing >= graph->links / 2;
    bool is_gradient = retention_group(c->r, retention_parent(c->r, c->graph))->edge == EDGE_GRAD;
    if (is_gradient) return add_chain(e, c, MESSAGE(FINDING_GRADIENT_HISTORY));
    return goes_through_the_model ? carried(e, c) : accumulated(e, c);
}
