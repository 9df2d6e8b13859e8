#include "capture/torch/classes.h"

#include <ctype.h>

#include "base/map.h"
#include "base/util.h"
#include "capture/core/guard.h"

enum { MAX_CLASSES = 2048, DECOY_WORDS = 512, DECOY_LIST = 32 };

static struct node_class classes[MAX_CLASSES];
static struct map positions; /* vtable -> position plus 1 */

const char *classes_rtti_name(const void *object)
{
    const void *type_info = ((const void *const *)pointer_at(object, 0))[-1];
    return pointer_at(type_info, sizeof(void *));
}

/* "N5torch8autograd9generated12AddBackward0E" gives "AddBackward0". */
static void last_identifier(const char *mangled, char *out, size_t size)
{
    while (*mangled && !isdigit((unsigned char)*mangled)) mangled++;
    while (isdigit((unsigned char)*mangled)) {
        char *start;
        size_t length = strtoul(mangled, &start, 10);
        length = strnlen(start, length);
        snprintf(out, size, "%.*s", (int)length, start);
        mangled = start + length;
    }
}

static bool is_one_of(const char *name, const char *words)
{
    const char *suffix = strstr(name, "Backward");
    char word[96];
    snprintf(word, sizeof word, " %.*s ", (int)(suffix ? (size_t)(suffix - name) : strlen(name)), name);
    return strstr(words, word) != NULL;
}

static enum node_role role_of(const char *name)
{
    if (str_is(name, "AccumulateGrad")) return NODE_LEAF;
    if (is_one_of(name, " Add Stack Cat ")) return NODE_SUMS;
    if (is_one_of(name,
                  " Sub Rsub Mul Div Neg Lerp Addcmul Addcdiv Mean Sum Maximum Minimum Where Clamp Copy CopySlices"
                  " Clone ToCopy IndexPut IndexPutImpl IndexCopy IndexAdd Scatter ScatterAdd MaskedScatter"
                  " AsStrided Slice Select Index View UnsafeView ReshapeAlias Squeeze Unsqueeze Expand Alias T"
                  " Transpose Permute Roll ForeachAdd ForeachMul ForeachLerp "))
        return NODE_BLENDS;
    return NODE_COMPUTES;
}

/* Each `_raw_saved_*` getter returns a reference into its node. Called on a decoy, it gives the member's offset and
 * touches no real node. The decoy's words rise evenly, so that any two read as a vector of DECOY_LIST items, and their
 * low bytes are 0, so that no flag says "released". Nothing is ever read through them. */
static void find_saved(struct node_class *class, PyTypeObject *type)
{
    static uintptr_t decoy[DECOY_WORDS];
    const uintptr_t origin = UINT64_C(1) << 20, stride = DECOY_LIST * layout.saved_size;
    for (size_t i = 0; i < DECOY_WORDS; i++) decoy[i] = origin + i * stride;
    struct {
        PyObject head;
        const void *node, *control;
    } wrapper = {.node = decoy};
    Py_SET_REFCNT(&wrapper.head, 1);
    Py_SET_TYPE(&wrapper.head, type);

    for (const PyGetSetDef *member = type->tp_getset; member && member->name; member++) {
        if (!str_starts(member->name, "_raw_saved_")) continue;
        PyObject *saved = member->get(&wrapper.head, member->closure);
        if (!saved) {
            PyErr_Clear();
            continue;
        }
        if (!PyTuple_Check(saved)) {
            uintptr_t offset = word_at(saved, layout.object_saved) - (uintptr_t)decoy;
            if (offset < sizeof decoy && class->single_count < MAX_SAVED_SINGLES)
                class->singles[class->single_count++] = (uint16_t)offset;
        } else if (PyTuple_GET_SIZE(saved) == DECOY_LIST && class->list_count < MAX_SAVED_LISTS) {
            uintptr_t word = (word_at(PyTuple_GET_ITEM(saved, 0), layout.object_saved) - origin) / stride;
            if (word < DECOY_WORDS) class->lists[class->list_count++] = (uint16_t)(word * sizeof *decoy);
        }
        Py_DECREF(saved);
    }
}

static const struct node_class *learn(const void *node)
{
    guard_need(positions.count < MAX_CLASSES);
    struct node_class *class = &classes[positions.count];
    *class = (struct node_class){0};
    const char *mangled = classes_rtti_name(node);
    last_identifier(mangled, class->name, sizeof class->name);
    class->role = role_of(class->name);
    class->is_python = str_is(class->name, "PyNode");
    class->is_slices = str_is(class->name, "CopySlices");

    PyObject *type = strstr(mangled, "9generated") ? PyDict_GetItemString(layout.node_types, class->name) : NULL;
    if (type && PyType_Check(type)) find_saved(class, (PyTypeObject *)type);
    guard_need(map_put(&positions, word_at(node, 0), positions.count + 1));
    return class;
}

const struct node_class *classes_of_node(const void *node)
{
    uint64_t position = map_get(&positions, word_at(node, 0));
    return position ? &classes[position - 1] : learn(node);
}
