/* graph_retained.c: retain_graph or create_graph keeps activations that no later pass uses, and they are still there
 * at the next step's peak. */
#include "diagnose/causes/rule.h"

#include "diagnose/anatomy.h"

/* The most that any later step's peak owed to the step before it. */
static uint64_t carried_into_a_peak(const struct evidence *e, uint64_t *peak, uint64_t *first_peak)
{
    uint64_t most = 0;
    vec_each (sample, &e->trace->samples) {
        if (sample->clock != e->clock) continue;
        if (sample->step == 1) *first_peak = sample->tensor_peak;
        if (sample->step == 2) *peak = sample->tensor_peak;
        /* The step before the second also made the model and the data. */
        if (sample->step > 2) most = max_u64(most, sample->carried_at_peak);
    }
    vec_each (anatomy, &e->trace->anatomies) {
        most = max_u64(most, anatomy_bytes(e, anatomy, CATEGORY_REMAINS));
        if (anatomy->step == 2 && anatomy->clock == e->clock)
            *peak = max_u64(*peak, anatomy->bytes + anatomy->requested);
    }
    return most;
}

static uint32_t heaviest_retained(const struct retention *r)
{
    uint32_t best = 0;
    for (uint32_t v = 1; v < r->size; v++)
        if (retention_group(r, v)->own.retained_bytes > retention_group(r, best)->own.retained_bytes) best = v;
    return best;
}

static bool is_already_blamed(const struct evidence *e, const struct retention *r, uint32_t graph)
{
    const struct rec_group *group = retention_group(r, graph);
    bool spans_steps = group->links || group->count > 2;
    vec_each (finding, &e->out->findings)
        if (spans_steps && finding->severity != SEVERITY_NOTE && cause_is_graph(finding->cause)) return true;
    return false;
}

static const struct message *name_keepers(const struct evidence *e, const struct retention *r, struct keepers keepers)
{
    const struct message *list = NULL;
    for (uint32_t i = keepers.count; i-- > 0;)
        list = message_new(e->arena, MESSAGE(LIST_OF_NAMES, .name = paths_short(r, keepers.at[i]),
                                             .flag = i + 2 < keepers.count, .inner = list));
    return list;
}

void cause_graph_retained(const struct evidence *e)
{
    const struct retention *r = NULL;
    EACH_CENSUS (candidate, e)
        if (evidence_is_step(e, candidate) && heaviest_retained(candidate)) r = candidate;
    if (!r) return;
    uint32_t graph = heaviest_retained(r);
    const struct rec_group *group = retention_group(r, graph);
    const struct rec_backward *call = evidence_backward(e, group->retained_site);
    uint64_t peak = 0, first_peak = 0, carried = carried_into_a_peak(e, &peak, &first_peak);
    uint64_t retained = r->subtree[0].retained_bytes;
    /* A call in a loop over several losses is needed for all but the last. */
    bool is_needed = call->reused >= call->passes / 2 + 1 && call->passes <= e->steps + 1;
    bool is_reused_later = evidence_was_used(e, r, graph) || (call->reused && group->spine);
    if (retained < NOTABLE_BYTES || !REACHES(retained, NOTABLE_SHARE, e->own_peak) || 2 * carried < retained ||
        is_needed || is_reused_later || is_already_blamed(e, r, graph))
        return;

    const char *keyword = call->creating ? "create_graph" : "retain_graph";
    struct location call_at = evidence_location(e, group->retained_site);
    struct keepers keepers = retention_keepers(r, retention_parent(r, graph), graph);
    struct message what = {FINDING_RETAINED_GRAPH,
                           .part = keyword,
                           .device = evidence_device(e, group->device),
                           .bytes = max_u64(keepers.freed_bytes, retained),
                           .count = keepers.count > 1,
                           .flag = call->reused != 0,
                           .inner = name_keepers(e, r, keepers)};
    if (!call->reused) what.code = rewrite_without_keyword(e->arena, lines_statement(e, &call_at), keyword);
    struct finding *finding = finding_add(e, what);
    finding_trace_holders(e, finding, r, retention_parent(r, graph), graph);
    finding->is_structural = true;
    finding->kept_at = call_at;
    finding->kept_in = libraries_line_with(e, group->retained_site, keyword);
    finding->allocated_at = evidence_location(e, group->made_site);
    if (peak > first_peak && first_peak)
        finding_detail(e, finding,
                       MESSAGE(DETAIL_SECOND_PEAK, .size = first_peak, .whole = peak,
                               .state = r->subtree[0].state_bytes, .flag = e->steps < 2));
    if (!diagnosis_died(e->out)) finding_detail(e, finding, MESSAGE(DETAIL_EMPTY_CACHE));
}
