#include "capture/torch/layout.h"

#include "base/util.h"
#include "capture/core/got.h"
#include "capture/core/guard.h"

enum { WORD = sizeof(void *), FLOAT32 = 6, INT16 = 2, FLAT_ROWS = 7 };

struct layout layout;

struct exam {
    PyObject *specimens;
    uint64_t thread;
};

static PyObject *specimen(const struct exam *exam, const char *name)
{
    PyObject *object = PyDict_GetItemString(exam->specimens, name);
    guard_need(object != NULL);
    return object;
}

static uintptr_t number(const struct exam *exam, const char *name)
{
    return PyLong_AsUnsignedLongLongMask(specimen(exam, name));
}

/* The first word from `start` that has the value. Gives up if there is none before `end`. */
static size_t offset_of(const void *base, size_t start, size_t end, uintptr_t value)
{
    for (size_t offset = start; offset < end; offset += WORD)
        if (word_at(base, offset) == value) return offset;
    guard_give_up();
}

/* A search for a chain of pointers: base + offset -> hops... -> a word equal to `value`. */
struct chase {
    const void *base;
    size_t offset;
    int hops;
    uintptr_t value;
    size_t inner_end, inner; /* the value lies before inner_end in the last object, and was found at `inner` */
};

static void follow(void *context)
{
    struct chase *chase = context;
    const void *object = pointer_at(chase->base, chase->offset);
    for (int hop = 1; hop < chase->hops; hop++) {
        guard_need(guard_can_read(object, WORD));
        object = pointer_at(object, 0);
    }
    guard_need(guard_can_read(object, chase->inner_end));
    chase->inner = offset_of(object, 0, chase->inner_end, chase->value);
}

/* Most words tried are no pointers at all, hence the guard. */
static struct chase chase_from(struct chase chase, size_t end)
{
    for (; chase.offset < end; chase.offset += WORD)
        if (word_at(chase.base, chase.offset) >= 65536 && guard_run(follow, &chase)) return chase;
    guard_give_up();
}

static const void *specimen_tensor(const struct exam *exam, const char *name)
{
    return pointer_at(specimen(exam, name), layout.object_tensor);
}

static const void *node_of(const struct exam *exam, const char *name)
{
    return pointer_at(specimen(exam, name), layout.object_node);
}

static void find_tensors(void *context)
{
    const struct exam *exam = context;
    const void *flat = (const void *)number(exam, "flat_address");
    const void *storage = (const void *)number(exam, "storage_address");
    layout.object_tensor = offset_of(specimen(exam, "flat"), sizeof(PyObject), 64, (uintptr_t)flat);
    layout.object_storage = offset_of(specimen(exam, "storage"), sizeof(PyObject), 64, (uintptr_t)storage);
    layout.dense_tensor_class = pointer_at(flat, 0);
    layout.tensor_storage_pointer = offset_of(flat, WORD, 64, (uintptr_t)storage);
    layout.storage_data = offset_of(storage, WORD, 64, number(exam, "data_address"));
    layout.storage_bytes = offset_of(storage, layout.storage_data, 128, number(exam, "numel") * sizeof(float));
    layout.storage_device = layout.storage_bytes - WORD;
    guard_need((word_at(storage, layout.storage_device) & 0xffff) == 0xff00); /* type CPU, index -1 */

    layout.tensor_numel = offset_of(flat, layout.tensor_storage_pointer, 256, number(exam, "numel"));
    layout.tensor_type_index = layout.tensor_numel + WORD;
    guard_need((uint16_t)word_at(flat, layout.tensor_type_index) == FLOAT32 &&
               (uint16_t)word_at(specimen_tensor(exam, "shorts"), layout.tensor_type_index) == INT16);
    *(got_function **)&layout.undefined_tensor = got_lookup("libc10.so", "_ZN3c1019UndefinedTensorImpl10_singletonE");
    guard_need(layout.undefined_tensor != NULL);

    struct chase grad = {specimen_tensor(exam, "leaf"),
                         layout.tensor_storage_pointer + WORD,
                         1,
                         (uintptr_t)specimen_tensor(exam, "grad"),
                         96,
                         0};
    grad = chase_from(grad, layout.tensor_storage_pointer + 4 * WORD);
    layout.tensor_autograd = grad.offset;
    layout.autograd_grad = grad.inner;
    const void *view = pointer_at(specimen_tensor(exam, "view"), layout.tensor_autograd);
    layout.view_autograd_class = pointer_at(view, 0);
    layout.autograd_base = offset_of(view, layout.autograd_grad, 512, (uintptr_t)specimen_tensor(exam, "product"));
    guard_need(*((const char *)view + layout.autograd_base + 6 * WORD) == 1); /* the optional's "engaged" flag */
    layout.reads_tensors = true;
}

