#include "diagnose/trees.h"

#include "diagnose/bounds.h"
#include "diagnose/confirm.h"

/* By vertex: whether the same step is taken from it at several depths. */
static const bool *find_roots(struct arena *arena, const struct retention *r)
{
    bool *is_root = arena_alloc(arena, r->size, sizeof *is_root);
    for (uint32_t v = 1; v < r->size; v++) {
        const struct rec_group *step = retention_group(r, v);
        /* A model's layers lie in each other too, and a graph has its own rules. */
        if (!step->type || step->flags & (GROUP_MODULE | GROUP_TENSOR)) continue;
        uint32_t first = 0;
        for (uint32_t at = retention_parent(r, v); at; at = retention_parent(r, at))
            if (retention_is_same_step(retention_group(r, at), step)) first = at;
        if (first) is_root[retention_parent(r, first)] = true;
    }
    return is_root;
}

/* Those of a list that is simply emptied keep their size. */
static bool have_items_swollen(const struct evidence *e, struct sighting last)
{
    struct holder now = holders_at(last.r, last.vertex);
    EACH_CENSUS (r, e) {
        double earlier = holders_at(r, retention_find(r, now.key)).item_bytes;
        if (earlier > 0 && 2 * earlier < now.item_bytes) return true;
    }
    return false;
}

/* As the futures of a pool's map() do, while the others gain their results. It was never a holder. */
static bool has_only_lost_items(const struct evidence *e, struct sighting last)
{
    const struct rec_group *group = retention_group(last.r, last.vertex);
    uint64_t first = 0, before = UINT64_MAX;
    EACH_CENSUS (r, e) {
        uint64_t length = evidence_is_step(e, r) ? retention_group(r, retention_find(r, group->key))->length : 0;
        if (length > before) return false;
        if (length) before = length;
        if (!first) first = length;
    }
    return group->flags & GROUP_CONTAINER && group->length && group->length < first;
}

/* A container whose length has stopped rising, or falls back as its items are joined into one. It is flat if a holder
 * in it has its bytes. NULL for any other group. */
static const struct holder *find_settled(const struct holders *holders, const struct rec_group *group)
{
    vec_each (holder, holders)
        if (holder->key == group->key && group->flags & GROUP_CONTAINER && !holder->bound &&
            !trend_grows(holder->trend))
            return holder;
    return NULL;
}

static bool is_part_of(const struct holder *holder, const struct holder *whole)
{
    return holder->key == whole->key || holders_vertex_within(holder, whole);
}

/* A group of many is followed only from when it last gained an object. */
static double rate_throughout(const struct holder *holder, const struct holder *whole)
{
    if (retention_group(holder->r, holder->vertex)->count == 1) return holder->rate;
    double end = whole->trend.last_seen;
    return holder->rate * fmin(1, (end - holder->trend.onset) / (end - whole->trend.onset));
}

/* Whether other holders have its growth, and give the better name. Many branches of one tree do not, nor do parts that
 * only seem to go on because they gain too seldom to show that the whole is at rest. */
static bool is_explained(const struct holders *holders, const struct holder *whole)
{
    double rate = 0, teeth = 0;
    size_t branches = 0;
    vec_each (holder, holders) {
        if (holder->is_tree && holders_vertex_within(whole, holder)) return true;
        if (!is_part_of(holder, whole)) continue;
        if (holder->trend.shape == SHAPE_CYCLIC && holder->key != whole->key) teeth += (double)holder->risen;
        if (holder->key == whole->key ? trend_grows(holder->trend) : trend_goes_on(holder->trend))
            rate += rate_throughout(holder, whole);
        branches += whole->is_tree && trend_grows(holder->trend) && !holder->bound &&
                    retention_group(holder->r, holder->vertex)->type == retention_group(whole->r, whole->vertex)->type;
    }
    bool is_in_parts = !whole->is_at_rest && branches < MANY_ITEMS && REACHES(rate, MOST, whole->rate);
    return is_in_parts || REACHES(teeth, MOST, whole->risen);
}

