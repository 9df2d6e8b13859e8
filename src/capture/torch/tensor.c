#include "capture/torch/tensor.h"

#include <malloc.h>

#include "base/util.h"
#include "capture/core/guard.h"

#define LARGEST_REAL_SIZE (UINT64_C(1) << 48) /* a symbolic size is a tagged pointer above this */

const void *tensor_of_object(PyObject *object)
{
    return tensor_if_defined(pointer_at(object, layout.object_tensor));
}

/* Every c10::intrusive_ptr_target has its count of references right after its vtable, in 32 bits or more. */
bool tensor_has_one_owner(const void *tensor)
{
    return (uint32_t)word_at(tensor, sizeof(void *)) == 1;
}

const void *tensor_storage(const void *tensor)
{
    return pointer_at(tensor, layout.tensor_storage_pointer);
}

const void *tensor_grad(const void *tensor)
{
    const void *autograd = pointer_at(tensor, layout.tensor_autograd);
    return autograd ? tensor_if_defined(pointer_at(autograd, layout.autograd_grad)) : NULL;
}

const void *tensor_base(const void *tensor)
{
    const char *autograd = pointer_at(tensor, layout.tensor_autograd);
    if (!autograd || pointer_at(autograd, 0) != layout.view_autograd_class) return NULL;
    bool engaged = autograd[layout.autograd_base + 6 * sizeof(void *)] == 1;
    return engaged ? tensor_if_defined(pointer_at(autograd, layout.autograd_base)) : NULL;
}

const void *tensor_node(const void *tensor)
{
    const void *autograd = pointer_at(tensor, layout.tensor_autograd);
    return autograd && layout.reads_graphs ? pointer_at(autograd, layout.autograd_node) : NULL;
}

PyObject *tensor_object(const void *tensor)
{
    /* The low bit says which of the two owns the other. */
    return layout.tensor_object ? (PyObject *)(word_at(tensor, layout.tensor_object) & ~(uintptr_t)1) : NULL;
}

static bool is_dense_tensor(const void *word)
{
    return (uintptr_t)word >= 65536 && (uintptr_t)word % sizeof(void *) == 0 && guard_can_read(word, sizeof(void *)) &&
           pointer_at(word, 0) == layout.dense_tensor_class;
}

/* They lie in a row among the subclass's own fields. */
size_t tensor_parts(const void *tensor, const void *parts[MAX_TENSOR_PARTS])
{
    if (tensor_storage(tensor) || pointer_at(tensor, 0) == layout.dense_tensor_class) return 0;
    size_t count = 0, size = malloc_usable_size((void *)tensor);
    for (size_t at = layout.tensor_type_index; at < size && count < MAX_TENSOR_PARTS; at += sizeof(void *)) {
        if (is_dense_tensor(pointer_at(tensor, at)))
            parts[count++] = pointer_at(tensor, at);
        else if (count)
            break;
    }
    return count;
}

bool tensor_requires_grad(const void *tensor)
{
    const char *autograd = pointer_at(tensor, layout.tensor_autograd);
    return autograd && (!layout.autograd_requires_grad || autograd[layout.autograd_requires_grad]);
}

unsigned tensor_dtype(const void *tensor)
{
    return (uint16_t)word_at(tensor, layout.tensor_type_index);
}

struct dimensions tensor_dimensions(const void *tensor)
{
    enum { INLINE_SIZES = 5 };
    uint64_t rank = layout.tensor_sizes ? word_at(tensor, layout.tensor_sizes - sizeof(void *)) : 0;
    struct dimensions dimensions = {rank <= INLINE_SIZES ? (uint8_t)rank : 0,
                                    (uint8_t)min_u64(tensor_dtype(tensor), DTYPE_UNKNOWN)};
    memcpy(dimensions.sizes, (const char *)tensor + layout.tensor_sizes, dimensions.rank * sizeof *dimensions.sizes);
    /* Symbolic and nested tensors keep theirs elsewhere. */
    uint64_t elements = dimensions_elements(&dimensions);
    return elements && elements == word_at(tensor, layout.tensor_numel) ? dimensions : (struct dimensions){0};
}

uint64_t tensor_shown_bytes(const void *tensor)
{
    /* A nested tensor keeps its sizes elsewhere. */
    const void *storage = tensor_storage(tensor);
    if (storage && pointer_at(tensor, 0) != layout.dense_tensor_class) return storage_read(storage).bytes;
    uint64_t numel = word_at(tensor, layout.tensor_numel);
    return numel < LARGEST_REAL_SIZE ? numel * dtype_width(tensor_dtype(tensor)) : 0;
}

uint64_t malloc_footprint(const void *block)
{
    return block ? malloc_usable_size((void *)block) + sizeof(size_t) : 0;
}

uint64_t tensor_shell_bytes(const void *tensor)
{
    enum { VERSION_COUNTER = 32 };
    return malloc_footprint(tensor) + malloc_footprint(pointer_at(tensor, layout.tensor_autograd)) + VERSION_COUNTER;
}

struct storage_view storage_read(const void *storage)
{
    uint64_t bytes = word_at(storage, layout.storage_bytes);
    const uint8_t *device = (const uint8_t *)storage + layout.storage_device;
    if (bytes >= LARGEST_REAL_SIZE) return (struct storage_view){0};
    return (struct storage_view){pointer_at(storage, layout.storage_data), bytes,
                                 device[0] ? device[0] * 256U + device[1] : 0};
}
