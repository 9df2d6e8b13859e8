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
    const char *op = evidence_operator(e, c->made_site);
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

struct finding *cause_storage_pinned(const struct evidence *e, const struct contents *c)
{
    uint64_t stored = c->all->tensor_bytes + c->all->array_bytes;
    if (!c->payload || c->all->storages < 4 || stored < 3 * c->all->shown_bytes || 2 * stored < c->holder->bytes)
        return NULL;
    const struct rec_group *payload = retention_group(c->r, c->payload);
    const struct amounts *below = &c->r->subtree[c->payload];
    if (!below->storages || !payload->count) return NULL;
    bool is_array = payload->flags & GROUP_ARRAY;
    const char *kind = is_array ? "array" : "tensor";

    struct finding *finding = contents_finding(e, c, "storage-pinned", c->payload);
    finding->is_structural = true;
    finding->title =
        say(e, "each %s %s in `%s` keeps a %s storage alive", BYTES(payload->own.shown_bytes / payload->count), kind,
            c->name, BYTES((below->tensor_bytes + below->array_bytes) / below->storages));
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
