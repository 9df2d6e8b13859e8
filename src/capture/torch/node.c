#include "capture/torch/node.h"

#include "base/util.h"
#include "capture/core/guard.h"
#include "capture/core/lock.h"
#include "capture/torch/tensor.h"

/* More than this many of anything means that the node was freed under the reader. */
enum { MAX_PLAUSIBLE = 1 << 24 };

static size_t vector_length(const void *owner, size_t offset, size_t item_size)
{
    size_t length = (word_at(owner, offset + sizeof(void *)) - word_at(owner, offset)) / item_size;
    guard_need(length < MAX_PLAUSIBLE);
    return length;
}

size_t node_input_count(const void *node)
{
    return vector_length(node, layout.node_edges, layout.edge_size);
}

const void *node_input(const void *node, size_t n)
{
    return pointer_at(pointer_at(node, layout.node_edges), n * layout.edge_size);
}

enum node_role node_role_of(const void *node)
{
    return classes_of_node(node)->role;
}

static PyObject *context_of(const void *node)
{
    return classes_of_node(node)->is_python && layout.node_context ? (PyObject *)pointer_at(node, layout.node_context)
                                                                   : NULL;
}

const char *node_name(const void *node)
{
    PyObject *context = context_of(node);
    return context ? Py_TYPE(context)->tp_name : classes_of_node(node)->name;
}

uint64_t node_bytes(const void *node)
{
    /* Before PyTorch counted references inside the node, a node need not start its block, so its size is a guess. */
    enum { TYPICAL_NODE = 560 };
    uint64_t own = layout.edge_size == 2 * sizeof(void *) ? malloc_footprint(node) : TYPICAL_NODE;
    return own + malloc_footprint(pointer_at(node, layout.node_edges));
}

static void visit_object(const struct node_visitor *visitor, const void *object)
{
    if (object && visitor->object) visitor->object((PyObject *)object, visitor->context);
}

static enum node_saved visit_saved(const char *saved, const struct node_visitor *visitor)
{
    const void *tensor = tensor_if_defined(pointer_at(saved, 0));
    const void *hooks = layout.saved_hooks ? pointer_at(saved, layout.saved_hooks) : NULL;
    if (tensor) visitor->tensor(tensor, visitor->context);
    if (hooks && strstr(classes_rtti_name(hooks), "PySavedVariableHooks")) {
        visit_object(visitor, pointer_at(hooks, layout.hooks_packed));
        visit_object(visitor, pointer_at(hooks, layout.hooks_unpack));
    }
    if (tensor || hooks) return SAVED_HELD;
    /* was_default_constructed_ is the first of five flags, in the word before the hooks. */
    return layout.saved_hooks && !saved[layout.saved_hooks - sizeof(void *)] ? SAVED_RELEASED : SAVED_NOTHING;
}

static enum node_saved merge(enum node_saved a, enum node_saved b)
{
    return a > b ? a : b;
}

static enum node_saved visit_saved_list(const void *owner, size_t offset, const struct node_visitor *visitor)
{
    size_t length = vector_length(owner, offset, layout.saved_size);
    /* A list that was cleared keeps its buffer. */
    enum node_saved state = !length && word_at(owner, offset) ? SAVED_RELEASED : SAVED_NOTHING;
    for (size_t i = 0; i < length; i++)
        state = merge(state, visit_saved((const char *)pointer_at(owner, offset) + i * layout.saved_size, visitor));
    return state;
}

static void visit_hooks(const void *node, const struct node_visitor *visitor)
{
    for (const size_t *list = layout.node_hooks; list < layout.node_hooks + HOOK_LISTS && *list; list++) {
        for (size_t i = vector_length(node, *list, sizeof(void *)); i-- > 0;) {
            const void *hook = pointer_at(pointer_at(node, *list), i * sizeof(void *));
            if (hook && strstr(classes_rtti_name(hook), "PyFunction"))
                visit_object(visitor, pointer_at(hook, layout.hook_dict));
        }
    }
}

enum node_saved node_contents(const void *node, const struct node_visitor *visitor)
{
    if (visitor->object) visit_hooks(node, visitor);
    while (classes_of_node(node)->is_slices) {
        if (!layout.slices_inner) return SAVED_NOTHING;
        node = pointer_at(node, layout.slices_inner);
        if (!node) return SAVED_RELEASED;
    }
    const struct node_class *class = classes_of_node(node);
    enum node_saved state = SAVED_NOTHING;
    for (int i = 0; i < class->single_count; i++)
        state = merge(state, visit_saved((const char *)node + class->singles[i], visitor));
    for (int i = 0; i < class->list_count; i++) state = merge(state, visit_saved_list(node, class->lists[i], visitor));

    PyObject *context = context_of(node);
    visit_object(visitor, context);
    if (context) state = merge(state, visit_saved_list(context, layout.context_saved, visitor));
    const void *variable =
        class->role == NODE_LEAF && layout.leaf_variable ? pointer_at(node, layout.leaf_variable) : NULL;
    if (tensor_if_defined(variable)) visitor->tensor(variable, visitor->context);
    return state;
}

const void *node_of_object(PyObject *object, bool is_context)
{
    if (!is_context) return pointer_at(object, layout.object_node);
    if (!layout.node_context) return NULL;
    const void *node = pointer_at(object, layout.context_node);
    if (!node || layout.edge_size == 2 * sizeof(void *)) return node;
    /* There it is a weak_ptr, whose control block counts the owners. */
    const void *control = pointer_at(object, layout.context_node + sizeof(void *));
    return (uint32_t)word_at(control, sizeof(void *)) ? node : NULL;
}

bool node_history(struct nodes *nodes, const void *node, struct node_run *run)
{
    struct node_id id = node_id(node);
    lock_take();
    struct node_run *found = nodes_find(nodes, id);
    if (found) found->was_met = true;
    *run = found ? *found : (struct node_run){0};
    lock_release();
    return found != NULL;
}
