/* graph_stored.c: tensors with history in a container or an attribute. It is `graph-unused` where no backward pass
 * ever freed their activations. */
#include "diagnose/causes/rule.h"

static void explain_attribute(const struct evidence *e, const struct contents *c, struct finding *finding)
{
    uint64_t count = max_u64(1, retention_group(c->r, c->payload)->count), keeper = lines_that_adds(e, c->holder->key);
    uint64_t parameters = c->r->subtree[retention_parent(c->r, c->payload)].parameter_bytes;
    finding_detail(e, finding,
                   MESSAGE(DETAIL_EACH_MODEL, .each = retention_bytes(c->r, c->payload) / count,
                           .parameters = parameters / count));
    if (keeper) finding_detail(e, finding, MESSAGE(DETAIL_MODELS_ADDED, .at = evidence_where(e, keeper)));
    finding->what.code = rewrite_as_local(&e->out->arena, lines_statement(e, &finding->kept_at), finding->what.part);
}

struct finding *cause_graph_stored(const struct evidence *e, const struct contents *c)
{
    const struct rec_group *payload = retention_group(c->r, c->payload), *graph = retention_group(c->r, c->graph);
    if (!c->graph || (c->payload && 2 * payload->own.with_history < payload->count)) return NULL;
    bool is_used = evidence_was_used(e, c->r, c->graph);
    if (!trend_grows(c->holder->trend) && (is_used || c->holder->is_value)) return NULL;
    bool is_unused = !is_used && c->all->unused_bytes > c->all->retained_bytes &&
                     !REACHES(c->all->released_nodes, LARGE_SHARE, c->all->nodes) &&
                     EXCEEDS(c->all->unused_bytes, FAIR_SHARE, c->holder->bytes);

    struct message what = {contents_are_attributes(e, c) ? FINDING_STORED_ACTIVATION
                           : is_unused                   ? FINDING_STORED_UNUSED_GRAPHS
                                                         : FINDING_STORED_GRAPHS,
                           .part = retention_label(c->r, c->payload),
                           .type = retention_type(c->r, retention_parent(c->r, c->payload)), .count = payload->count,
                           .inner = contents_graphs(e, c)};
    struct finding *finding = contents_finding(e, c, what, c->graph);
    if (is_unused) finding->cause = CAUSE_GRAPH_UNUSED;
    finding->is_structural = !is_used;
    contents_blame(e, c, finding);
    if (what.kind == FINDING_STORED_ACTIVATION) {
        explain_attribute(e, c, finding);
        return finding;
    }
    contents_advise_call(e, c, finding, is_unused ? REMEDY_CUT_UNUSED_HISTORY : REMEDY_CUT_HISTORY,
                         contents_are_scalars(c) ? "item" : "detach");
    if (is_unused)
        finding_detail(e, finding, MESSAGE(DETAIL_RECORDED, .at = evidence_where(e, graph->head_site)));
    else if (2 * c->all->retained_bytes > finding->bytes)
        finding_detail(e, finding, MESSAGE(DETAIL_EACH_RETAINED, .at = evidence_where(e, graph->retained_site)));
    else
        finding_detail(e, finding, MESSAGE(DETAIL_NODES_STAY));
    return finding;
}
