#include "graph/dominators.h"

#include "base/arena.h"

static uint32_t *numbers(struct arena *arena, size_t count)
{
    return arena_alloc(arena, count + 2, sizeof(uint32_t));
}

static struct adjacency adjacency_make(struct arena *arena, uint32_t size, const struct arc *arcs, size_t count,
                                       bool reversed)
{
    struct adjacency ways = {numbers(arena, size), numbers(arena, count)};
    for (size_t i = 0; i < count; i++) ways.start[(reversed ? arcs[i].to : arcs[i].from) + 2]++;
    for (uint32_t v = 0; v < size; v++) ways.start[v + 2] += ways.start[v + 1];
    for (size_t i = 0; i < count; i++)
        ways.at[ways.start[(reversed ? arcs[i].to : arcs[i].from) + 1]++] = reversed ? arcs[i].from : arcs[i].to;
    return ways;
}

struct digraph digraph_make(struct arena *arena, uint32_t size, const struct arc *arcs, size_t arc_count)
{
    return (struct digraph){size, adjacency_make(arena, size, arcs, arc_count, false),
                            adjacency_make(arena, size, arcs, arc_count, true)};
}

bool *digraph_reach(struct arena *arena, uint32_t size, const struct adjacency *ways, uint32_t start,
                    const bool *blocked)
{
    bool *reached = arena_alloc(arena, size, sizeof *reached);
    uint32_t *stack = numbers(arena, size), depth = 0;
    reached[stack[depth++] = start] = true;
    while (depth) {
        uint32_t v = stack[--depth];
        for (uint32_t i = ways->start[v]; i < ways->start[v + 1]; i++)
            if (!reached[ways->at[i]] && !(blocked && blocked[ways->at[i]]))
                reached[stack[depth++] = ways->at[i]] = true;
    }
    return reached;
}

/* Lengauer and Tarjan's algorithm, with simple linking. All arrays but `number` are indexed by depth-first number,
 * which counts from 1. */
struct search {
    uint32_t count;
    uint32_t *number, *vertex, *parent, *semi, *ancestor, *best, *stack;
};

static void number_depth_first(struct search *s, const struct digraph *graph, uint32_t *next_arc)
{
    s->vertex[s->number[0] = ++s->count] = 0;
    for (uint32_t at = 1; at;) {
        uint32_t v = s->vertex[at], arc = graph->out.start[v] + next_arc[at]++;
        if (arc >= graph->out.start[v + 1]) {
            at = s->parent[at];
        } else if (!s->number[graph->out.at[arc]]) {
            s->vertex[s->number[graph->out.at[arc]] = ++s->count] = graph->out.at[arc];
            s->parent[s->count] = at;
            at = s->count;
        }
    }
}

/* The vertex with the least semidominator on the linked path above v, compressing that path. */
static uint32_t evaluate(struct search *s, uint32_t v)
{
    uint32_t depth = 0;
    for (uint32_t at = v; s->ancestor[s->ancestor[at]]; at = s->ancestor[at]) s->stack[depth++] = at;
    while (depth) {
        uint32_t at = s->stack[--depth], above = s->ancestor[at];
        if (s->semi[s->best[above]] < s->semi[s->best[at]]) s->best[at] = s->best[above];
        s->ancestor[at] = s->ancestor[above];
    }
    return s->best[v];
}

struct dominators dominators_find(struct arena *arena, const struct digraph *graph, const uint64_t *weights)
{
    struct arena scratch = {0};
    uint32_t n = graph->size;
    struct search s = {0};
    uint32_t *dominator, *bucket, *next_in_bucket, *next_arc;
    uint32_t **const arrays[] = {&s.number, &s.vertex,  &s.parent, &s.semi,         &s.ancestor, &s.best,
                                 &s.stack,  &dominator, &bucket,   &next_in_bucket, &next_arc};
    for (size_t i = 0; i < sizeof arrays / sizeof *arrays; i++) *arrays[i] = numbers(&scratch, n);
    number_depth_first(&s, graph, next_arc);
    for (uint32_t w = 1; w <= s.count; w++) s.semi[w] = s.best[w] = w;

    for (uint32_t w = s.count; w > 1; w--) {
        for (uint32_t i = graph->in.start[s.vertex[w]]; i < graph->in.start[s.vertex[w] + 1]; i++) {
            uint32_t from = s.number[graph->in.at[i]], semi = from ? s.semi[evaluate(&s, from)] : w;
            if (semi < s.semi[w]) s.semi[w] = semi;
        }
        next_in_bucket[w] = bucket[s.semi[w]];
        bucket[s.semi[w]] = w;
        uint32_t parent = s.ancestor[w] = s.parent[w];
        for (uint32_t v = bucket[parent]; v; v = next_in_bucket[v]) {
            uint32_t least = evaluate(&s, v);
            dominator[v] = s.semi[least] < s.semi[v] ? least : parent;
        }
        bucket[parent] = 0;
    }
    for (uint32_t w = 2; w <= s.count; w++)
        if (dominator[w] != s.semi[w]) dominator[w] = dominator[dominator[w]];

    struct dominators found = {numbers(arena, n), arena_alloc(arena, n, sizeof(uint64_t))};
    for (uint32_t v = 0; v < n; v++) found.immediate[v] = VERTEX_NONE;
    for (uint32_t w = s.count; w >= 1; w--) {
        uint32_t v = s.vertex[w];
        found.retained[v] += weights[v];
        if (w == 1) break;
        found.immediate[v] = s.vertex[dominator[w]];
        found.retained[found.immediate[v]] += found.retained[v];
    }
    arena_free(&scratch);
    return found;
}
