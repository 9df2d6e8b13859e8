/* tensor.h: reads a TensorImpl and its storage from memory. No PyTorch code runs, so nothing is changed, copied or
 * synchronised. Needs layout.reads_tensors. */
#ifndef CAULK_TENSOR_H
#define CAULK_TENSOR_H

#include "capture/torch/layout.h"

#include "capture/ledger/dimensions.h"

struct storage_view {
    const void *data; /* NULL for meta and fake tensors, which own no memory */
    uint64_t bytes;
    unsigned device; /* type * 256 + index, and 0 for the CPU */
};

/* Each returns NULL where there is none. */
const void *tensor_of_object(PyObject *object);
const void *tensor_storage(const void *tensor);
const void *tensor_grad(const void *tensor);
const void *tensor_base(const void *tensor);
const void *tensor_node(const void *tensor);
PyObject *tensor_object(const void *tensor);

enum { MAX_TENSOR_PARTS = 3 };
/* The dense tensors in which a sparse one has its indices and values. Returns how many. */
size_t tensor_parts(const void *tensor, const void *parts[MAX_TENSOR_PARTS]);

static inline const void *tensor_if_defined(const void *tensor)
{
    return tensor == layout.undefined_tensor ? NULL : tensor;
}

bool tensor_requires_grad(const void *tensor);
unsigned tensor_dtype(const void *tensor);
struct dimensions tensor_dimensions(const void *tensor);
bool tensor_has_one_owner(const void *tensor);
/* numel times the element's size. Other classes than the dense one count as showing all of their storage. */
uint64_t tensor_shown_bytes(const void *tensor);
/* What the C++ objects themselves take from malloc. */
uint64_t tensor_shell_bytes(const void *tensor);
struct storage_view storage_read(const void *storage);
/* Including malloc's own header. */
uint64_t malloc_footprint(const void *block);

#endif
