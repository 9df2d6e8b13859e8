/* layout.h: where PyTorch keeps things inside its C++ objects.
 *
 * Nothing is compiled against PyTorch. Each offset is found at start-up, by searching specimens for values that are
 * known. An optional offset is 0 if it was not found. */
#ifndef CAULK_LAYOUT_H
#define CAULK_LAYOUT_H

#include "capture/cpython/internals.h"

enum { HOOK_LISTS = 3, TENSOR_HOOK_DICTS = 2 };

extern struct layout {
    bool reads_tensors, reads_graphs;

    PyTypeObject *tensor_type, *parameter_type, *storage_type, *module_type, *optimizer_type, *context_type;
    traverseproc node_wrapper_traverse; /* shared by the Python types of all built-in nodes */
    PyObject *node_types;               /* a dict of those types by name */
    const void *undefined_tensor, *dense_tensor_class;
    PyCodeObject *module_call; /* of Module._call_impl */

    size_t object_tensor, object_storage, object_node;
    size_t tensor_storage_pointer, tensor_numel, tensor_type_index, tensor_autograd;
    size_t storage_data, storage_bytes, storage_device;
    size_t autograd_grad, autograd_node, autograd_base;
    const void *view_autograd_class;

    size_t node_sequence, node_depth, node_thread, node_edges, edge_size;
    size_t saved_size, object_saved;
    /* Optional. */
    size_t tensor_sizes, tensor_object, autograd_requires_grad;
    size_t node_hooks[HOOK_LISTS], hook_dict, object_hooks[TENSOR_HOOK_DICTS];
    size_t saved_hooks, hooks_packed, hooks_unpack;
    size_t leaf_variable, slices_inner;
    size_t node_context, context_node, context_saved;
} layout;

/* Takes the dict that caulk/_boot/caulk_specimens.py makes. Sets the two flags according to what was found. */
void layout_discover(PyObject *specimens, uint64_t thread);

static inline uintptr_t word_at(const void *base, size_t offset)
{
    return *(const uintptr_t *)((const char *)base + offset);
}

static inline const void *pointer_at(const void *base, size_t offset)
{
    return *(const void *const *)((const char *)base + offset);
}

#endif
