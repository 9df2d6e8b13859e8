#include "diagnose/trees.h"

static bool is_same_step(const struct rec_group *a, const struct rec_group *b)
{
    return a->edge == b->edge && a->label == b->label && a->type == b->type;
}

const bool *trees_roots(struct arena *arena, const struct retention *r)
{
    bool *is_root = arena_alloc(arena, r->size, sizeof *is_root);
    for (uint32_t v = 1; v < r->size; v++) {
        const struct rec_group *step = retention_group(r, v);
        /* A model's layers lie in each other too, and a graph has its own rules. */
        if (!step->type || step->flags & (GROUP_MODULE | GROUP_TENSOR)) continue;
        uint32_t first = 0;
        for (uint32_t at = retention_parent(r, v); at; at = retention_parent(r, at))
            if (is_same_step(retention_group(r, at), step)) first = at;
        if (first) is_root[retention_parent(r, first)] = true;
    }
    return is_root;
}

uint64_t trees_count(const struct retention *r, uint32_t root, uint32_t part)
{
    uint64_t count = 0;
    for (uint32_t v = root + 1; v < r->size; v++)
        if (retention_group(r, v)->type == retention_group(r, part)->type && retention_is_within(r, v, root))
            count += retention_group(r, v)->count;
    return count;
}
