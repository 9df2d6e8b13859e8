#include "capture/census/walk.h"

#include "capture/census/copies.h"
#include "capture/core/guard.h"
#include "capture/torch/node.h"
#include "capture/torch/tensor.h"

enum { BLOB_SIZE = 4096, BARE_ATTRIBUTES_HEADER = 48 };
/* Past this many waiting objects, small containers and tensors are counted at once, so that a data set's rows need no
 * room. */
enum { LONG_QUEUE = 1 << 14, MOST_HASTE = 4 };

struct visit {
    struct tree *tree;
    uint32_t twig;
    bool owns_targets;
};

static void count_object(struct tree *tree, uint32_t twig, PyObject *object);

/* An object that leads nowhere and is small gets no twig: it is part of what holds it. */
static bool is_leaf(const struct tree *tree, PyObject *object, struct shape shape)
{
    if (shape.flags & GROUP_BLOB) return shapes_length(object, shape.form) < BLOB_SIZE;
    if (shape.form == FORM_NUMBER || shape.form == FORM_INERT) return true;
    const PyFunctionObject *function = (const PyFunctionObject *)object;
    return tree->beyond && shape.form == FORM_FUNCTION && !function->func_closure && !function->func_defaults &&
           !function->func_kwdefaults && !function->func_dict;
}

/* Whether each of its edges is a counted reference that no other object shows as well. A tuple or a dict may also be a
 * function's defaults or an instance's attributes. */
static bool owns_targets(PyObject *object)
{
    return PyList_CheckExact(object) || PySet_CheckExact(object) ||
           (Py_REFCNT(object) == 1 && (PyTuple_CheckExact(object) || PyDict_CheckExact(object)));
}

static void count_leaf(struct tree *tree, const struct reference *reference, struct shape shape)
{
    uint32_t parent = reference->parent;
    uint64_t bytes = shapes_object_bytes(reference->target, shape);
    TWIG(tree, parent)->object_bytes += bytes;
    copies_consider(tree, parent, reference->target, bytes);
    if (shape.form == FORM_NUMBER) TWIG(tree, parent)->number_bytes += bytes;
    TWIG(tree, parent)->fanout++;
}

static void mark_sole(struct tree *tree, PyObject *object)
{
    if (tree->seeks_unreached && PyType_IS_GC(Py_TYPE(object))) tree_set_mark(tree, object, MARK_COUNTED);
}

static void follow(struct tree *tree, const struct reference *reference)
{
    PyObject *object = reference->target;
    /* A module's owner is asked for later, to name its part of the peak. */
    bool is_sole = !reference->place && Py_REFCNT(object) == 1 && !(shape_of(Py_TYPE(object)).flags & GROUP_MODULE);
    size_t place = reference->place || is_sole ? reference->place : marks_place(&tree->marks, object);
    uint32_t mark = place ? marks_get(&tree->marks, place) : MARK_NONE;
    uint32_t parent = reference->parent, owner = mark_twig(mark);
    tree->objects++;
    if (!tree_has_time(tree) || (mark_is_taken(mark) && !owner)) return;
    struct shape shape = shape_of(Py_TYPE(object));
    if (is_leaf(tree, object, shape)) {
        if (!parent || owner) return;
        if (place) marks_set(&tree->marks, place, MARK_COUNTED);
        if (!place) mark_sole(tree, object);
        count_leaf(tree, reference, shape);
        return;
    }
    if (owner && parent) tree_link(tree, parent, owner, &reference->label, 1);
    if (owner || shape.form == FORM_MODULE) return;
    if (shape.form == FORM_CLASS && !tree->beyond && !shapes_is_user_class((PyTypeObject *)object)) return;
    if (shape.flags & GROUP_MODULE && TWIG(tree, parent)->type == &PyMethod_Type && !reference->has_waited) {
        guard_need(vec_add(&tree->detours, (struct reference){reference->label, object, .parent = parent, true}));
        return;
    }

    uint32_t twig = tree_child(tree, parent, &reference->label, Py_TYPE(object));
    if (place)
        marks_set(&tree->marks, place, tree_mark_for(tree, twig));
    else
        mark_sole(tree, object);
    if (!TWIG(tree, twig)->count++) TWIG(tree, twig)->first = object;
    /* Not `parent`: the far end of a linked list is folded into a twig above it. */
    TWIG(tree, TWIG(tree, twig)->parent)->fanout++;
    if (is_sole && tree->queue.count - tree->queue_start > LONG_QUEUE && tree->haste < MOST_HASTE &&
        (shape.form == FORM_TENSOR || owns_targets(object))) {
        tree->haste++;
        count_object(tree, twig, object);
        tree->haste--;
        return;
    }
    guard_need(vec_add(&tree->queue, (struct pending){object, twig, false}));
    if (tree->lists_objects) guard_need(vec_add(&tree->listed, *vec_last(&tree->queue)));
}

void walk_reach(struct tree *tree, uint32_t parent, const struct label *label, PyObject *object)
{
    follow(tree, &(struct reference){*label, object, marks_place(&tree->marks, object), parent});
}

void walk_reserve(struct tree *tree, PyObject *object)
{
    size_t place = marks_place(&tree->marks, object);
    if (marks_get(&tree->marks, place) != MARK_NONE) return;
    struct shape shape = shape_of(Py_TYPE(object));
    if (!is_leaf(tree, object, shape) && shape.form != FORM_MODULE) marks_set(&tree->marks, place, MARK_RESERVED);
}

static void follow_oldest(struct tree *tree)
{
    follow(tree, &tree->arriving[tree->arrived++ % COUNT_OF(tree->arriving)]);
}

