#include "diagnose/oversized.h"

#include "diagnose/bounds.h"

/* Even if all memory were its items, a long log of numbers would gain too little with each. */
static bool could_explain(const struct evidence *e, const struct rec_probe *probe, struct trend rise)
{
    const struct rec_probe *first = e->trace->probes.at;
    while (first->key != probe->key || first->first_step != probe->first_step) first++;
    double items_gained = (double)probe->length - (double)first->length;
    double each = fmax(series_last(e->totals[TOTAL_IN_USE]).value, series_last(e->totals[TOTAL_TENSORS]).value) /
                  fmax(1, (double)probe->length);
    return REACHES(each * items_gained, MAIN_SHARE, rise.rate * (double)(probe->step - first->step));
}

/* Any variable is replaced in each step, but only a chain's graph reaches back through them. */
static bool keeps_gaining(const struct evidence *e, const struct retention *r, uint32_t vertex, struct trend rise)
{
    const struct rec_group *group = retention_group(r, vertex);
    const struct rec_probe *probe = evidence_probe(e, group->key);
    if (!probe || probe->drops || probe->rises < MANY_GAINS || !REACHES(probe->last_rise, MOST, rise.last_gain))
        return false;
    if (group->flags & GROUP_CONTAINER) return could_explain(e, probe, rise);
    return retention_group(r, retention_child_by_edge(r, vertex, EDGE_GRAPH))->links;
}

/* Its vertex is 0 if there is none. */
static struct holder find(const struct evidence *e, double explained)
{
    struct holder holder = {0};
    /* Large heaps are read seldom. The other two are in every sample. */
    static const enum total totals[] = {TOTAL_IN_USE, TOTAL_TENSORS, TOTAL_OWN};
    struct trend rise = {0};
    for (size_t i = 0; i < COUNT_OF(totals) && (!trend_grows(rise) || rise.rate < LEAST_LEAK_RATE); i++)
        rise = evidence_trend(e, totals[i], explained);
    EACH_CENSUS (r, e) {
        for (uint32_t v = 1; v < r->size && trend_grows(rise) && evidence_is_step(e, r); v++) {
            if (!evidence_is_cut(r, v) || !keeps_gaining(e, r, v, rise)) continue;
            const struct rec_group *group = retention_group(r, v);
            holder = (struct holder){group->key,
                                     r,
                                     v,
                                     .is_value = !(group->flags & GROUP_CONTAINER),
                                     .is_probed = true,
                                     .trend = rise,
                                     .bound = group->bound,
                                     .bytes = retention_bytes(r, v),
                                     .risen = to_u64(rise.risen),
                                     .rate = rise.rate};
        }
    }
    return holder;
}

void oversized_add(const struct evidence *e, struct holders *holders)
{
    double explained = 0;
    vec_each (holder, holders)
        if (trend_goes_on(holder->trend)) explained += holder->rate;
    struct holder large = find(e, explained), *place = holders->at;
    if (!large.vertex) return;
    while (place < holders->at + holders->count && place->key != large.key) place++;
    if (trend_goes_on(place->trend)) return;
    if (!large.bound) large.bound = bounds_stated(e, (struct sighting){large.r, large.vertex});
    holders->count += place == holders->at + holders->count;
    *place = large;
    holders_sort(holders);
}
