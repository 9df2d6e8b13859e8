#include "card/library/workspaces.h"

#include "card/library/machine.h"

enum { CHANNELS = 1, VECTOR_BYTES = 16, BUFFER_ALIGNMENT = 128 };

uint64_t cudnn_item_size(int type)
{
    switch (type) {
    case CUDNN_DOUBLE:
        return 8;
    case CUDNN_HALF:
    case CUDNN_BFLOAT16:
        return 2;
    case CUDNN_INT8:
        return 1;
    default:
        return 4;
    }
}

uint64_t tensor_items(const struct tensor *tensor)
{
    uint64_t items = 1;
    for (int i = 0; i < tensor->rank; i++) items *= (uint64_t)tensor->sizes[i];
    return items;
}

bool convolution_has_tensor_cores(const struct convolution *convolution)
{
    int type = convolution->input.type;
    bool is_depthwise = convolution->filter.sizes[CHANNELS] == 1;
    return !is_depthwise && type != CUDNN_DOUBLE && machine_card()->capability >= (type == CUDNN_HALF ? 70U : 80U);
}

/* Tensor cores read channels last, in whole vectors. A tensor in another form is first copied into that one. */
static uint64_t copy_for_tensor_cores(const struct tensor *tensor)
{
    uint64_t channels = (uint64_t)tensor->sizes[CHANNELS], row = channels * cudnn_item_size(tensor->type);
    if (!channels || (tensor->strides[CHANNELS] == 1 && row % VECTOR_BYTES == 0)) return 0;
    return round_up(tensor_items(tensor) / channels * round_up(row, VECTOR_BYTES), BUFFER_ALIGNMENT);
}

uint64_t convolution_workspace(const struct convolution *convolution)
{
    if (!convolution_has_tensor_cores(convolution)) return 0;
    return copy_for_tensor_cores(&convolution->input) + copy_for_tensor_cores(&convolution->filter) +
           copy_for_tensor_cores(&convolution->output);
}
