/* worker_copies.c: a forked worker that reads Python objects writes their reference counts, and so copies their pages.
 */
#include "diagnose/causes/causes.h"

#include "diagnose/floors.h"
#include "diagnose/lines.h"

enum { LEAST_COPIED = 8000000 };

/* The smallest single container that has most of the copied objects. */
static uint32_t copied_container(const struct retention *r)
{
    uint32_t best = 0;
    for (uint32_t v = 1; v < r->size; v++) {
        const struct rec_group *group = retention_group(r, v);
        bool is_candidate = group->count == 1 && group->length > 100 && group->flags & (GROUP_CONTAINER | GROUP_ARRAY);
        if (is_candidate && 4 * r->subtree[v].copied_bytes >= 3 * r->subtree[best ? best : v].copied_bytes &&
            (!best || retention_is_within(r, v, best) || r->subtree[v].copied_bytes > r->subtree[best].copied_bytes))
            best = v;
    }
    return best;
}

/* A container that only running frames name has another path in a census that falls in another function. */
static uint32_t find_again(const struct retention *r, const struct rec_group *container)
{
    uint32_t found = retention_find(r, container->key);
    for (uint32_t v = 1; v < r->size && !found; v++) {
        const struct rec_group *group = retention_group(r, v);
        if (group->count == 1 && group->length == container->length && group->label == container->label &&
            group->type == container->type)
            found = v;
    }
    return found;
}

/* The container whose pages were copied, or 0. Sets *census to the one that shows the most of that. */
static uint32_t find_container(const struct evidence *e, const struct retention **census)
{
    const struct retention *r = NULL;
    EACH_CENSUS (candidate, e)
        if (!r || candidate->subtree[0].copied_bytes > r->subtree[0].copied_bytes) r = candidate;
    uint32_t container = r ? copied_container(r) : 0;
    if (!container) return 0;
    /* Objects that the worker made itself are private too, so the container must be as it was at the start. */
    uint32_t at_first = find_again(e->retentions, retention_group(r, container));
    if (!at_first || retention_bytes(r, container) > retention_bytes(e->retentions, at_first) / 10 * 11) return 0;
    uint64_t copied = r->subtree[container].copied_bytes;
    *census = r;
    return excess(copied, e->retentions->subtree[at_first].copied_bytes) > copied / 4 ? container : 0;
}

static void name_container(const struct evidence *e, struct finding *finding, const struct retention *r,
                           uint32_t container)
{
    const char *name = paths_short(r, container);
    uint64_t whole = retention_bytes(r, container);
    finding_trace_holders(e, finding, r, container, container);
    finding->holder_count = 1;
    finding->bytes = min_u64(r->subtree[container].copied_bytes, whole);
    finding->title = say(e, "each worker makes its own copy of `%s`, just by reading it", name);
    finding->kept_at = lines_that_reads(e, paths_last_name(r, container));
    finding->line_is_inferred = finding->kept_at.file != NULL;
    finding->remark = "reading an object writes its reference count";
    finding_fact(e, finding, "holds", "%s in this worker, of the %s of Python objects that it shared with its parent",
                 BYTES(finding->bytes), BYTES(whole));
    finding->fix = say(e, "keep `%s` in a NumPy array or a tensor, not in Python objects", name);
}

void cause_worker_copies(const struct evidence *e)
{
    if (!e->trace->process.is_forked || !e->retentions) return;
    const struct retention *r = NULL;
    uint32_t container = find_container(e, &r);
    uint64_t copied = container ? r->subtree[container].copied_bytes : 0;
    /* A parent that writes to its own heap leaves the child with the old pages, a few megabytes in all. */
    struct rise rise = floors_rise(e, TOTAL_COPIED, 0);
    bool is_named = copied >= LEAST_COPIED || (copied >= MB && 4 * (double)copied >= rise.bytes);
    /* A page is copied once, so a rise that one container explains ends when all of that is private. */
    bool is_spent = is_named && 2 * (double)copied >= rise.bytes && copied >= retention_bytes(r, container) / 10 * 9;
    bool grows = !is_spent && rise.lasts && rise.rate >= LEAST_LEAK_RATE &&
                 rise.bytes >= (is_named ? LEAST_COPIED / 4.0 : LEAST_COPIED);
    if (!grows && copied < LEAST_COPIED) return;

    struct finding *finding = finding_add(e, grows ? SEVERITY_LEAK : SEVERITY_WASTE, "worker-copies");
    finding->is_structural = is_named;
    finding->bytes = to_u64(rise.bytes);
    finding->title = "the pages that this process shared with its parent turn into copies";
    finding->fix = "keep the data in NumPy arrays or tensors that are only read, not in Python objects";
    finding->fix_reason = "for strings or rows of varying length, one flat array and an array of offsets";
    if (is_named) name_container(e, finding, r, container);
    finding_fact(e, finding, "why",
                 "a write to a shared page copies it. The resident size does not show this; the private size does");
    if (!grows) return;
    finding->is_beyond_ledger = true;
    finding->bytes_per_step = rise.rate;
    e->out->growth.bytes_per_step += rise.rate;
}
