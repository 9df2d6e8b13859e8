/* sweep.h: visits each node of a graph once, without recursion. Needs the GIL and a guard. */
#ifndef CAULK_SWEEP_H
#define CAULK_SWEEP_H

#include "capture/torch/node.h"

#include "base/map.h"
#include "base/vec.h"

/* Its memory is kept from one sweep to the next. A zeroed sweep is ready. */
struct sweep {
    struct map seen;
    VEC(const void *) stack;
};

/* Returns whether to go on into the node's inputs. */
typedef bool sweep_visit(const void *node, void *context);

void sweep_free(struct sweep *sweep);
/* Forgets which nodes have been seen. */
void sweep_reset(struct sweep *sweep);
/* Skips the nodes seen since the last reset. */
void sweep_from(struct sweep *sweep, const void *node, sweep_visit *visit, void *context);
/* Resets, and sweeps from each tensor of a tuple. */
void sweep_from_tensors(struct sweep *sweep, PyObject *tensors, sweep_visit *visit, void *context);
/* The grad_fn of the tuple's first tensor, or NULL. Needs no guard. */
const void *sweep_first_node(PyObject *tensors);

#endif