/* In a table of lists, it is the lists that are added to, and they may have a bound. */
static void name_members(const struct evidence *e, struct holder *table)
{
    const struct retention *r = table->r;
    uint32_t inner = retention_heavy_child(r, table->vertex);
    while (inner && !(retention_group(r, inner)->flags & (GROUP_CONTAINER | GROUP_TENSOR | GROUP_ARRAY | GROUP_BLOB)))
        inner = retention_heavy_child(r, inner);
    if (!inner || !REACHES(retention_bytes(r, inner), MOST, table->bytes)) return;
    struct holder members = holders_at(r, inner);
    members.trend = table->trend;
    members.before_climb = table->before_climb;
    members.rate = table->rate;
    members.risen = min_u64(table->risen, members.bytes);
    if (!members.bound && !members.is_value) members.bound = bounds_stated(e, (struct sighting){r, inner});
    holders_drop_unfit_bound(e, &members);
    *table = members;
}

enum whole { WHOLE_NONE, WHOLE_TREE, WHOLE_TABLE, WHOLE_JOINED };

/* A cache that has only just filled has a settled length and rising bytes too, but its items keep their size. */
static enum whole whole_of_container(const struct evidence *e, const struct holders *holders, struct sighting seen)
{
    const struct holder *settled = find_settled(holders, retention_group(seen.r, seen.vertex));
    if (!settled) return has_only_lost_items(e, seen) && have_items_swollen(e, seen) ? WHOLE_JOINED : WHOLE_NONE;
    if (settled->trend.shape == SHAPE_CYCLIC) return have_items_swollen(e, seen) ? WHOLE_JOINED : WHOLE_NONE;
    return holders_do_items_grow(e, seen) ? WHOLE_TABLE : WHOLE_NONE;
}

static bool is_confirmed(const struct evidence *e, const struct holders *holders, const struct holder *whole)
{
    struct seen_growth seen = {whole->before_climb,   whole->trend.onset, whole->rate,
                               .is_seen_twice = true, .may_wander = true, .is_tensors = holders_is_tensors(whole)};
    vec_each (other, holders)
        if (trend_goes_on(other->trend) && !is_part_of(other, whole)) seen.rate_of_others += other->rate;
    return confirm_growth(e, seen);
}

void trees_add(const struct evidence *e, struct holders *holders)
{
    const struct retention *r = evidence_last_step(e);
    if (!r) return;
    const bool *is_root = find_roots(e->arena, r);
    for (uint32_t v = 1; v < r->size && holders->count < MAX_HOLDERS_JUDGED; v++) {
        if (retention_bytes(r, v) < LEAST_RISE_BYTES || !holders_can_be(r, v)) continue;
        enum whole kind = is_root[v] ? WHOLE_TREE : whole_of_container(e, holders, (struct sighting){r, v});
        if (!kind) continue;
        struct holder whole = holders_by_bytes(e, (struct sighting){r, v});
        whole.is_tree = kind == WHOLE_TREE;
        /* Each part gains only now and then, so none of them shows that the whole is full. */
        bool leaks = trend_grows(whole.trend) && whole.rate >= LEAST_LEAK_RATE;
        if (!(whole.is_at_rest || leaks) || is_explained(holders, &whole) ||
            (leaks && !is_confirmed(e, holders, &whole)))
            continue;
        vec_each (holder, holders)
            if (is_part_of(holder, &whole)) holder->trend.shape = SHAPE_FLAT;
        if (kind == WHOLE_TABLE) name_members(e, &whole);
        holders->at[holders->count++] = whole;
    }
    holders_sort(holders);
}

uint64_t trees_count(const struct retention *r, uint32_t root, uint32_t part)
{
    uint64_t count = 0;
    for (uint32_t v = root + 1; v < r->size; v++)
        if (retention_group(r, v)->type == retention_group(r, part)->type && retention_is_within(r, v, root))
            count += retention_group(r, v)->count;
    return count;
}
