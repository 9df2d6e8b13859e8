/* storage_pinned.c: small tensors or arrays that keep much larger storages alive. */
#include "diagnose/causes/causes.h"

static bool reduces_in_place(const char *op)
{
    static const char *const losses[] = {"binary_cross_entropy", "mse_loss", "smooth_l1_loss", "huber_loss",
                                         "soft_margin_loss"};
    for (size_t i = 0; op && i < COUNT_OF(losses); i++)
        if (str_is(op, losses[i])) return true;
    return false;
}

static void explain_origin(const struct evidence *e, const struct contents *c, struct finding *finding)
{
    const char *op = c->made_op ? trace_string(e->trace, c->made_op) : NULL;
    if (reduces_in_place(op) && contents_are_scalars(c))
        finding_fact(e, finding, "why",
                     "the operator %s made that storage for the loss of every element, and left the mean in its first "
                     "bytes. A loss that ends in its own .mean() gets a new, small storage",
                     op);
    else if (op)
        finding_fact(e, finding, "why", "the operator %s made that storage, and what is kept is a view of a part of it",
                     op);
    finding_fact(e, finding, op ? "" : "why",
                 "slices, .detach(), .numpy() and, on the CPU, .cpu() all share the storage");
}

static struct finding *report(const struct evidence *e, const struct contents *c)
{
    const struct rec_group *payload = retention_group(c->r, c->payload);
    const struct amounts *below = &c->r->subtree[c->payload];
    bool is_array = payload->flags & GROUP_ARRAY;
    const char *kind = is_array ? "array" : "tensor";

    struct finding *finding = contents_finding(e, c, "storage-pinned", c->payload);
    finding->is_structural = true;
    finding->title = say(e, "each %s %s in `%s` keeps a %s storage alive",
                         BYTES(payload->own.shown_bytes / max_u64(1, payload->count)), kind, c->name,
                         BYTES((below->tensor_bytes + below->array_bytes) / max_u64(1, below->storages)));
    contents_blame(e, c, finding);
    finding->remark = "this shares the storage and does not copy";
    finding_fact(e, finding, "holds", "%s in %s storages, of which the %ss show %s", BYTES(finding->bytes),
                 COUNT(below->storages), kind, BYTES(payload->own.shown_bytes));
    explain_origin(e, c, finding);
    bool is_number = contents_are_scalars(c);
    finding->fix = contents_fix_with(e, c, finding, is_number ? "item" : is_array ? "copy" : "clone");
    finding->fix_reason = is_number ? ".item() copies the number out" : "a copy owns only what it shows";
    return finding;
}

struct finding *cause_storage_pinned(const struct evidence *e, const struct contents *c)
{
    /* A device's allocator rounds each block up, and a copy would be rounded up too. */
    enum { DEVICE_ROUNDING = 512 };
    uint64_t stored =
        excess(c->all->tensor_bytes + c->all->array_bytes, c->device ? DEVICE_ROUNDING * c->all->storages : 0);
    bool pins = c->payload && c->r->subtree[c->payload].storages >= 3 && stored >= 3 * c->all->shown_bytes;
    return pins && 2 * stored >= amounts_bytes(c->all) ? report(e, c) : NULL;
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
        if (str_is(finding->cause, "storage-pinned")) return;
    for (uint32_t v = 1; r && v < r->size; v++) {
        const struct rec_group *group = retention_group(r, v);
        uint64_t stored = group->own.tensor_bytes + group->own.array_bytes;
        bool is_old = group->newest + STEPS_FOR_A_VERDICT / 2 < r->census->head.tick && group->newest;
        if (!(group->flags & GROUP_TENSOR) || stored < max_u64(16 * MB, e->tensor_peak / 4) || !is_old ||
            stored < 8 * shown_of(r, v) || !(retention_group(r, retention_root(r, v))->flags & GROUP_NAMED))
            continue;
        uint32_t view = group->edge == EDGE_BASE ? retention_parent(r, v) : v, named = view;
        while (retention_group(r, named)->edge == EDGE_ITEM) named = retention_parent(r, named);
        struct holder holder = {
            .key = retention_group(r, named)->key, .r = r, .vertex = named, .shape = SHAPE_LEVELLED, .bytes = stored};
        struct contents c = contents_of(&holder);
        struct finding *finding = report(e, &c);
        finding->title = say(e, "`%s` shows %s, and keeps %s alive", c.name, BYTES(shown_of(r, v)), BYTES(stored));
        return;
    }
}
