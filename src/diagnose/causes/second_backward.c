/* second_backward.c: PyTorch refused to go backward through a graph a second time. Its message recommends
 * retain_graph=True, which mostly turns the error into a leak. */
#include "diagnose/causes/rule.h"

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

/* No message where the usual fix applies. */
static enum message_kind remedy_for_old_step(const struct evidence *e, const struct retention *r, uint32_t graph)
{
    const struct rec_group *group = retention_group(r, graph);
    const struct rec_census *head = &r->census->head;
    if (group->newest <= head->tick) return REMEDY_COMPUTE_IN_LOOP;
    bool is_sum = !group->spine_computing && group->head_site == head->joined_site &&
                  retention_group(r, retention_parent(r, graph))->own.shown_bytes <= sizeof(double) &&
                  str_starts(trace_string(e->trace, group->head_op), "Add");
    return is_sum ? REMEDY_RESTART_SUM : MESSAGE_NONE;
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

    enum message_kind kind = is_from_earlier_step ? FINDING_BACKWARD_THROUGH_OLD_STEP : FINDING_TWO_LOSSES;
    struct finding *finding = finding_add(e, MESSAGE(kind, .name = name, .flag = head->joined_site != 0));
    finding->ended_the_run = finding->is_structural = true;
    if (graph) {
        finding_add_path(e, finding, r, graph);
        finding->bytes = retention_bytes(r, graph);
        finding->allocated_at = evidence_location(e, retention_group(r, graph)->head_site);
    }
    finding->kept_at = evidence_location(e, head->joined_site ? head->joined_site : head->site);
    if (head->first_pass_site)
        finding_detail(
            e, finding,
            MESSAGE(DETAIL_FIRST_PASS, .at = evidence_where(e, head->first_pass_site), .flag = is_from_earlier_step));
    finding_detail(e, finding, MESSAGE(DETAIL_SECOND_PASS, .at = evidence_where(e, head->site)));
    if (!is_from_earlier_step) return;
    finding_detail(e, finding, MESSAGE(DETAIL_DO_NOT_RETAIN));
    finding_advise(e, finding, MESSAGE(remedy_for_old_step(e, r, graph), .name = name));
}
