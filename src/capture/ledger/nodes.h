/* nodes.h: the autograd nodes that are alive now, with the site and tick that made each.
 *
 * PyTorch numbers each thread's nodes in order, so nodes are kept as runs of consecutive numbers. A run is dropped
 * some time after its last node dies. Where deaths cannot be hooked, a run is dropped once it is old and no census has
 * met it. */
#ifndef CAULK_NODES_H
#define CAULK_NODES_H

#include <stdint.h>

#include "base/vec.h"

struct node_id {
    uint64_t thread, sequence;
};

struct node_run {
    uint64_t first, tick;
    uint64_t holder; /* the key of the census group that last found it waiting for a backward pass */
    uint32_t count, live, site;
    uint32_t retained_site; /* the backward call that last went through it with retain_graph */
    uint32_t last_pass;     /* the number of the last backward pass that was followed through it */
    bool in_failed_pass, was_met;
};

struct thread_nodes {
    uint64_t thread, live, next;
    VEC(struct node_run) runs; /* in order */
    size_t last_found;
};

struct nodes {
    uint64_t live;
    uint64_t low;           /* since the last tick */
    bool deaths_are_unseen; /* and both counts stay 0 */
    VEC(struct thread_nodes) threads;
};

void nodes_free(struct nodes *nodes);
/* False if memory ran out. */
bool nodes_born(struct nodes *nodes, struct node_id id, uint32_t site, uint64_t tick);
void nodes_died(struct nodes *nodes, struct node_id id);
/* NULL for a node that predates the hooks. Valid until the next birth. */
struct node_run *nodes_find(struct nodes *nodes, struct node_id id);
/* The number that the thread's next node will have. */
uint64_t nodes_next_sequence(struct nodes *nodes, uint64_t thread);

#endif
