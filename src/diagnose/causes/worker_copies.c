/* worker_copies.c: a forked worker that reads Python objects writes their reference counts, and so copies their pages.
 */
#include "diagnose/causes/rule.h"

/* The smallest single container that has most of the copied objects. */
static uint32_t copied_container(const struct retention *r)
{
    uint32_t best = 0;
    for (uint32_t v = 1; v < r->size; v++) {
        const struct rec_group *group = retention_group(r, v);
        bool is_candidate =
            group->count == 1 && group->length > DATA_SET_ITEMS && group->flags & (GROUP_CONTAINER | GROUP_ARRAY);
        if (is_candidate && REACHES(r->subtree[v].copied_bytes, MOST, r->subtree[best ? best : v].copied_bytes) &&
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
    if (!at_first || !REACHES(retention_bytes(e->retentions, at_first), NEARLY_ALL, retention_bytes(r, container)))
        return 0;
    uint64_t copied = r->subtree[container].copied_bytes;
    *census = r;
    return EXCEEDS(excess(copied, e->retentions->subtree[at_first].copied_bytes), LARGE_SHARE, copied) ? container : 0;
}

void cause_worker_copies(const struct evidence *e)
{
    if (!e->trace->process.is_forked || !e->retentions) return;
    const struct retention *r = NULL;
    uint32_t container = find_container(e, &r);
    uint64_t copied = container ? r->subtree[container].copied_bytes : 0;
    /* A parent that writes to its own heap leaves the child with the old pages, a few megabytes in all. */
    struct trend rise = evidence_trend(e, TOTAL_COPIED, 0);
    bool is_named =
        copied >= LEAST_WASTE_BYTES || (copied >= NOTABLE_BYTES && REACHES(copied, LARGE_SHARE, rise.risen));
    uint64_t whole = is_named ? retention_bytes(r, container) : 0;
    /* A page is copied once, so a rise that one container explains ends when all of that is private. */
    bool is_spent = is_named && 2 * (double)copied >= rise.risen && REACHES(copied, NEARLY_ALL, whole);
    bool grows = !is_spent && trend_grows(rise) && rise.rate >= LEAST_LEAK_RATE &&
                 rise.risen >= (is_named ? PROCESS_NOISE_BYTES : LEAST_WASTE_BYTES);
    if (!grows && copied < LEAST_WASTE_BYTES) return;

    struct message what = {FINDING_COPIES, .name = is_named ? paths_short(r, container) : NULL,
                           .bytes = is_named ? min_u64(copied, whole) : to_u64(rise.risen), .whole = whole};
    struct finding *finding = finding_add(e, what);
    finding_detail(e, finding, MESSAGE(DETAIL_COPY_ON_WRITE));
    finding->severity = grows ? SEVERITY_LEAK : SEVERITY_WASTE;
    finding->is_beyond_ledger = grows;
    finding->bytes_per_step = grows ? rise.rate : 0;
    e->out->growth.bytes_per_step += finding->bytes_per_step;
    if (!is_named) return;
    finding->is_structural = true;
    finding_add_path(e, finding, r, container);
    finding->kept_at = lines_that_reads(e, paths_last_name(r, container));
    finding->line_is_inferred = finding->kept_at.file != NULL;
}
