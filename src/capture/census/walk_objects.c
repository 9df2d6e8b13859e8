#include "capture/census/walk.h"

#include "capture/census/copies.h"
#include "capture/core/guard.h"
#include "capture/torch/node.h"
#include "capture/torch/tensor.h"

enum { BLOB_SIZE = 4096, BARE_ATTRIBUTES_HEADER = 48 };

struct visit {
    struct tree *tree;
    uint32_t twig;
};

/* An object that leads nowhere and is small gets no twig: it is part of what holds it. */
static bool is_leaf(PyObject *object, struct shape shape)
{
    if (shape.form == FORM_TEXT) return shapes_length(object, FORM_TEXT) < BLOB_SIZE;
    return shape.form == FORM_NUMBER || shape.form == FORM_INERT;
}

static bool is_plain_library_function(const struct tree *tree, PyObject *object, struct shape shape)
{
    const PyFunctionObject *function = (const PyFunctionObject *)object;
    return tree->beyond && shape.form == FORM_FUNCTION && !function->func_closure && !function->func_defaults &&
           !function->func_kwdefaults && !function->func_dict;
}

static void count_leaf(struct tree *tree, uint32_t parent, PyObject *object, struct shape shape)
{
    bool met_only_here = Py_REFCNT(object) == 1 && !PyObject_IS_GC(object);
    if (!parent || (!met_only_here && tree_claim(tree, object, parent))) return;
    uint64_t bytes = shapes_object_bytes(object, shape);
    TWIG(tree, parent)->object_bytes += bytes;
    copies_consider(tree, parent, object, bytes);
    if (shape.form == FORM_NUMBER) TWIG(tree, parent)->number_bytes += bytes;
    TWIG(tree, parent)->fanout++;
}

void walk_reach(struct tree *tree, uint32_t parent, const struct label *label, PyObject *object)
{
    if (!tree_has_time(tree)) return;
    struct shape shape = shape_of(Py_TYPE(object));
    if (is_leaf(object, shape) || is_plain_library_function(tree, object, shape)) {
        count_leaf(tree, parent, object, shape);
        return;
    }
    uint32_t owner = (uint32_t)map_get(&tree->seen, (uintptr_t)object);
    if (owner && parent) tree_link(tree, parent, owner, label, 1);
    if (owner || shape.form == FORM_MODULE) return;
    if (shape.form == FORM_CLASS && !tree->beyond && !shapes_is_user_class((PyTypeObject *)object)) return;

    uint32_t twig = tree_child(tree, parent, label, Py_TYPE(object));
    tree_claim(tree, object, twig);
    if (!TWIG(tree, twig)->count++) TWIG(tree, twig)->first = object;
    /* Not `parent`: the far end of a linked list is folded into a twig above it. */
    TWIG(tree, TWIG(tree, twig)->parent)->fanout++;
    guard_need(vec_add(&tree->queue, (struct pending){object, twig, false}));
}

static int reach_edge(const struct label *label, PyObject *target, void *context)
{
    struct visit *visit = context;
    walk_reach(visit->tree, visit->twig, label, target);
    return visit->tree->partial;
}

static void count_native_part(struct tree *tree, uint32_t twig, PyObject *object, struct shape shape)
{
    if (shape.form == FORM_TENSOR) {
        bool behind_array = TWIG(tree, twig)->label.edge == EDGE_BASE;
        walk_tensor(tree, twig, tensor_of_object(object), behind_array ? TENSOR_BEHIND : TENSOR_VISIBLE);
    } else if (shape.form == FORM_STORAGE) {
        uint64_t bytes = walk_storage(tree, twig, pointer_at(object, layout.object_storage));
        tree_details(tree, twig)->group.own.shown_bytes += bytes;
    } else if (shape.form == FORM_ARRAY) {
        walk_array(tree, twig, (const struct numpy_array *)object);
    } else if (shape.form == FORM_NODE) {
        walk_queue_graph(tree, twig, node_of_object(object, shape.flags & GROUP_CONTEXT));
    }
}

static void count_object(struct tree *tree, uint32_t twig, PyObject *object)
{
    struct shape shape = shape_of(Py_TYPE(object));
    struct visit visit = {tree, twig};
    struct edge_sink sink = {.visit = reach_edge, .context = &visit};
    edges_each(object, shape, &sink);

    uint64_t bytes = shapes_object_bytes(object, shape);
    if (sink.bare_attributes) bytes += BARE_ATTRIBUTES_HEADER + sink.bare_attributes * sizeof(PyObject *);
    for (size_t i = 0; i < COUNT_OF(sink.own_dicts); i++) {
        PyObject *dict = sink.own_dicts[i];
        if (dict && PyDict_Check(dict) && !tree_claim(tree, dict, twig))
            bytes += shapes_object_bytes(dict, shape_of(&PyDict_Type));
    }
    copies_consider(tree, twig, object, bytes);
    if (shape.form == FORM_TEXT)
        tree_details(tree, twig)->group.own.array_bytes += bytes;
    else
        TWIG(tree, twig)->object_bytes += bytes;
    if (shape.flags & GROUP_CONTAINER) {
        TWIG(tree, twig)->length += shapes_length(object, shape.form);
        TWIG(tree, twig)->bound += shapes_bound(object, shape.form);
    }
    count_native_part(tree, twig, object, shape);
}

void walk_drain(struct tree *tree)
{
    while ((tree->queue.count || tree->heads.count) && !tree->partial) {
        for (; tree->queue_start < tree->queue.count && !tree->partial; tree->queue_start++) {
            struct pending next = tree->queue.at[tree->queue_start];
            if (next.is_tensor)
                walk_tensor(tree, next.twig, next.thing, TENSOR_VISIBLE);
            else
                count_object(tree, next.twig, (PyObject *)next.thing);
        }
        tree->queue.count = tree->queue_start = 0;
        walk_views(tree);
        walk_graphs(tree);
    }
}