static void find_graphs(void *context)
{
    const struct exam *exam = context;
    layout.object_node = layout.object_saved = sizeof(PyObject);
    const void *first = node_of(exam, "product_node"), *second = node_of(exam, "square_node");
    const void *autograd = pointer_at(specimen_tensor(exam, "product"), layout.tensor_autograd);
    layout.autograd_node = offset_of(autograd, layout.autograd_grad, 128, (uintptr_t)first);

    layout.node_sequence = offset_of(second, WORD, 64, number(exam, "square_sequence"));
    layout.node_depth = layout.node_sequence + WORD;
    layout.node_thread = layout.node_depth + 2 * WORD;
    guard_need(word_at(first, layout.node_sequence) == number(exam, "product_sequence"));
    guard_need(word_at(first, layout.node_depth) == 1 && word_at(second, layout.node_depth) == 2);
    guard_need(word_at(first, layout.node_thread) == exam->thread);

    layout.node_edges =
        chase_from((struct chase){second, layout.node_thread, 1, (uintptr_t)first, WORD, 0}, 160).offset;
    layout.edge_size = (word_at(second, layout.node_edges + WORD) - word_at(second, layout.node_edges)) / 2;
    guard_need(layout.edge_size == 2 * WORD || layout.edge_size == 3 * WORD);

    const void *saved = pointer_at(specimen(exam, "first_saved"), layout.object_saved);
    layout.saved_size = word_at(specimen(exam, "second_saved"), layout.object_saved) - (uintptr_t)saved;
    guard_need(layout.saved_size >= 4 * WORD && layout.saved_size <= 256 && layout.saved_size % WORD == 0);
    guard_need(pointer_at(saved, 0) == specimen_tensor(exam, "leaf"));
    layout.node_wrapper_traverse = Py_TYPE(specimen(exam, "product_node"))->tp_traverse;
    layout.reads_graphs = true;
}

/* The rank comes before the sizes. */
static void find_sizes(void *context)
{
    const void *flat = specimen_tensor(context, "flat");
    size_t sizes = offset_of(flat, layout.tensor_autograd, layout.tensor_numel, FLAT_ROWS);
    guard_need(word_at(flat, sizes - WORD) == 2 && word_at(flat, sizes + WORD) * FLAT_ROWS == number(context, "numel"));
    layout.tensor_sizes = sizes;
}

static void find_object(void *context)
{
    layout.tensor_object = offset_of(specimen_tensor(context, "flat"), layout.tensor_autograd, layout.tensor_numel,
                                     (uintptr_t)specimen(context, "flat"));
}

/* It is the first flag after a run of pointers, whose low bytes are never 1. */
static void find_requires_grad(void *context)
{
    const uint8_t *leaf = pointer_at(specimen_tensor(context, "leaf"), layout.tensor_autograd);
    const uint8_t *frozen = pointer_at(specimen_tensor(context, "frozen"), layout.tensor_autograd);
    size_t offset = layout.autograd_node;
    while (leaf[offset] != 1 || frozen[offset]) guard_need((offset += WORD) < layout.autograd_base);
    layout.autograd_requires_grad = offset;
}

static void find_leaves(void *context)
{
    const struct exam *exam = context;
    layout.leaf_variable =
        offset_of(node_of(exam, "leaf_node"), layout.node_edges, 1024, (uintptr_t)specimen_tensor(exam, "leaf"));
}

