#include "diagnose/transfers.h"

#include "diagnose/verdict.h"
#include "graph/paths.h"

/* Whether the holder has gained since that census what the container has lost: as many items, and no more bytes. */
static bool has_taken_from(const struct holder *holder, const struct retention *before, uint32_t container)
{
    const struct rec_group *source = retention_group(before, container);
    if (!(source->flags & GROUP_CONTAINER) || source->length < MANY_ITEMS) return false;
    uint32_t now = retention_find(holder->r, source->key), then = retention_find(before, holder->key);
    uint64_t lost = excess(source->length, retention_group(holder->r, now)->length);
    uint64_t gained = excess(retention_group(holder->r, holder->vertex)->length, retention_group(before, then)->length);
    uint64_t freed = excess(retention_bytes(before, container), now ? retention_bytes(holder->r, now) : 0);
    return REACHES(gained, FAIR_SHARE, retention_group(holder->r, holder->vertex)->length) &&
           REACHES(lost, NEARLY_ALL, gained) && REACHES(gained, NEARLY_ALL, lost) &&
           REACHES(freed, MOST, excess(holder->bytes, then ? retention_bytes(before, then) : 0));
}

/* Each work list serves one holder. */
static uint64_t bound_by_work_list(const struct evidence *e, const struct holder *holder, struct map *taken)
{
    for (const struct retention *r = e->retentions; r < holder->r; r++)
        for (uint32_t v = 1; v < r->size && evidence_is_step(e, r); v++) {
            uint64_t key = retention_group(r, v)->key;
            if (!key || map_get(taken, key) || !has_taken_from(holder, r, v)) continue;
            map_put(taken, key, 1);
            return retention_group(holder->r, holder->vertex)->length +
                   retention_group(holder->r, retention_find(holder->r, key))->length;
        }
    return 0;
}

static bool gains_new_tensors(const struct evidence *e, const struct holder *holder)
{
    const struct rec_group *items = retention_group(holder->r, retention_heavy_child(holder->r, holder->vertex));
    const struct rec_probe *probe = evidence_probe(e, holder->key);
    return !holder->bound && holder->risen >= LARGE_BYTES && holders_is_tensors(holder) && holder->is_probed && probe &&
           !probe->drops && items->newest >= holder->r->census->head.tick;
}

void transfers_settle(const struct evidence *e, struct holders *holders)
{
    struct map taken = {0};
    size_t kept = 0;
    holders_sort(holders);
    vec_each (holder, holders) {
        /* A run that was cut short does not show that the holder stops with the work list. */
        if (e->out->ended == ENDED_EXIT && trend_grows(holder->trend) && !holder->bound && holder->risen >= LARGE_BYTES)
            holder->bound = bound_by_work_list(e, holder, &taken);
        bool is_new = holder->is_unconfirmed && gains_new_tensors(e, holder);
        bool is_graph = is_new && holder->r->subtree[holder->vertex].unused_bytes;
        if (is_new && !is_graph && 2 * series_floor_slope(e->arena, e->totals[TOTAL_TENSORS]) < holder->rate)
            verdict_doubt(e->out,
                          MESSAGE(DOUBT_OFFSET, .name = paths_short(holder->r, holder->vertex), .size = holder->risen));
        if (!holder->is_unconfirmed || is_graph) holders->at[kept++] = *holder;
    }
    holders->count = kept;
    map_free(&taken);
}
