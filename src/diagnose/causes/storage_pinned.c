/* storage_pinned.c: small tensors or arrays that keep much larger storages alive. */
#include "diagnose/causes/rule.h"

static bool reduces_in_place(const char *op)
{
    return span_is_among((struct span){op, op + strlen(op)},
                         " binary_cross_entropy mse_loss smooth_l1_loss huber_loss soft_margin_loss ");
}

/* `shown` and `kept` are the sizes for the title. */
static struct finding *report(const struct evidence *e, const struct contents *c, enum message_kind kind,
                              uint64_t shown, uint64_t kept)
{
    const struct rec_group *payload = retention_group(c->r, c->payload);
    bool is_array = payload->flags & GROUP_ARRAY, is_number = contents_are_scalars(c);
    struct message what = {
        kind,          .type = is_array ? "array" : "tensor",      .size = payload->own.shown_bytes, .whole = kept,
        .each = shown, .count = c->r->subtree[c->payload].storages};
    struct finding *finding = contents_finding(e, c, what, c->payload);
    finding->is_structural = true;
    contents_blame(e, c, finding);
    const char *op = trace_string(e->trace, c->made_op);
    if (c->made_op)
        finding_detail(
            e, finding,
            MESSAGE(is_number && reduces_in_place(op) ? DETAIL_REDUCED_IN_PLACE : DETAIL_VIEW_OF_RESULT, .name = op));
    finding_detail(e, finding, MESSAGE(DETAIL_WHAT_SHARES));
    contents_advise_call(e, c, finding, is_number ? REMEDY_COPY_NUMBER : REMEDY_COPY,
                         is_number  ? "item"
                         : is_array ? "copy"
                                    : "clone");
    return finding;
}

struct finding *cause_storage_pinned(const struct evidence *e, const struct contents *c)
{
    /* A device's allocator would round a copy up too. What a graph has saved is not kept by any view. */
    uint64_t rounding = c->device ? SHELL_BYTES * c->all->storages : 0;
    uint64_t saved = c->all->unused_bytes + c->all->retained_bytes;
    uint64_t stored = excess(c->all->tensor_bytes + c->all->array_bytes, rounding + saved);
    const struct rec_group *payload = retention_group(c->r, c->payload);
    const struct amounts *below = &c->r->subtree[c->payload];
    if (!c->payload || below->storages < LEAST_GAINS || EXCEEDS(c->all->shown_bytes, MAIN_SHARE, stored) ||
        2 * stored < amounts_bytes(c->all))
        return NULL;
    /* Sound programs keep a few rows of their results for a while. */
    if (!contents_grow(c) && stored < LEAST_WASTE_BYTES && !REACHES(stored, MAIN_SHARE, e->own_peak)) return NULL;
    return report(e, c, FINDING_VIEWS, payload->own.shown_bytes / max_u64(1, payload->count),
                  (below->tensor_bytes + below->array_bytes) / below->storages);
}

/* What all the tensors on the group's storages show of them. */
static uint64_t shown_of(const struct retention *r, uint32_t vertex)
{
    uint64_t shown = retention_group(r, vertex)->own.shown_bytes;
    if (retention_group(r, vertex)->edge == EDGE_BASE)
        shown = retention_group(r, retention_parent(r, vertex))->own.shown_bytes;
    for (uint64_t i = 0; i < r->census->head.links; i++) {
        const struct rec_link *link = &r->census->links[i];
        if (link->to + 1 != vertex) continue;
        const struct rec_group *other = &r->census->groups[link->from];
        shown += other->own.shown_bytes +
                 (other->edge == EDGE_BASE ? retention_group(r, (uint32_t)other->parent)->own.shown_bytes : 0);
    }
    return shown;
}

void cause_storage_pinned_for_good(const struct evidence *e)
{
    const struct retention *r = NULL;
    EACH_CENSUS (candidate, e)
        if (evidence_is_step(e, candidate) && !(candidate->census->head.flags & CENSUS_PARTIAL)) r = candidate;
    vec_each (finding, &e->out->findings)
        if (finding->cause == CAUSE_STORAGE_PINNED) return;
    for (uint32_t v = 1; r && v < r->size; v++) {
        const struct rec_group *group = retention_group(r, v);
        uint64_t stored = group->own.tensor_bytes + group->own.array_bytes;
        bool is_old = group->newest + STEPS_FOR_A_VERDICT / 2 < r->census->head.tick && group->newest;
        if (!(group->flags & GROUP_TENSOR) || stored < BULK_BYTES || !REACHES(stored, LARGE_SHARE, e->own_peak) ||
            !is_old || EXCEEDS(shown_of(r, v), FAIR_SHARE, stored) ||
            !(retention_group(r, retention_root(r, v))->flags & GROUP_NAMED))
            continue;
        uint32_t view = group->edge == EDGE_BASE ? retention_parent(r, v) : v, named = view;
        while (retention_group(r, named)->edge == EDGE_ITEM) named = retention_parent(r, named);
        struct holder holder = {.key = retention_group(r, named)->key,
                                .r = r,
                                .vertex = named,
                                .trend.shape = SHAPE_LEVELLED,
                                .bytes = stored};
        struct contents c = contents_of(&holder);
        report(e, &c, FINDING_ONE_VIEW, shown_of(r, v), stored);
        return;
    }
}