static void find_contexts(void *context)
{
    const struct exam *exam = context;
    PyObject *ctx = specimen(exam, "ctx");
    const void *node =
        pointer_at(pointer_at(specimen_tensor(exam, "custom"), layout.tensor_autograd), layout.autograd_node);
    size_t size = (size_t)layout.context_type->tp_basicsize;
    layout.context_saved = offset_of(ctx, WORD, size, word_at(specimen(exam, "first_saved"), layout.object_saved));
    layout.context_node = offset_of(ctx, WORD, size, (uintptr_t)node);
    layout.node_context = offset_of(node, layout.node_edges, 1024, (uintptr_t)ctx);
}

static void find_hooks(void *context)
{
    const struct exam *exam = context;
    static const char *const names[HOOK_LISTS] = {"tensor_hooks", "pre_hooks", "post_hooks"};
    for (int i = 0; i < HOOK_LISTS; i++) {
        struct chase dict = {node_of(exam, "square_node"),        layout.node_edges, 2,
                             (uintptr_t)specimen(exam, names[i]), 2 * WORD,          0};
        dict = chase_from(dict, layout.node_edges + 256);
        layout.hook_dict = dict.inner;
        layout.node_hooks[i] = dict.offset;
    }
}

static void find_tensor_hooks(void *context)
{
    const struct exam *exam = context;
    size_t size = (size_t)layout.tensor_type->tp_basicsize;
    layout.object_hooks[0] = offset_of(specimen(exam, "square"), WORD, size, (uintptr_t)specimen(exam, "tensor_hooks"));
    layout.object_hooks[1] =
        offset_of(specimen(exam, "leaf"), WORD, size, (uintptr_t)specimen(exam, "accumulation_hooks"));
}

static void find_saved_hooks(void *context)
{
    const struct exam *exam = context;
    const void *saved = pointer_at(specimen(exam, "hooked_saved"), layout.object_saved);
    struct chase packed = {saved, WORD, 1, (uintptr_t)specimen(exam, "packed"), 8 * WORD, 0};
    packed = chase_from(packed, layout.saved_size);
    layout.hooks_unpack =
        offset_of(pointer_at(saved, packed.offset), WORD, 8 * WORD, (uintptr_t)specimen(exam, "unpack"));
    layout.hooks_packed = packed.inner;
    layout.saved_hooks = packed.offset;
}

/* CopySlices hides the node of an in-place operation on a view. That node was made just before it. */
static void find_slices(void *context)
{
    const struct exam *exam = context;
    const void *slices = node_of(exam, "slices_node");
    uintptr_t inner_class = word_at(node_of(exam, "product_node"), 0);
    layout.slices_inner =
        chase_from((struct chase){slices, layout.leaf_variable, 1, inner_class, WORD, 0}, 1024).offset;
}

static void find_types(void *context)
{
    const struct exam *exam = context;
    PyTypeObject **const slots[] = {&layout.tensor_type, &layout.parameter_type, &layout.storage_type,
                                    &layout.module_type, &layout.optimizer_type, &layout.context_type};
    PyObject *types = specimen(exam, "types");
    guard_need(PyTuple_Check(types) && PyTuple_GET_SIZE(types) == COUNT_OF(slots));
    for (size_t i = 0; i < COUNT_OF(slots); i++) *slots[i] = (PyTypeObject *)Py_NewRef(PyTuple_GET_ITEM(types, i));
    layout.node_types = Py_NewRef(specimen(exam, "node_types"));
    layout.module_call = (PyCodeObject *)Py_NewRef(specimen(exam, "module_call"));
}

void layout_discover(PyObject *specimens, uint64_t thread)
{
    struct exam exam = {specimens, thread};
    if (!guard_run(find_types, &exam) || !guard_run(find_tensors, &exam) || !guard_run(find_graphs, &exam)) return;
    if (guard_run(find_leaves, &exam)) guard_run(find_slices, &exam);
    guard_run(find_sizes, &exam);
    guard_run(find_object, &exam);
    guard_run(find_requires_grad, &exam);
    guard_run(find_contexts, &exam);
    guard_run(find_hooks, &exam);
    guard_run(find_tensor_hooks, &exam);
    guard_run(find_saved_hooks, &exam);
}
