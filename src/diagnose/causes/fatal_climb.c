/* fatal_climb.c: a holder that fills the memory within a few steps, or within one evaluation, so that no row of
 * censuses shows it growing. The last census dates what it holds, and the tensors' floor gives the rate. */
#include "diagnose/causes/rule.h"

#include "diagnose/growth.h"
#include "diagnose/moment.h"

/* Of a subtree. Ticks are as in a group: plus 1, and 0 for none. */
struct extent {
    uint64_t oldest, newest;
};

struct climb {
    uint64_t gains;
    double onset, risen;
};

static const struct extent *date_subtrees(const struct evidence *e, const struct retention *r)
{
    struct extent *extents = arena_alloc(e->arena, r->size, sizeof *extents);
    for (uint32_t v = r->size; v-- > 1;) {
        const struct rec_group *group = retention_group(r, v);
        struct extent *own = &extents[v], *parent = &extents[retention_parent(r, v)];
        if (group->oldest && (!own->oldest || group->oldest < own->oldest)) own->oldest = group->oldest;
        own->newest = max_u64(own->newest, group->newest);
        if (own->oldest && (!parent->oldest || own->oldest < parent->oldest)) parent->oldest = own->oldest;
        parent->newest = max_u64(parent->newest, own->newest);
    }
    return extents;
}

static uint64_t data_bytes(const struct retention *r, uint32_t vertex)
{
    const struct amounts *all = &r->subtree[vertex];
    return excess(all->tensor_bytes, all->parameter_bytes + all->gradient_bytes + all->state_bytes);
}

/* One collection, one tensor that was joined from many, or one with a chain of history. What a model's forward has in
 * hand goes with the call. */
static bool can_gather(const struct evidence *e, const struct retention *r, uint32_t vertex)
{
    const struct rec_group *group = retention_group(r, vertex), *root = retention_group(r, retention_root(r, vertex));
    if (group->count != 1 || !REACHES(data_bytes(r, vertex), NOTABLE_SHARE, r->census->head.tensor_bytes)) return false;
    if (root->edge >= EDGE_NATIVE ||
        (root->edge == EDGE_LOCAL && str_ends(trace_string(e->trace, root->scope), "forward")))
        return false;
    uint64_t links = retention_group(r, retention_child_by_edge(r, vertex, EDGE_GRAPH))->links;
    return (group->flags & GROUP_CONTAINER && group->length >= LEAST_GAINS) || contents_are_joined(e, group) ||
           links >= 2;
}

/* The largest, or the one inside it that has most of that. */
static uint32_t better(const struct retention *r, uint32_t best, uint32_t other)
{
    double share = best && retention_is_within(r, other, best) ? MOST : 1;
    return !best || REACHES(data_bytes(r, other), share, data_bytes(r, best)) ? other : best;
}

/* The floor's last gains in a row. A training's first step makes the optimizer's state. */
static struct climb last_climb(const struct evidence *e)
{
    struct series floor = series_from(e->totals[TOTAL_TENSORS], clock_is_loop(e->clock) ? 1 : 2);
    struct climb climb = {0};
    for (size_t i = floor.count; i-- > 1 && floor.at[i].value >= floor.at[i - 1].value + NOTABLE_BYTES;)
        climb = (struct climb){climb.gains + 1, floor.at[i - 1].step, series_last(floor).value - floor.at[i - 1].value};
    return climb;
}

static uint64_t steps_within(const struct evidence *e, struct extent extent)
{
    uint64_t count = 0;
    vec_each (sample, &e->trace->samples)
        count += sample->clock == e->clock && sample->tick >= extent.oldest && sample->tick < extent.newest;
    return count;
}

static bool is_told(const struct evidence *e, uint64_t bytes)
{
    vec_each (finding, &e->out->findings)
        if (finding->severity != SEVERITY_NOTE && 2 * finding->bytes >= bytes) return true;
    return false;
}

