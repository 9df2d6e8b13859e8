/* second_backward.c: PyTorch refused to go backward through a graph a second time. Its message recommends
 * retain_graph=True, which mostly turns the error into a leak. */
#include "diagnose/causes/causes.h"

/* Graphs are counted from the oldest name on, so the last to have spent nodes is the one that brought them here. */
static uint32_t carrier_of(const struct retention *r)
{
    uint32_t graph = 0;
    for (uint32_t v = 1; v < r->size; v++) {
        const struct rec_group *group = retention_group(r, v);
        bool is_named = retention_group(r, retention_root(r, v))->flags & GROUP_NAMED;
        if (group->spent_nodes && (!graph || is_named)) graph = v;
    }
    return graph;
}

static void suggest(const struct evidence *e, struct finding *finding, const struct retention *r, uint32_t graph,
                    const char *name, bool is_from_earlier_step)
{
    const struct rec_group *group = retention_group(r, graph);
    const struct rec_census *head = &r->census->head;
    bool is_renewed = group->newest > head->tick;
    if (is_from_earlier_step && !is_renewed) {
        finding->fix = say(e, "compute `%s` inside the loop, or detach it where it is made", name);
        finding->fix_reason = "it was made once, and every step differentiates it";
    } else if (is_from_earlier_step && !group->spine_computing && group->head_site == head->joined_site &&
               retention_group(r, retention_parent(r, graph))->own.shown_bytes <= 8 &&
               str_starts(trace_string(e->trace, group->head_op), "Add")) {
        finding->fix = say(e, "start `%s` anew after each backward pass, or call backward() on this step's term", name);
    } else if (is_from_earlier_step) {
        finding->fix = say(e, "detach `%s` before the next step uses it", name);
        finding->fix_reason = "with .detach(), on each part if it is a tuple";
    } else {
        finding->fix =
            say(e, "give the first loss `%s.detach()`, or add the two losses and call backward() once", name);
        finding->fix_reason =
            "only if both passes must go through it separately is retain_graph=True on the first one right";
    }
    if (is_from_earlier_step)
        finding_fact(e, finding, "note",
                     "do not add retain_graph=True: it hides the error, and the old graph then stays alive");
}

void cause_second_backward(const struct evidence *e)
{
    const struct retention *r = NULL;
    EACH_CENSUS (candidate, e)
        if (candidate->census->head.kind == CENSUS_FAILED_PASS) r = candidate;
    /* A program may provoke the error and catch it. */
    if (!r || e->out->ended != ENDED_EXCEPTION) return;
    vec_each (sample, &e->trace->samples)
        if (sample->tick > r->census->head.tick + 1) return;
    const struct rec_census *head = &r->census->head;
    uint32_t graph = carrier_of(r), holder = retention_parent(r, graph);
    while (retention_group(r, holder)->edge == EDGE_INDEX) holder = retention_parent(r, holder);
    const char *name = graph ? paths_short(r, holder) : "a tensor";
    /* Two calls that both run for the first time are in the same turn of the loop, whatever stepped between them. */
    bool is_from_earlier_step = head->first_pass_site == head->site || evidence_backward(e, head->site)->passes > 1;

    struct finding *finding =
        finding_add(e, SEVERITY_WASTE, is_from_earlier_step ? "graph-carried" : "second-backward");
    finding->ended_the_run = finding->is_structural = true;
    finding->title = say(e, "backward went through a graph a second time, because `%s` %s", name,
                         is_from_earlier_step ? "carried it over from an earlier step" : "is part of two losses");
    if (graph) {
        finding_trace_holders(e, finding, r, holder, graph);
        finding->holder_count = 1;
        finding->bytes = retention_bytes(r, graph);
        finding->allocated_at = evidence_location(e, retention_group(r, graph)->head_site);
    }
    finding->kept_at = evidence_location(e, head->joined_site ? head->joined_site : head->site);
    finding->remark =
        head->joined_site ? "this builds on a graph that has already been freed" : "this graph has already been freed";
    if (head->first_pass_site)
        finding_fact(e, finding, "first", "the backward call at %s freed that graph%s",
                     evidence_where(e, head->first_pass_site), is_from_earlier_step ? ", in the earlier step" : "");
    finding_fact(e, finding, "second", "the one at %s needed it again, and failed", evidence_where(e, head->site));
    suggest(e, finding, r, graph, name, is_from_earlier_step);
}
