/* workspaces.h: a model of the scratch memory that a convolution asks for, for when cuDNN cannot be asked. */
#ifndef CAULK_CARD_WORKSPACES_H
#define CAULK_CARD_WORKSPACES_H

#include "card/library/api.h"

enum { CUDNN_BAD_PARAM = 2000, CUDNN_NOT_SUPPORTED = 3000, CUDNN_NO_MEMORY = 4005 };
enum { CUDNN_FLOAT = 0, CUDNN_DOUBLE = 1, CUDNN_HALF = 2, CUDNN_INT8 = 3, CUDNN_BFLOAT16 = 9 };
enum { MOST_DIMENSIONS = 8 };

struct tensor {
    int type, rank;
    int64_t sizes[MOST_DIMENSIONS], strides[MOST_DIMENSIONS];
};

/* In a backward pass, the gradients take the places of their tensors. */
struct convolution {
    struct tensor input, filter, output;
};

uint64_t cudnn_item_size(int type);
uint64_t tensor_items(const struct tensor *tensor);

bool convolution_has_tensor_cores(const struct convolution *convolution);
/* For the engine that cuDNN prefers. There is always another, which needs none. */
uint64_t convolution_workspace(const struct convolution *convolution);

#endif