static void report_climb(const struct evidence *e, const struct retention *r, const struct extent *extents)
{
    struct climb climb = last_climb(e);
    uint32_t best = 0;
    for (uint32_t v = 1; v < r->size && climb.gains; v++) {
        bool is_recent = extents[v].newest >= r->census->head.tick;
        if (!is_recent || !can_gather(e, r, v) || 2 * (double)data_bytes(r, v) < climb.risen) continue;
        if (contents_are_joined(e, retention_group(r, v)) ? climb.gains >= 2 : steps_within(e, extents[v]) >= 2)
            best = better(r, best, v);
    }
    if (!best || is_told(e, data_bytes(r, best))) return;
    struct holder holder = holders_at(r, best);
    holder.rate = series_slope(e->arena, series_from(e->totals[TOTAL_TENSORS], climb.onset)).median;
    /* A holder that is large for another reason does not become a leak by a small rise beside it. */
    if (!REACHES(holder.rate * (double)(e->steps + 1), LARGE_SHARE, data_bytes(r, best))) return;
    holder.trend = (struct trend){SHAPE_GROWING, .gains = climb.gains, .onset = climb.onset, .rate = holder.rate};
    struct contents contents = contents_of(&holder);
    e->out->growth.bytes_per_step = growth_classify(e, &contents)->bytes_per_step;
}

static void report_gathering(const struct evidence *e, const struct retention *r, const struct extent *extents)
{
    uint64_t trained_at = 0;
    vec_each (sample, &e->trace->samples)
        if (!clock_is_loop(sample->clock)) trained_at = max_u64(trained_at, sample->tick);
    uint32_t best = 0;
    for (uint32_t v = 1; v < r->size; v++)
        if (extents[v].oldest > trained_at && !r->subtree[v].with_history && can_gather(e, r, v))
            best = better(r, best, v);
    if (!best || is_told(e, data_bytes(r, best))) return;
    struct holder holder = holders_at(r, best);
    struct contents contents = contents_of(&holder);
    contents_blame(e, &contents, contents_finding(e, &contents, MESSAGE(FINDING_TENSORS), contents.payload));
}

/* The last two names are those under which the Trainer joins them. */
static bool mentions_logits(const struct finding *finding)
{
    const char *const texts[] = {finding->what.name, finding->holders[0], finding->kept_at.statement,
                                 finding->allocated_at.statement};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (texts[i] &&
            (strcasestr(texts[i], "logit") || strstr(texts[i], "all_preds") || strstr(texts[i], "nested_concat")))
            return true;
    return false;
}

void cause_fatal_climb(const struct evidence *e)
{
    if (!diagnosis_died(e->out)) return;
    const struct retention *r = NULL;
    EACH_CENSUS (candidate, e)
        if (candidate->census->head.kind != CENSUS_RELEASE) r = candidate;
    if (!r) return;
    const struct rec_anatomy *peak = anatomy_of_peak(e);
    bool evaluates = peak && peak->kind == ANATOMY_OUT_OF_MEMORY && moment_activity(e, peak) == ACTIVITY_EVALUATION;
    if (!diagnosis_first(e->out, SEVERITY_LEAK)) {
        const struct extent *extents = date_subtrees(e, r);
        if (!evaluates || clock_is_loop(e->clock)) report_climb(e, r, extents);
        if (evaluates) report_gathering(e, r, extents);
    }
    vec_each (finding, &e->out->findings) {
        bool is_stored = finding->what.kind == FINDING_TENSORS || finding->what.kind == FINDING_LARGER_VALUE;
        bool is_of_evaluation = clock_is_loop(e->clock) || finding->severity == SEVERITY_WASTE;
        if (!evaluates || !is_stored || !is_of_evaluation || !REACHES(finding->bytes, NOTABLE_SHARE, peak->bytes))
            continue;
        finding->what.kind = FINDING_GATHERED;
        finding->what.flag = mentions_logits(finding);
    }
}
