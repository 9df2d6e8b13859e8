/* graph_stored.c: tensors with history in a container or an attribute. It is `graph-unused` where no backward pass
 * ever freed their activations. */
#include "diagnose/causes/causes.h"

#include "diagnose/lines.h"
#include "diagnose/rewrite.h"

static void word_attribute(const struct evidence *e, const struct contents *c, struct finding *finding)
{
    const char *attribute = retention_label(c->r, c->payload);
    uint32_t owner = retention_parent(c->r, c->payload);
    uint64_t count = max_u64(1, retention_group(c->r, c->payload)->count);
    finding->title = say(e, "each %s in `%s` keeps its last forward pass's activation in `%s`",
                         retention_type(c->r, owner), c->name, attribute);
    finding->remark = "an attribute outlives the call, and lives as long as the model";
    finding_fact(e, finding, "why", "each model keeps %s there, beside %s of parameters",
                 BYTES(retention_bytes(c->r, c->payload) / count), BYTES(c->r->subtree[owner].parameter_bytes / count));
    uint64_t keeper = lines_that_adds(e, c->holder->key);
    if (keeper) finding_fact(e, finding, "kept", "the models are added at %s", evidence_where(e, keeper));
    finding->fix = rewrite_as_local(&e->out->arena, lines_statement(e, &finding->kept_at), attribute);
    finding->fix_reason =
        say(e, "a local dies with the call. If other code reads `%s`, delete it once the model is trained", attribute);
    if (!finding->fix) finding->fix = say(e, "make `%s` a local variable", attribute);
}

struct finding *cause_graph_stored(const struct evidence *e, const struct contents *c)
{
    const struct rec_group *payload = retention_group(c->r, c->payload), *graph = retention_group(c->r, c->graph);
    if (!c->graph || (c->payload && 2 * payload->own.with_history < payload->count)) return NULL;
    bool is_used = evidence_was_used(e, c->r, c->graph);
    if (c->holder->shape != SHAPE_GROWING && (is_used || c->holder->is_value)) return NULL;
    bool is_unused = !is_used && c->all->unused_bytes > c->all->retained_bytes &&
                     4 * c->all->released_nodes < c->all->nodes && 8 * c->all->unused_bytes > c->holder->bytes;

    struct finding *finding = contents_finding(e, c, is_unused ? "graph-unused" : "graph-stored", c->graph);
    finding->is_structural = !is_used;
    finding_fact(e, finding, "holds", "%s: %s, behind %s stored tensors", BYTES(finding->bytes),
                 graph_summary(e, c->all), COUNT(payload->count));
    if (contents_blame(e, c, finding)) {
        word_attribute(e, c, finding);
        return finding;
    }
    finding->title = is_unused ? say(e, "`%s` keeps graphs that no backward pass ever uses", c->name)
                               : say(e, "`%s` keeps tensors with their autograd graphs", c->name);
    finding->remark = "this stores a tensor that has history";
    finding->fix = contents_fix_with(e, c, finding, contents_are_scalars(c) ? "item" : "detach");
    if (is_unused) {
        finding_fact(e, finding, "why",
                     "gradients were being recorded at %s, and only backward() frees the saved activations",
                     evidence_where(e, graph->head_site));
        finding->fix_reason =
            "better still, run that forward pass under torch.no_grad(); model.eval() does not do that";
    } else if (2 * c->all->retained_bytes > finding->bytes) {
        finding_fact(e, finding, "why", "the backward call at %s retains the graph, so each keeps its activations too",
                     evidence_where(e, graph->retained_site));
    } else {
        finding_fact(e, finding, "why",
                     "backward() frees a graph's saved tensors, but its nodes live as long as the tensor");
    }
    return finding;
}