/* A walk mostly waits for memory. So references are followed a little later, in order, and the waits overlap. */
static int reach_edge(const struct label *label, PyObject *target, void *context)
{
    struct visit *visit = context;
    struct tree *tree = visit->tree;
    size_t place = visit->owns_targets ? 0 : marks_place(&tree->marks, target);
    if (tree->haste) {
        follow(tree, &(struct reference){*label, target, place, visit->twig});
        return tree->partial;
    }
    if (tree->sent - tree->arrived == COUNT_OF(tree->arriving)) follow_oldest(tree);
    __builtin_prefetch(target);
    __builtin_prefetch(marks_page(&tree->marks, place));
    __builtin_prefetch(label->name);
    tree->arriving[tree->sent++ % COUNT_OF(tree->arriving)] = (struct reference){*label, target, place, visit->twig};
    return tree->partial;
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
        tree_queue_graph(tree, twig, node_of_object(object, shape.flags & GROUP_CONTEXT));
    }
}

/* Their contents were given as the function's own, and they would else seem held by native code. */
static void claim_tuples(struct tree *tree, uint32_t twig, const PyFunctionObject *function)
{
    PyObject *cells = function->func_closure;
    if (function->func_defaults) tree_claim_object(tree, function->func_defaults, twig);
    if (!cells || !tree_claim_object(tree, cells, twig)) return;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(cells); i++) tree_claim_object(tree, PyTuple_GET_ITEM(cells, i), twig);
}

static void count_object(struct tree *tree, uint32_t twig, PyObject *object)
{
    struct shape shape = shape_of(Py_TYPE(object));
    struct visit visit = {tree, twig, tree->spares_marks && owns_targets(object)};
    struct edge_sink sink = {.visit = reach_edge, .context = &visit};
    edges_each(object, shape, &sink);

    uint64_t bytes = shapes_object_bytes(object, shape);
    if (sink.bare_attributes) bytes += BARE_ATTRIBUTES_HEADER + sink.bare_attributes * sizeof(PyObject *);
    for (size_t i = 0; i < COUNT_OF(sink.own_dicts); i++) {
        PyObject *dict = sink.own_dicts[i];
        if (dict && PyDict_Check(dict) && tree_claim_object(tree, dict, twig))
            bytes += shapes_object_bytes(dict, shape_of(&PyDict_Type));
    }
    if (tree->seeks_unreached && PyFunction_Check(object)) claim_tuples(tree, twig, (PyFunctionObject *)object);
    copies_consider(tree, twig, object, bytes);
    if (shape.flags & GROUP_BLOB)
        tree_details(tree, twig)->group.own.array_bytes += bytes;
    else
        TWIG(tree, twig)->object_bytes += bytes;
    if (shape.flags & GROUP_CONTAINER) {
        TWIG(tree, twig)->length += shapes_length(object, shape.form);
        TWIG(tree, twig)->bound += shapes_bound(object, shape.form);
    }
    if (shape.flags & (GROUP_MODULE | GROUP_OPTIMIZER))
        guard_need(vec_add(&tree->actors, (struct pending){object, twig, false}));
    count_native_part(tree, twig, object, shape);
}

/* A subclass such as DTensor keeps its data in its Python object. */
static void count_gradient(struct tree *tree, uint32_t twig, const void *tensor)
{
    const void *storage = tensor_storage(tensor);
    PyObject *wrapper = storage && storage_read(storage).data ? NULL : tensor_object(tensor);
    if (wrapper && tree_claim_object(tree, wrapper, twig))
        count_object(tree, twig, wrapper);
    else
        walk_tensor(tree, twig, tensor, TENSOR_VISIBLE);
}

/* The object itself, and when that has come, the table that it points to. GCC drops a call that only prefetches. */
static inline __attribute__((always_inline)) void fetch_ahead(const struct tree *tree)
{
    enum { AHEAD = 6 };
    if (tree->queue_start + 2 * (size_t)AHEAD >= tree->queue.count) return;
    const struct pending *soon = &tree->queue.at[tree->queue_start + AHEAD];
    __builtin_prefetch(soon[AHEAD].thing);
    __builtin_prefetch((const char *)soon[AHEAD].thing + 48);
    __builtin_prefetch(&TWIG(tree, soon[AHEAD].twig)->object_bytes);
    if (soon->is_tensor) return;
    if (PyDict_CheckExact(soon->thing)) __builtin_prefetch(((const PyDictObject *)soon->thing)->ma_keys);
    if (PyList_CheckExact(soon->thing)) __builtin_prefetch((const void *)((const PyListObject *)soon->thing)->ob_item);
}

/* So that the queue's room follows what waits in it, and not all that has passed through. */
static void shorten_queue(struct tree *tree)
{
    size_t waiting = tree->queue.count - tree->queue_start;
    if (tree->queue_start < 1024 + waiting / 4) return;
    memmove(tree->queue.at, tree->queue.at + tree->queue_start, waiting * sizeof *tree->queue.at);
    tree->queue.count = waiting;
    tree->queue_start = 0;
}

static void take_detours(struct tree *tree)
{
    for (size_t i = 0; i < tree->detours.count; i++) follow(tree, &tree->detours.at[i]);
    tree->detours.count = 0;
}

void walk_objects(struct tree *tree)
{
    for (; tree->queue_start < tree->queue.count && !tree->partial; tree->queue_start++) {
        shorten_queue(tree);
        struct pending next = tree->queue.at[tree->queue_start];
        fetch_ahead(tree);
        if (next.is_tensor)
            count_gradient(tree, next.twig, next.thing);
        else
            count_object(tree, next.twig, (PyObject *)next.thing);
        while (tree->queue_start + 1 == tree->queue.count && tree->arrived < tree->sent) follow_oldest(tree);
        if (tree->queue_start + 1 == tree->queue.count) take_detours(tree);
    }
    tree->queue.count = tree->queue_start = 0;
}
