#include "diagnose/oversized.h"

#include "diagnose/bounds.h"

static double items_a_step(const struct evidence *e, const struct rec_probe *probe)
{
    const struct rec_probe *first = e->trace->probes.at;
    while (first->key != probe->key || first->first_step != probe->first_step) first++;
    return ((double)probe->length - (double)first->length) / fmax(1, (double)(probe->step - first->step));
}

/* If all memory were its items. */
static double largest_item(const struct evidence *e, const struct rec_probe *probe)
{
    return fmax(series_last(e->totals[TOTAL_IN_USE]).value, series_last(e->totals[TOTAL_TENSORS]).value) /
           fmax(1, (double)probe->length);
}

/* What the totals gain beyond the other holders. */
static struct trend rise_left(const struct evidence *e, double explained)
{
    /* Large heaps are read seldom. The other two are in every sample. */
    static const enum total totals[] = {TOTAL_IN_USE, TOTAL_TENSORS, TOTAL_OWN};
    struct trend rise = {0};
    for (size_t i = 0; i < COUNT_OF(totals) && (!trend_grows(rise) || rise.rate < LEAST_LEAK_RATE); i++)
        rise = evidence_trend(e, totals[i], explained);
    /* Readings that are too few for a shape still give the rate, without the holes in the heap. */
    struct series in_use = series_from(e->totals[TOTAL_IN_USE], rise.onset);
    double measured = in_use.count > 2 ? series_floor_slope(e->arena, in_use) - explained : 0;
    if (REACHES(measured, LARGE_SHARE, rise.rate)) rise.rate = measured;
    return rise;
}

static bool keeps_gaining(const struct evidence *e, const struct retention *r, uint32_t vertex, struct trend rise)
{
    const struct rec_group *group = retention_group(r, vertex);
    const struct rec_probe *probe = evidence_probe(e, group->key);
    if (!trend_grows(rise) || !probe || probe->drops || probe->rises < MANY_GAINS ||
        !REACHES(probe->last_rise, MOST, rise.last_gain))
        return false;
    /* A long log of numbers gains too little with each item to be the cause. */
    if (group->flags & GROUP_CONTAINER)
        return REACHES(largest_item(e, probe) * items_a_step(e, probe), MAIN_SHARE, rise.rate);
    /* Any variable is replaced in each step, but only a chain's graph reaches back through them. */
    return retention_group(r, retention_child_by_edge(r, vertex, EDGE_GRAPH))->links;
}

static struct holder judge(const struct evidence *e, struct sighting seen, struct trend rise)
{
    struct holder holder = holders_at(seen.r, seen.vertex);
    holder.is_value = !(retention_group(seen.r, seen.vertex)->flags & GROUP_CONTAINER);
    holder.is_probed = true;
    holder.trend = rise;
    holder.risen = to_u64(rise.risen);
    holder.rate = rise.rate;
    if (holder.is_value) return holder;
    const struct rec_probe *probe = evidence_probe(e, holder.key);
    holder.item_bytes = fmax(holder.item_bytes, fmin(rise.rate / items_a_step(e, probe), largest_item(e, probe)));
    if (!holder.bound) holder.bound = bounds_stated(e, seen);
    holders_drop_unfit_bound(e, &holder);
    return holder;
}

void oversized_add(const struct evidence *e, struct holders *holders)
{
    bool is_any_cut = false;
    EACH_CENSUS (r, e) is_any_cut |= r->census->head.flags & CENSUS_PARTIAL;
    if (!is_any_cut) return;
    double explained = 0;
    vec_each (holder, holders)
        if (trend_goes_on(holder->trend)) explained += holder->rate;
    struct trend rise = rise_left(e, explained);
    struct sighting last = {0};
    EACH_CENSUS (r, e)
        for (uint32_t v = 1; v < r->size && evidence_is_step(e, r); v++)
            if (evidence_is_cut(r, v) && keeps_gaining(e, r, v, rise)) last = (struct sighting){r, v};
    if (!last.vertex) return;

    struct holder large = judge(e, last, rise), *place = holders->at;
    while (place < holders->at + holders->count && place->key != large.key) place++;
    if (trend_goes_on(place->trend)) return;
    holders->count += place == holders->at + holders->count;
    *place = large;
    holders_sort(holders);
}

struct message oversized_whole(const struct holder *holder)
{
    uint64_t length = retention_group(holder->r, holder->vertex)->length, whole = holders_bytes_with(holder, length);
    return REACHES(holder->bytes, NEARLY_ALL, whole) ? MESSAGE(DETAIL_COUNTED_IN_PART)
                                                     : MESSAGE(DETAIL_WHOLE_ESTIMATED, .count = length, .whole = whole);
}
