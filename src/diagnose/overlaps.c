#include "diagnose/overlaps.h"

#include "diagnose/lines.h"

/* What is reached through a growing container's items, and has gained far less, goes when those items do. */
static void drop_what_comes_with_items(struct holders *holders)
{
    vec_each (outer, holders) {
        if (!trend_grows(outer->trend) || outer->bound ||
            !(retention_group(outer->r, outer->vertex)->flags & GROUP_CONTAINER))
            continue;
        vec_each (inner, holders)
            if (!REACHES(inner->risen, FAIR_SHARE, outer->risen) && trend_grows(inner->trend) && !inner->is_value &&
                holders_vertex_within(inner, outer))
                inner->trend.shape = SHAPE_FLAT;
    }
}

/* Several holders may share the bytes of an object that has them as its attributes. */
static void drop_mere_owners(struct holders *holders)
{
    vec_each (outer, holders) {
        if (outer->trend.shape == SHAPE_FLAT || trend_grows(outer->trend)) continue;
        uint64_t bytes = 0;
        vec_each (inner, holders) {
            bool is_filled = trend_grows(inner->trend) || inner->trend.shape == SHAPE_CYCLIC;
            uint32_t vertex = is_filled ? holders_vertex_within(inner, outer) : 0;
            if (vertex) bytes += retention_bytes(outer->r, vertex);
        }
        if (REACHES(bytes, MOST, outer->bytes)) outer->trend.shape = SHAPE_FLAT;
    }
}

static void count_inner_growth_once(struct holders *holders)
{
    vec_each (inner, holders) {
        if (inner->trend.shape == SHAPE_FLAT) continue;
        vec_each (outer, holders) {
            uint32_t vertex = holders_vertex_within(inner, outer);
            if (!vertex) continue;
            if (trend_grows(inner->trend) && trend_grows(outer->trend))
                outer->rate = EXCEEDS(inner->rate, NEARLY_ALL, outer->rate) ? 0 : outer->rate - inner->rate;
            if (REACHES(retention_bytes(outer->r, vertex), MOST, outer->bytes)) outer->trend.shape = SHAPE_FLAT;
        }
    }
}

/* Whether the first lies under a variable that stands for one of the second's objects, as `agent.log` does for
 * `agents[*].log`. */
static bool is_second_name(const struct holder *alias, const struct holder *holder)
{
    uint32_t root = alias->vertex, own = holder->vertex;
    for (; own && retention_parent(alias->r, root); root = retention_parent(alias->r, root)) {
        if (!retention_is_same_step(retention_group(alias->r, root), retention_group(holder->r, own))) return false;
        own = retention_parent(holder->r, own);
    }
    const struct rec_group *step = retention_group(holder->r, own);
    if (!step->parent || step->type != retention_group(alias->r, root)->type) return false;
    for (uint64_t i = 0; i < alias->r->census->head.links; i++) {
        const struct rec_link *link = &alias->r->census->links[i];
        if (link->to + 1 == root && link->edge == step->edge && link->label == step->label &&
            retention_group(alias->r, (uint32_t)link->from + 1)->key ==
                retention_group(holder->r, (uint32_t)step->parent)->key)
            return true;
    }
    return false;
}

/* The alias's items may be the dearer, if they have claimed what all of them share. */
static void take_in(struct holder *holder, const struct holder *alias)
{
    double others = (double)retention_group(holder->r, holder->vertex)->count;
    holder->bytes += alias->bytes;
    if (alias->rate > holder->rate) holder->rate = alias->rate + holder->rate * others / (others + 1);
}

/* A census counts an object under its shortest path, and a probe counts all that lie on its own. */
static void count_second_names_once(struct holders *holders)
{
    vec_each (alias, holders)
        vec_each (holder, holders)
            if (holder->is_probed && !holder->bound == !alias->bound && trend_grows(holder->trend) &&
                trend_grows(alias->trend) && is_second_name(alias, holder)) {
                if (retention_find(alias->r, holder->key)) take_in(holder, alias);
                alias->trend.shape = SHAPE_FLAT;
            }
}

static bool has_as_many_items(const struct holder *a, const struct holder *b)
{
    const struct retention *r = b->r;
    uint32_t twin = retention_find(r, a->key);
    return twin && retention_root(r, twin) == retention_root(r, b->vertex) && retention_group(r, twin)->length &&
           retention_group(r, twin)->length == retention_group(r, b->vertex)->length;
}

/* Only so many lines are sought. A small holder without one, which gains an item whenever a large one of the same
 * variable does, is filled by the same call. */
static void drop_parallel_tables(const struct evidence *e, struct holders *holders)
{
    vec_each (small, holders) {
        if (!trend_grows(small->trend) || lines_that_adds(e, small->key)) continue;
        vec_each (large, holders)
            if (trend_grows(large->trend) && !large->bound && !REACHES(small->rate, TINY_SHARE, large->rate) &&
                has_as_many_items(small, large))
                small->trend.shape = SHAPE_FLAT;
    }
}

void overlaps_resolve(const struct evidence *e, struct holders *holders)
{
    count_second_names_once(holders);
    drop_what_comes_with_items(holders);
    count_inner_growth_once(holders);
    drop_mere_owners(holders);
    drop_parallel_tables(e, holders);
    holders_sort(holders);
}
