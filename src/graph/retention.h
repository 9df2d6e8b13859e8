/* retention.h: one census as a graph of who keeps what.
 *
 * Vertex 0 stands above the roots, and vertex n is the census's nth group. Parents and links are both arcs, except a
 * link that reaches less than half of its target's objects: dropping it would free little. */
#ifndef CAULK_RETENTION_H
#define CAULK_RETENTION_H

#include "base/map.h"
#include "graph/dominators.h"
#include "trace/reader.h"

struct retention {
    const struct trace *trace;
    const struct census *census;
    struct arena *arena;
    uint32_t size;
    struct amounts *subtree;              /* by vertex: all that was first reached through it */
    uint32_t *first_child, *next_sibling; /* 0 ends a list */
    struct map vertex_of_key;
    struct digraph graph;
    struct dominators dominators;
};

/* Its arrays live in the arena. */
void retention_init(struct retention *r, struct arena *arena, const struct trace *trace, const struct census *census);
void retention_free(struct retention *r);

/* Whether the two are reached from their parents in the same way, and have the same type. */
static inline bool retention_is_same_step(const struct rec_group *a, const struct rec_group *b)
{
    return a->edge == b->edge && a->label == b->label && a->type == b->type;
}

/* An empty group for vertex 0. */
const struct rec_group *retention_group(const struct retention *r, uint32_t vertex);
const char *retention_label(const struct retention *r, uint32_t vertex);
/* Without its module. */
const char *retention_type(const struct retention *r, uint32_t vertex);

static inline uint32_t retention_parent(const struct retention *r, uint32_t vertex)
{
    return (uint32_t)retention_group(r, vertex)->parent;
}

static inline uint64_t retention_bytes(const struct retention *r, uint32_t vertex)
{
    return amounts_bytes(&r->subtree[vertex]);
}

/* Each returns 0 for none. */
uint32_t retention_find(const struct retention *r, uint64_t key);
uint32_t retention_root(const struct retention *r, uint32_t vertex);
uint32_t retention_child_by_edge(const struct retention *r, uint32_t vertex, enum edge edge);
/* The child with the most bytes, if it has more than the vertex has of its own. */
uint32_t retention_heavy_child(const struct retention *r, uint32_t vertex);
/* Where the way along heavy children ends. */
uint32_t retention_heavy_end(const struct retention *r, uint32_t vertex);
/* Whether `vertex` is `ancestor` or lies below it. */
bool retention_is_within(const struct retention *r, uint32_t vertex, uint32_t ancestor);

/* The steps that a chain has taken, where each of a model's repeated layers may have its own. */
uint64_t retention_chain_links(const struct retention *r, uint32_t graph);

/* The last device that has parameters, or 0 if all are on the host. */
uint64_t retention_parameters_device(const struct retention *r);

enum { MAX_KEEPERS = 6 };

/* The places that must all let go before a vertex is freed. */
struct keepers {
    uint32_t count, at[MAX_KEEPERS];
    uint64_t freed_bytes; /* if they do */
};

/* `holder` is the target or one of its ancestors, and comes first. */
struct keepers retention_keepers(const struct retention *r, uint32_t holder, uint32_t target);

/* Nodes that are older than the watch are in no ledger and have no date, so their steps cannot be counted. */
static inline bool retention_has_older_nodes(const struct retention *r, const struct rec_group *graph)
{
    return r->census->head.nodes && graph->own.nodes > r->census->head.nodes;
}

#endif
