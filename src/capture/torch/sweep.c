#include "capture/torch/sweep.h"

#include "capture/core/guard.h"
#include "capture/torch/tensor.h"

void sweep_free(struct sweep *sweep)
{
    map_free(&sweep->seen);
    vec_free(&sweep->stack);
}

void sweep_reset(struct sweep *sweep)
{
    sweep->stack.count = 0;
    /* A table that one large graph left behind would be slow to clear for every small one. */
    if (sweep->seen.cap > 16 * sweep->seen.count + 1024) map_free(&sweep->seen);
    if (sweep->seen.count) memset(sweep->seen.slots, 0, sweep->seen.cap * sizeof *sweep->seen.slots);
    sweep->seen.count = 0;
}

static void push(struct sweep *sweep, const void *node)
{
    if (!node) return;
    uint64_t *seen = map_ensure(&sweep->seen, (uintptr_t)node);
    guard_need(seen && (*seen || vec_add(&sweep->stack, node)));
    *seen = 1;
}

void sweep_from(struct sweep *sweep, const void *node, sweep_visit *visit, void *context)
{
    for (push(sweep, node); sweep->stack.count;) {
        node = sweep->stack.at[--sweep->stack.count];
        for (size_t n = visit(node, context) ? node_input_count(node) : 0; n-- > 0;) push(sweep, node_input(node, n));
    }
}

static const void *node_at(PyObject *tensors, Py_ssize_t n)
{
    PyObject *item = PyTuple_GET_ITEM(tensors, n);
    const void *tensor = PyObject_TypeCheck(item, layout.tensor_type) ? tensor_of_object(item) : NULL;
    return tensor ? tensor_node(tensor) : NULL;
}

void sweep_from_tensors(struct sweep *sweep, PyObject *tensors, sweep_visit *visit, void *context)
{
    sweep_reset(sweep);
    for (Py_ssize_t n = 0; n < PyTuple_GET_SIZE(tensors); n++) sweep_from(sweep, node_at(tensors, n), visit, context);
}

const void *sweep_first_node(PyObject *tensors)
{
    return PyTuple_GET_SIZE(tensors) ? node_at(tensors, 0) : NULL;
}
