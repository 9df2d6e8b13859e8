/* graph_chained.c: one tensor whose history reaches back through every step. It is `graph-accumulated` where the steps
 * are joined by sums and copies, and `graph-carried` where they are joined through the model. */
#include "diagnose/causes/causes.h"

#include "diagnose/lines.h"
#include "diagnose/rewrite.h"

const char *graph_summary(const struct evidence *e, const struct amounts *amounts)
{
    const char *nodes = say(e, "%s graph node%s", COUNT(amounts->nodes), plural(amounts->nodes));
    if (10 * amounts->tensor_bytes < amounts_bytes(amounts)) return nodes;
    return say(e, "%s and %s of tensors", nodes, BYTES(amounts->tensor_bytes));
}

static void explain_what_is_kept(const struct evidence *e, const struct contents *c, struct finding *finding)
{
    const struct rec_group *graph = retention_group(c->r, c->graph);
    finding_fact(e, finding, "holds", "%s: %s from %s steps", BYTES(finding->bytes), graph_summary(e, c->all),
                 COUNT(graph->links + 1));
    if (2 * c->all->retained_bytes > finding->bytes)
        finding_fact(e, finding, "why",
                     "the backward call at %s retains the graph, so each step's activations stay too",
                     evidence_where(e, graph->retained_site));
    else if (2 * c->all->unused_bytes > finding->bytes)
        finding_fact(e, finding, "why",
                     "no backward pass reaches these graphs, so their saved activations are never freed");
    else if (c->all->released_nodes)
        finding_fact(
            e, finding, "why",
            "backward() frees a graph's saved tensors but not its nodes, so a loss still has history afterwards. "
            "Each step adds as many nodes as the last, and no count of tensor bytes shows them");
}

static void fix_accumulation(const struct evidence *e, const struct contents *c, struct finding *finding)
{
    const char *statement = lines_statement(e, &finding->kept_at);
    struct store_parts parts = rewrite_find_store(statement, paths_last_name(c->r, c->payload));
    const struct rec_group *graph = retention_group(c->r, c->graph);
    if (graph->spine_differentiated) {
        finding->fix = say(e, "start `%s` anew after each backward pass", c->name);
        finding->fix_reason = "each pass now goes through all earlier steps again, so this changes the gradients";
        return;
    }
    bool is_number = contents_are_scalars(c) && parts.kind == STORE_AUGMENT;
    if (parts.kind == STORE_ASSIGN || parts.kind == STORE_AUGMENT)
        finding->fix = rewrite_call_on(&e->out->arena, statement, parts.value, is_number ? "item" : "detach");
    if (!finding->fix) finding->fix = rewrite_without_recording(&e->out->arena, statement);
    if (!finding->fix) finding->fix = say(e, "detach what goes into `%s`", c->name);
    finding->fix_reason = say(e, "no backward pass ever reaches `%s`", c->name);
}

static struct finding *accumulated(const struct evidence *e, const struct contents *c)
{
    struct finding *finding = contents_finding(e, c, "graph-accumulated", c->graph);
    finding->title = say(e, "`%s` keeps the autograd graph of every step%s", c->name,
                         finding->severity == SEVERITY_LEAK ? "" : " until it is reset");
    finding->kept_at = evidence_location(e, retention_group(c->r, c->graph)->link_site);
    finding->remark = say(e, "what goes in has history, so `%s` does too", paths_last_name(c->r, c->payload));
    explain_what_is_kept(e, c, finding);
    fix_accumulation(e, c, finding);
    return finding;
}

static struct finding *carried(const struct evidence *e, const struct contents *c)
{
    const struct rec_group *graph = retention_group(c->r, c->graph);
    /* State is often a tuple, and the user's name is the tuple's. */
    uint32_t named = c->payload;
    while (retention_group(c->r, named)->edge == EDGE_INDEX || retention_group(c->r, named)->edge == EDGE_ITEM)
        named = retention_parent(c->r, named);
    const char *name = paths_short(c->r, named);
    struct finding *finding = contents_finding(e, c, "graph-carried", c->graph);
    finding->title = say(e, "`%s` carries its history from each step into the next", name);
    lines_blame(e, finding, c->r, c->holder->vertex, graph->link_site);
    finding->remark = "the new state is computed from the old one, history and all";
    explain_what_is_kept(e, c, finding);
    finding->fix = !rewrite_is_target(name) ? say(e, "detach the tensors of `%s`", name)
                   : named == c->payload    ? say(e, "%s = %s.detach()", name, name)
                                            : say(e, "%s = tuple(part.detach() for part in %s)", name, name);
    finding->fix_reason = graph->spine_differentiated
                              ? "at each step, and drop retain_graph=True. Gradients then stop at the step's start"
                              : "at each step; no backward pass goes through the old steps";
    return finding;
}

static struct finding *through_gradients(const struct evidence *e, const struct contents *c)
{
    struct finding *finding = contents_finding(e, c, "graph-retained", c->graph);
    finding->title = "create_graph=True gives .grad a history, and each step's gradient is added to it";
    finding->kept_at = evidence_location(e, retention_group(c->r, c->graph)->link_site);
    finding->remark = "the gradients keep this pass's graph";
    finding_fact(e, finding, "holds", "%s: %s", BYTES(finding->bytes), graph_summary(e, c->all));
    finding->fix = "set each .grad to None after use, or get the gradients from torch.autograd.grad";
    finding->fix_reason = "zeroing a gradient in place keeps its history";
    return finding;
}

struct finding *cause_graph_chained(const struct evidence *e, const struct contents *c)
{
    const struct rec_group *graph = retention_group(c->r, c->graph);
    if (!c->holder->is_value || !c->graph || graph->links < 2 * graph->count) return NULL;
    /* Before its backward pass, any forward pass that spans several turns of a loop looks like this. */
    if (c->holder->shape != SHAPE_GROWING && (evidence_was_used(e, c->r, c->graph) || graph->spine_differentiated))
        return NULL;
    bool goes_through_the_model = graph->spine_computing >= graph->links / 2;
    bool is_gradient = retention_group(c->r, retention_parent(c->r, c->graph))->edge == EDGE_GRAD;
    struct finding *finding = is_gradient              ? through_gradients(e, c)
                              : goes_through_the_model ? carried(e, c)
                                                       : accumulated(e, c);
    finding->is_structural = true;
    return finding;
}
