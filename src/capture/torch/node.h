/* node.h: reads an autograd node from memory.
 *
 * No Python wrapper is ever made for a node: a long chain of wrapped nodes overflows the stack when it is freed.
 * Needs layout.reads_graphs, the GIL and a guard. */
#ifndef CAULK_NODE_H
#define CAULK_NODE_H

#include "capture/torch/classes.h"

#include "capture/ledger/nodes.h"

enum node_saved { SAVED_NOTHING, SAVED_HELD, SAVED_RELEASED };

struct node_visitor {
    void (*tensor)(const void *tensor, void *context);
    void (*object)(PyObject *object, void *context); /* may be NULL */
    void *context;
};

static inline struct node_id node_id(const void *node)
{
    return (struct node_id){word_at(node, layout.node_thread), word_at(node, layout.node_sequence)};
}

/* The longest path down to a leaf. */
static inline uint64_t node_depth(const void *node)
{
    return word_at(node, layout.node_depth);
}

size_t node_input_count(const void *node);
/* NULL for an input that needs no gradient. */
const void *node_input(const void *node, size_t n);
enum node_role node_role_of(const void *node);
/* Such as "AddBackward0". Valid as long as the node. */
const char *node_name(const void *node);
uint64_t node_bytes(const void *node);
/* Visits what the node keeps alive besides its inputs: saved tensors, hooks, a ctx, a leaf's variable. */
enum node_saved node_contents(const void *node, const struct node_visitor *visitor);
/* The node behind a grad_fn or a ctx, or NULL. */
const void *node_of_object(PyObject *object, bool is_context);
/* A copy of the ledger's entry, or false. Takes the lock. */
bool node_history(struct nodes *nodes, const void *node, struct node_run *run);

#endif
