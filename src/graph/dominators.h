/* dominators.h: who keeps what alive in a directed graph whose root is vertex 0.
 *
 * A vertex dominates another if every path from the root to that one passes through it. Nothing here recurses. */
#ifndef CAULK_DOMINATORS_H
#define CAULK_DOMINATORS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct arena;

#define VERTEX_NONE UINT32_MAX

struct arc {
    uint32_t from, to;
};

/* The neighbours of v are at[start[v]] up to at[start[v + 1]]. */
struct adjacency {
    uint32_t *start, *at;
};

struct digraph {
    uint32_t size;
    struct adjacency out, in;
};

struct digraph digraph_make(struct arena *arena, uint32_t size, const struct arc *arcs, size_t arc_count);
/* The vertices that can be reached from `start` along `ways` without entering a blocked one. blocked may be NULL. */
bool *digraph_reach(struct arena *arena, uint32_t size, const struct adjacency *ways, uint32_t start,
                    const bool *blocked);

struct dominators {
    uint32_t *immediate; /* VERTEX_NONE for the root, and for what the root does not reach */
    uint64_t *retained;  /* the weight that would be freed with each vertex, its own included */
};

struct dominators dominators_find(struct arena *arena, const struct digraph *graph, const uint64_t *weights);

#endif
