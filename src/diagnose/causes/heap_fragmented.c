/* heap_fragmented.c: the resident size grows because malloc cannot reuse what was freed. */
#include "diagnose/causes/rule.h"

/* The growing holder that takes the most blocks from malloc. Python's own small objects live elsewhere. */
static const struct holder *find_survivors(const struct holders *holders)
{
    const struct holder *best = NULL;
    uint64_t most = MANY_ITEMS - 1;
    vec_each (holder, holders) {
        const struct amounts *all = &holder->r->subtree[holder->vertex];
        if (!trend_grows(holder->trend) || holder->bound || all->storages + all->nodes <= most) continue;
        most = all->storages + all->nodes;
        best = holder;
    }
    return best;
}

/* Blocks that are kept for a while and then freed leave holes too, but the heap has room for them after some turns. */
static bool is_settling(const struct holders *holders)
{
    vec_each (holder, holders)
        if (holder->trend.shape == SHAPE_CYCLIC && holder->r->subtree[holder->vertex].storages >= MANY_ITEMS &&
            holder->trend.releases < TURNS_TO_SETTLE)
            return true;
    return false;
}

void cause_heap_fragmented(const struct evidence *e, struct rises *rises)
{
    const struct holders *holders = &rises->holders;
    double in_use = diagnosis_found_rate(e->out);
    vec_each (holder, holders)
        if (trend_goes_on(holder->trend) && (holder->bound || !trend_grows(holder->trend))) in_use += holder->rate;
    struct trend resident = evidence_trend(e, TOTAL_RESIDENT, in_use), unused = evidence_trend(e, TOTAL_MALLOC_FREE, 0);
    const struct holder *survivors = find_survivors(holders);
    if (fmin(resident.risen, unused.risen) < (survivors ? LEAST_HOLES_BYTES : HUGE_BYTES)) return;
    if ((!survivors && is_settling(holders)) || !trend_grows(resident) || !trend_grows(unused) ||
        fmin(resident.rate, unused.rate) < fmax(LEAST_LOOSE_RATE, in_use)) {
        if (in_use <= LEAST_LOOSE_RATE) finding_add(e, MESSAGE(FINDING_MALLOC_RESERVE, .bytes = to_u64(unused.risen)));
        return;
    }

    /* Where the survivors are a leak in their own right, curing that cures both. */
    const struct amounts *kept = survivors ? &survivors->r->subtree[survivors->vertex] : NULL;
    bool are_tiny = !kept || kept->tensor_bytes + kept->array_bytes <= SHELL_BYTES * kept->storages;
    struct finding *fault = diagnosis_first(e->out, SEVERITY_LEAK);
    bool is_data = fault && (fault->cause == CAUSE_TENSORS_STORED || fault->cause == CAUSE_OBJECTS_STORED);
    if (fault && (!is_data || !are_tiny || EXCEEDS(in_use, SMALL_SHARE, resident.rate))) {
        if (str_is(fault->device, "cpu"))
            finding_detail(e, fault, MESSAGE(DETAIL_ALSO_FRAGMENTS, .rate = resident.rate + in_use));
        return;
    }
    struct contents c = survivors ? contents_of(survivors) : (struct contents){0};
    struct message what = {survivors ? FINDING_BLOCKS_BETWEEN_HOLES : FINDING_HOLES, c.name, .each = to_u64(in_use),
                           .rate = resident.rate + in_use};
    struct finding *finding = finding_add_rise(e, what, resident);
    if (!survivors) return;
    finding_trace_holders(e, finding, c.r, survivors->vertex, c.payload ? c.payload : survivors->vertex);
    lines_blame(e, finding, c.r, survivors->vertex, c.made_site);
    finding->allocated_at = evidence_location(e, c.made_site);
}
