/* walk_unreached.c: sorts what no name reaches, by the cycle collector's own reasoning but without its effects. An
 * object with more references than the other unreached objects account for is held from native code. What such
 * objects do not reach either is garbage. */
#include "capture/census/walk.h"

#include "capture/core/guard.h"
#include "capture/torch/node.h"
#include "capture/torch/tensor.h"

enum state { UNDECIDED, HELD, ORDERED, STATE_MASK = 3, ONE_REFERENCE = 4 };

static int gather(PyObject *name, PyObject *object, void *context)
{
    (void)name;
    struct tree *tree = context;
    if (!map_get(&tree->seen, (uintptr_t)object))
        guard_need(map_put(&tree->unreached, (uintptr_t)object, (uint64_t)Py_REFCNT(object) * ONE_REFERENCE));
    return !tree_has_time(tree);
}

static int discount(PyObject *target, void *context)
{
    uint64_t *entry = map_find(&((struct tree *)context)->unreached, (uintptr_t)target);
    if (entry && *entry >= ONE_REFERENCE) *entry -= ONE_REFERENCE;
    return 0;
}

static uint64_t *entry_of(struct tree *tree, PyObject *object)
{
    return map_find(&tree->unreached, (uintptr_t)object);
}

static int push_undecided(PyObject *target, void *context)
{
    struct tree *tree = context;
    const uint64_t *entry = entry_of(tree, target);
    if (entry && (*entry & STATE_MASK) == UNDECIDED) guard_need(vec_add(&tree->stack, target));
    return 0;
}

static void mark_held(struct tree *tree, PyObject *start)
{
    push_undecided(start, tree);
    while (tree->stack.count) {
        PyObject *object = tree->stack.at[--tree->stack.count];
        if ((*entry_of(tree, object) & STATE_MASK) != UNDECIDED) continue;
        *entry_of(tree, object) |= HELD;
        Py_TYPE(object)->tp_traverse(object, push_undecided, tree);
    }
}

/* Depth first. In the reverse of the order of finishing, each cycle comes before all that hangs from it, and starts
 * with the object through which it was entered. */
static void order_garbage(struct tree *tree, PyObject *start)
{
    push_undecided(start, tree);
    while (tree->stack.count) {
        PyObject *object = *vec_last(&tree->stack);
        if (!object) {
            tree->stack.count -= 2;
            guard_need(vec_add(&tree->finished, tree->stack.at[tree->stack.count]));
        } else if ((*entry_of(tree, object) & STATE_MASK) != UNDECIDED) {
            tree->stack.count--;
        } else {
            *entry_of(tree, object) |= ORDERED;
            guard_need(vec_add(&tree->stack, NULL));
            Py_TYPE(object)->tp_traverse(object, push_undecided, tree);
        }
    }
}

/* How well an object would serve as the start of a path: the user knows these by name. */
static int familiarity(PyObject *object)
{
    struct shape shape = shape_of(Py_TYPE(object));
    if (shape.flags & GROUP_CONTEXT) return 4;
    if (shape.flags & (GROUP_USER | GROUP_TENSOR | GROUP_EXCEPTION)) return 3;
    if (shape.form == FORM_FUNCTION) return 2;
    return shape.form == FORM_INSTANCE && !PyCell_Check(object);
}

/* Then by type, so that cycles of one kind are all entered at the same place, wherever their objects lie. */
static int by_familiarity(const void *a, const void *b)
{
    const struct start *x = a, *y = b;
    if (x->familiarity != y->familiarity) return ORDER(y->familiarity, x->familiarity);
    return ORDER(x->type, y->type);
}

/* Lists the garbage, or else the objects that native code refers to. */
static void list_starts(struct tree *tree, bool of_garbage)
{
    tree->starts.count = 0;
    for (size_t i = 0; i < tree->unreached.cap; i++) {
        const struct map_slot *slot = &tree->unreached.slots[i];
        PyObject *object = (PyObject *)slot->key;
        if (!object || (of_garbage ? slot->value != 0 : slot->value < ONE_REFERENCE)) continue;
        struct start start = {object, shape_of(Py_TYPE(object)).name_hash, familiarity(object)};
        guard_need(vec_add(&tree->starts, start));
    }
    vec_sort(&tree->starts, by_familiarity);
}

/* A tensor that a graph has saved keeps its Python object, but that graph is its holder. */
static bool is_counted_tensor(const struct tree *tree, PyObject *object)
{
    return shape_of(Py_TYPE(object)).form == FORM_TENSOR && map_get(&tree->seen, (uintptr_t)tensor_of_object(object));
}

static int is_output_of(const struct label *label, PyObject *value, void *node)
{
    (void)label;
    const void *tensor = shape_of(Py_TYPE(value)).form == FORM_TENSOR ? tensor_of_object(value) : NULL;
    return tensor && tensor_node(tensor) == node;
}

static int is_own_output(const struct label *label, PyObject *value, void *node)
{
    struct shape shape = shape_of(Py_TYPE(value));
    if (!(shape.flags & GROUP_CONTAINER)) return is_output_of(label, value, node);
    return edges_each(value, shape, &(struct edge_sink){.visit = is_output_of, .context = node});
}

/* A ctx that has its own output, or a tensor whose .grad has history: the usual ways for a graph to hold itself. */
static bool holds_its_own_graph(PyObject *object)
{
    struct shape shape = shape_of(Py_TYPE(object));
    const void *tensor = shape.form == FORM_TENSOR ? tensor_of_object(object) : NULL;
    if (tensor) return tensor_grad(tensor) && tensor_node(tensor_grad(tensor));
    const void *node = shape.form == FORM_NODE && shape.flags & GROUP_CONTEXT ? node_of_object(object, true) : NULL;
    return node && edges_each(object, shape, &(struct edge_sink){.visit = is_own_output, .context = (void *)node});
}

void walk_unreached(struct tree *tree)
{
    if (py_tracked_objects(gather, tree)) return;
    const struct map_slot *slots = tree->unreached.slots, *end = slots + tree->unreached.cap;
    for (const struct map_slot *slot = slots; slot != end; slot++)
        if (slot->key) Py_TYPE((PyObject *)slot->key)->tp_traverse((PyObject *)slot->key, discount, tree);
    for (const struct map_slot *slot = slots; slot != end; slot++)
        if (slot->value >= ONE_REFERENCE) mark_held(tree, (PyObject *)slot->key);

    for (const struct map_slot *slot = slots; slot != end; slot++)
        if (slot->key && holds_its_own_graph((PyObject *)slot->key))
            walk_reach(tree, 0, &(struct label){.edge = EDGE_NATIVE}, (PyObject *)slot->key);
    walk_drain(tree);

    list_starts(tree, true);
    vec_each (start, &tree->starts) order_garbage(tree, start->object);
    while (tree->finished.count) {
        walk_reach(tree, 0, &(struct label){.edge = EDGE_GARBAGE}, tree->finished.at[--tree->finished.count]);
        walk_drain(tree);
    }

    /* Tensors that only a graph holds come after that graph's own Python objects, so that the graph claims them. */
    list_starts(tree, false);
    vec_each (start, &tree->starts) {
        if (!is_counted_tensor(tree, start->object))
            walk_reach(tree, 0, &(struct label){.edge = EDGE_NATIVE}, start->object);
        if (start == vec_last(&tree->starts) || start[1].familiarity != start->familiarity) walk_drain(tree);
    }
}
