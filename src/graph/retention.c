#include "graph/retention.h"

#include "base/util.h"

const struct rec_group *retention_group(const struct retention *r, uint32_t vertex)
{
    static const struct rec_group top;
    return vertex ? &r->census->groups[vertex - 1] : &top;
}

const char *retention_label(const struct retention *r, uint32_t vertex)
{
    return trace_string(r->trace, retention_group(r, vertex)->label);
}

const char *retention_type(const struct retention *r, uint32_t vertex)
{
    return str_after_last(trace_string(r->trace, retention_group(r, vertex)->type), '.');
}

static void connect(struct retention *r)
{
    const struct census *census = r->census;
    struct arc *arcs = arena_alloc(r->arena, r->size + census->head.links, sizeof *arcs);
    uint64_t *weights = arena_alloc(r->arena, r->size, sizeof *weights);
    size_t count = 0;
    for (uint32_t v = 1; v < r->size; v++) {
        arcs[count++] = (struct arc){retention_parent(r, v), v};
        weights[v] = amounts_bytes(&retention_group(r, v)->own);
    }
    for (uint64_t i = 0; i < census->head.links; i++) {
        const struct rec_link *link = &census->links[i];
        if (link->references && link->references >= (census->groups[link->to].count + 1) / 2)
            arcs[count++] = (struct arc){(uint32_t)link->from + 1, (uint32_t)link->to + 1};
    }
    r->graph = digraph_make(r->arena, r->size, arcs, count);
    r->dominators = dominators_find(r->arena, &r->graph, weights);
}

void retention_init(struct retention *r, struct arena *arena, const struct trace *trace, const struct census *census)
{
    *r =
        (struct retention){.trace = trace, .census = census, .arena = arena, .size = (uint32_t)census->head.groups + 1};
    r->subtree = arena_alloc(arena, r->size, sizeof *r->subtree);
    r->first_child = arena_alloc(arena, r->size, sizeof *r->first_child);
    r->next_sibling = arena_alloc(arena, r->size, sizeof *r->next_sibling);
    for (uint32_t v = r->size - 1; v > 0; v--) {
        const struct rec_group *group = retention_group(r, v);
        amounts_add(&r->subtree[v], &group->own);
        amounts_add(&r->subtree[group->parent], &r->subtree[v]);
        r->next_sibling[v] = r->first_child[group->parent];
        r->first_child[group->parent] = v;
        if (group->key) map_put(&r->vertex_of_key, group->key, v);
    }
    connect(r);
}

void retention_free(struct retention *r)
{
    map_free(&r->vertex_of_key);
}

uint32_t retention_find(const struct retention *r, uint64_t key)
{
    return (uint32_t)map_get(&r->vertex_of_key, key);
}

uint32_t retention_root(const struct retention *r, uint32_t vertex)
{
    while (retention_parent(r, vertex)) vertex = retention_parent(r, vertex);
    return vertex;
}

uint32_t retention_child_by_edge(const struct retention *r, uint32_t vertex, enum edge edge)
{
    uint32_t child = r->first_child[vertex];
    while (child && retention_group(r, child)->edge != edge) child = r->next_sibling[child];
    return child;
}

uint32_t retention_heavy_child(const struct retention *r, uint32_t vertex)
{
    uint32_t best = 0;
    uint64_t below = 0;
    for (uint32_t child = r->first_child[vertex]; child; child = r->next_sibling[child]) {
        below += retention_bytes(r, child);
        if (!best || retention_bytes(r, child) > retention_bytes(r, best)) best = child;
    }
    return below > amounts_bytes(&retention_group(r, vertex)->own) ? best : 0;
}

uint32_t retention_heavy_end(const struct retention *r, uint32_t vertex)
{
    for (uint32_t child; (child = retention_heavy_child(r, vertex));) vertex = child;
    return vertex;
}

uint64_t retention_chain_links(const struct retention *r, uint32_t graph)
{
    uint32_t at = graph;
    while (at && !(retention_group(r, at)->flags & GROUP_MODULE)) at = retention_parent(r, at);
    const struct rec_group *chains = retention_group(r, graph);
    return chains->links / max_u64(1, min_u64(retention_group(r, at)->count, chains->count));
}

uint64_t retention_parameters_device(const struct retention *r)
{
    uint64_t device = 0;
    for (uint32_t v = 1; v < r->size; v++)
        if (retention_group(r, v)->own.parameter_bytes) device = max_u64(device, retention_group(r, v)->device);
    return device;
}

bool retention_is_within(const struct retention *r, uint32_t vertex, uint32_t ancestor)
{
    while (vertex > ancestor) vertex = retention_parent(r, vertex);
    return vertex == ancestor;
}

static bool dominates(const struct retention *r, uint32_t holder, uint32_t target)
{
    while (target != VERTEX_NONE && target != holder) target = r->dominators.immediate[target];
    return target == holder;
}

/* On a way to the target that is still open, the last place that the user could change: not the inside of a graph or
 * a tensor, and not a part of the holder. */
static uint32_t next_keeper(const struct retention *r, uint32_t holder, uint32_t target, const bool *alive)
{
    uint32_t *queue = arena_alloc(r->arena, r->size, sizeof *queue), end = 0;
    bool *queued = arena_alloc(r->arena, r->size, sizeof *queued);
    queued[queue[end++] = target] = true;
    for (uint32_t start = 0; start < end; start++) {
        uint32_t v = queue[start];
        if (v && !retention_is_within(r, v, holder) && retention_group(r, v)->edge < EDGE_BASE) return v;
        for (uint32_t i = r->graph.in.start[v]; i < r->graph.in.start[v + 1]; i++) {
            uint32_t from = r->graph.in.at[i];
            if (alive[from] && !queued[from]) queued[queue[end++] = from] = true;
        }
    }
    return 0;
}

struct keepers retention_keepers(const struct retention *r, uint32_t holder, uint32_t target)
{
    struct keepers keepers = {1, {holder}, r->dominators.retained[holder]};
    if (dominates(r, holder, target)) return keepers;
    bool *blocked = arena_alloc(r->arena, r->size, sizeof *blocked);
    const bool *alive;
    for (uint32_t keeper = holder;; keepers.at[keepers.count++] = keeper) {
        blocked[keeper] = true;
        alive = digraph_reach(r->arena, r->size, &r->graph.out, 0, blocked);
        keeper = alive[target] && keepers.count < MAX_KEEPERS ? next_keeper(r, holder, target, alive) : 0;
        if (!keeper) break;
    }
    keepers.freed_bytes = 0;
    for (uint32_t v = 1; v < r->size; v++)
        if (!alive[v]) keepers.freed_bytes += amounts_bytes(&retention_group(r, v)->own);
    return keepers;
}
