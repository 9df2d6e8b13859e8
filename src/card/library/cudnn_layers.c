/* cudnn_layers.c: cuDNN's handles, and its calls for single layers: batch norm, CTC, and convolutions of old. */
#include <stdlib.h>

#include "base/util.h"
#include "card/library/ledger.h"
#include "card/library/machine.h"
#include "card/library/workspaces.h"

struct handle {
    /* A call that has no stand-in takes this to the real library, which must find a handle that was never set up. */
    char blank[4096];
    void *stream;
};

EXPORT int cudnnCreate(struct handle **out)
{
    if (machine_enter(machine_current())) return CUDNN_NO_MEMORY;
    *out = machine_object(sizeof **out);
    return 0;
}

EXPORT int cudnnSetStream(struct handle *handle, void *stream)
{
    handle->stream = stream;
    return 0;
}

EXPORT int cudnnGetStream(const struct handle *handle, void **stream)
{
    *stream = handle->stream;
    return 0;
}

/* Only those of tensors and filters are ever read. */
SHARED int create_descriptor(struct tensor **out)
{
    *out = machine_object(sizeof **out);
    return 0;
}
ALSO(create_descriptor, cudnnCreateTensorDescriptor, cudnnCreateFilterDescriptor, cudnnCreateConvolutionDescriptor,
     cudnnCreateActivationDescriptor, cudnnCreatePoolingDescriptor, cudnnCreateDropoutDescriptor,
     cudnnCreateCTCLossDescriptor, cudnnCreateSpatialTransformerDescriptor);

SHARED int destroy(void *object)
{
    free(object);
    return 0;
}
ALSO(destroy, cudnnDestroy, cudnnDestroyTensorDescriptor, cudnnDestroyFilterDescriptor,
     cudnnDestroyConvolutionDescriptor, cudnnDestroyActivationDescriptor, cudnnDestroyPoolingDescriptor,
     cudnnDestroyDropoutDescriptor, cudnnDestroyCTCLossDescriptor, cudnnDestroySpatialTransformerDescriptor,
     cudnnDestroyRNNDescriptor, cudnnDestroyRNNDataDescriptor);

EXPORT int cudnnSetTensorNdDescriptor(struct tensor *tensor, int type, int rank, const int *sizes, const int *strides)
{
    if (rank < 0 || rank > MOST_DIMENSIONS) return CUDNN_BAD_PARAM;
    *tensor = (struct tensor){type, rank};
    for (int i = 0; i < rank; i++) {
        tensor->sizes[i] = sizes[i];
        tensor->strides[i] = strides ? strides[i] : 0;
    }
    return 0;
}

EXPORT int cudnnGetTensorNdDescriptor(const struct tensor *tensor, int room, int *type, int *rank, int *sizes,
                                      int *strides)
{
    *type = tensor->type;
    *rank = tensor->rank;
    for (int i = 0; i < tensor->rank && i < room; i++) {
        sizes[i] = (int)tensor->sizes[i];
        if (strides) strides[i] = (int)tensor->strides[i];
    }
    return 0;
}

/* Of a filter's strides, only that of its channels is kept. */
EXPORT int cudnnSetFilterNdDescriptor(struct tensor *filter, int type, int is_channels_last, int rank, const int *sizes)
{
    int status = cudnnSetTensorNdDescriptor(filter, type, rank, sizes, NULL);
    filter->strides[1] = is_channels_last;
    return status;
}

EXPORT int cudnnGetFilterNdDescriptor(const struct tensor *filter, int room, int *type, int *is_channels_last,
                                      int *rank, int *sizes)
{
    *is_channels_last = (int)filter->strides[1];
    return cudnnGetTensorNdDescriptor(filter, room, type, rank, sizes, NULL);
}

SHARED int change_nothing(void)
{
    return 0;
}
ALSO(change_nothing, cudnnSetActivationDescriptor, cudnnSetConvolutionNdDescriptor, cudnnSetConvolutionGroupCount,
     cudnnSetConvolutionMathType, cudnnSetPooling2dDescriptor, cudnnSetDropoutDescriptor, cudnnRestoreDropoutDescriptor,
     cudnnSetCTCLossDescriptor, cudnnSetCTCLossDescriptorEx, cudnnSetCTCLossDescriptor_v8, cudnnSetCTCLossDescriptor_v9,
     cudnnSetSpatialTransformerNdDescriptor);

SHARED int compute(void)
{
    return machine_launch() ? CUDNN_NO_MEMORY : 0;
}
ALSO(compute, cudnnBatchNormalizationForwardInference, cudnnBatchNormalizationForwardTrainingEx,
     cudnnBatchNormalizationBackwardEx, cudnnConvolutionForward, cudnnConvolutionBiasActivationForward,
     cudnnConvolutionBackwardData, cudnnConvolutionBackwardFilter, cudnnPoolingForward, cudnnCTCLoss, cudnnCTCLoss_v8,
     cudnnSpatialTfGridGeneratorForward, cudnnSpatialTfGridGeneratorBackward, cudnnSpatialTfSamplerForward,
     cudnnSpatialTfSamplerBackward, cudnnRNNForward, cudnnRNNBackwardData_v8, cudnnRNNBackwardWeights_v8);

