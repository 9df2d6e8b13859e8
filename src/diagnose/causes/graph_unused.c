/* graph_unused.c: a graph that makes the peak and that no backward pass ever uses, as in an evaluation without
 * no_grad. One that is kept without bound has a holder, and is found through that. */
#include "diagnose/causes/rule.h"

#include "diagnose/waiting.h"

/* Whether its forward pass ran out of memory, as a search for the largest batch means some to. */
static bool was_abandoned(const struct evidence *e, const struct retention *r)
{
    const struct rec_census *head = &r->census->head;
    for (const struct retention *later = r; later < e->retentions + e->census_count; later++) {
        const struct rec_census *next = &later->census->head;
        if (next->kind == CENSUS_OUT_OF_MEMORY && next->tick == head->tick) return head->kind != CENSUS_STEP;
    }
    return false;
}

/* Whether the program went on long enough for a backward pass to have come. */
static bool had_its_chance(const struct evidence *e, const struct retention *r)
{
    /* A pretrained model comes in eval mode, and many are trained in it. */
    if (diagnosis_died(e->out) && !e->trace->backwards.count && settings_mode_is(&e->out->settings, "training") &&
        settings_fact(&e->out->settings, "trainable"))
        return false;
    /* Any other model in eval mode is not being trained. */
    vec_each (anatomy, &e->trace->anatomies)
        if (anatomy->census == r->census->number && 2 * anatomy->evaluation_bytes > r->subtree[0].unused_bytes)
            return true;
    if (was_abandoned(e, r)) return false;
    if (e->out->ended == ENDED_EXIT) return true;
    vec_each (sample, &e->trace->samples)
        if (sample->clock < CLOCK_FIRST_LOOP && sample->tick > r->census->head.tick + 1) return true;
    return !e->trace->backwards.count && e->steps > r->census->head.step + STEPS_FOR_A_VERDICT;
}

void cause_graph_unused(const struct evidence *e)
{
    vec_each (finding, &e->out->findings)
        if (finding->severity != SEVERITY_NOTE && cause_is_graph(finding->cause)) return;
    const struct retention *r = NULL;
    uint32_t graph = 0;
    uint64_t most = max_u64(LEAST_WASTE_BYTES, to_u64(MAIN_SHARE * (double)e->own_peak));
    EACH_CENSUS (candidate, e) {
        uint64_t kind = candidate->census->head.kind;
        for (uint32_t v = 1;
             v < candidate->size && (kind == CENSUS_STEP || kind == CENSUS_PEAK || kind == CENSUS_OUT_OF_MEMORY); v++) {
            uint64_t unused = retention_group(candidate, v)->own.unused_bytes;
            /* Without the nodes' birth on record, a later backward pass could not have been noticed. */
            if (unused < most || !retention_group(candidate, v)->head_site || evidence_was_used(e, candidate, v) ||
                !(had_its_chance(e, candidate) || waiting_is_in_vain(e, candidate, v)))
                continue;
            most = unused;
            r = candidate;
            graph = v;
        }
    }
    if (!r) return;
    vec_each (finding, &e->out->findings)
        if (finding->severity == SEVERITY_LEAK && finding->bytes >= most) return;

    const struct rec_group *group = retention_group(r, graph);
    uint32_t holder = retention_parent(r, graph);
    for (uint32_t at = holder; at; at = retention_parent(r, at))
        if (retention_group(r, at)->edge == EDGE_ITEM) holder = retention_parent(r, at);
    struct finding *finding = finding_add(e, MESSAGE(FINDING_UNUSED_GRAPH, .name = paths_short(r, holder),
                                                     .device = evidence_device(e, group->device),
                                                     .bytes = retention_bytes(r, graph), .whole = e->tensor_peak));
    finding_trace_holders(e, finding, r, holder, graph);
    finding->is_structural = true;
    finding->saving = finding->bytes;
    finding->kept_at = evidence_location(e, group->head_site);
    /* An item that is added to in place gets its history there, and not where it was put in. */
    bool is_in_place =
        finding->kept_at.file && source_split_store(source_body(finding->kept_at.statement)).kind == STORE_AUGMENT;
    if (holder != retention_parent(r, graph) && !is_in_place) lines_blame(e, finding, r, holder, group->head_site);
    finding->allocated_at = evidence_location(e, group->made_site);
}