/* Batch norm keeps a reserve only when it is fused with an activation, which PyTorch never asks for. Its workspace, a
 * few sums for each channel, is too small to model. */
EXPORT int cudnnGetBatchNormalizationTrainingExReserveSpaceSize(SKIP5, size_t *size)
{
    *size = 0;
    return 0;
}

EXPORT int cudnnGetBatchNormalizationForwardTrainingExWorkspaceSize(SKIP8, size_t *size)
{
    *size = 0;
    return 0;
}

EXPORT int cudnnGetBatchNormalizationBackwardExWorkspaceSize(SKIP8, SKIP2, size_t *size)
{
    *size = 0;
    return 0;
}

/* The probabilities, and two tables of time by labels, with a blank around each label. */
static size_t ctc_workspace(const struct tensor *probabilities, uint64_t labels)
{
    uint64_t frames = (uint64_t)(probabilities->sizes[0] * probabilities->sizes[1]);
    return ledger_note_workspace(CARD_CTC_LOSS,
                                 (tensor_items(probabilities) + frames * 2 * (2 * labels + 1)) * sizeof(float));
}

/* The lengths are on the card here, so it takes the most that cuDNN allows. */
EXPORT int cudnnGetCTCLossWorkspaceSize_v8(SKIP3, const struct tensor *probabilities, SKIP1, size_t *size)
{
    *size = ctc_workspace(probabilities, 256);
    return 0;
}

EXPORT int cudnnGetCTCLossWorkspaceSize(SKIP1, const struct tensor *probabilities, SKIP2, const unsigned *label_lengths,
                                        SKIP3, size_t *size)
{
    uint64_t longest = 0;
    for (int64_t i = 0; i < probabilities->sizes[1]; i++) longest = max_u64(longest, label_lengths[i]);
    *size = ctc_workspace(probabilities, longest);
    return 0;
}

/* The interface that TORCH_CUDNN_V8_API_DISABLED selects. In each pass, algorithm 1 stands for the preferred engine. */

enum pass { FORWARD, BACKWARD_DATA, BACKWARD_FILTER };
enum { PREFERRED_ALGORITHM = 1, TENSOR_CORE_MATH = 1 };

struct performance {
    int algorithm, status;
    float milliseconds;
    size_t workspace;
    int is_deterministic, math, reserved[3];
};

/* Each pass takes its three tensors in an order of its own. */
static uint64_t workspace_for(enum pass pass, const struct tensor *a, const struct tensor *b, const struct tensor *c)
{
    struct convolution convolution = {*a, *b, *c};
    if (pass == BACKWARD_DATA) convolution = (struct convolution){*c, *a, *b};
    if (pass == BACKWARD_FILTER) convolution = (struct convolution){*a, *c, *b};
    return ledger_note_workspace(CARD_CONVOLUTION, convolution_workspace(&convolution));
}

#define CONVOLUTION_PASS(Name, pass)                                                                                   \
    EXPORT int cudnnGetConvolution##Name##WorkspaceSize(SKIP1, const struct tensor *a, const struct tensor *b, SKIP1,  \
                                                        const struct tensor *c, int algorithm, size_t *size)           \
    {                                                                                                                  \
        *size = algorithm == PREFERRED_ALGORITHM ? workspace_for(pass, a, b, c) : 0;                                   \
        return 0;                                                                                                      \
    }                                                                                                                  \
    EXPORT int cudnnGetConvolution##Name##Algorithm_v7(SKIP1, const struct tensor *a, const struct tensor *b, SKIP1,   \
                                                       const struct tensor *c, int room, int *count,                   \
                                                       struct performance *out)                                        \
    {                                                                                                                  \
        *count = room > 1 ? 2 : 1;                                                                                     \
        out[0] = (struct performance){PREFERRED_ALGORITHM, 0, 1, workspace_for(pass, a, b, c), 1, TENSOR_CORE_MATH};   \
        if (room > 1) out[1] = (struct performance){0, 0, 2, 0, 1};                                                    \
        return 0;                                                                                                      \
    }                                                                                                                  \
    EXPORT int cudnnFindConvolution##Name##AlgorithmEx(SKIP1, const struct tensor *a, SKIP1, const struct tensor *b,   \
                                                       SKIP2, const struct tensor *c, SKIP1, int room, int *count,     \
                                                       struct performance *out)                                        \
    {                                                                                                                  \
        return cudnnGetConvolution##Name##Algorithm_v7(0, a, b, 0, c, room, count, out);                               \
    }

CONVOLUTION_PASS(Forward, FORWARD)
CONVOLUTION_PASS(BackwardData, BACKWARD_DATA)
CONVOLUTION_PASS(BackwardFilter, BACKWARD_FILTER)
