/* cudnn_rnn.c: the sizes of cuDNN's recurrent layers, and where their weights lie in the one buffer that holds all.
 *
 * Each direction of each layer counts as a layer here. The buffer has all layers' matrices, and then all their biases:
 *
 *     layer 0: [input → gate]… [state → gate]… [projection]   layer 1: …   biases of layer 0   biases of layer 1 … */
#include "base/util.h"
#include "card/library/ledger.h"
#include "card/library/machine.h"
#include "card/library/workspaces.h"

enum { LSTM = 2, GRU = 3 };
enum { NO_BIAS, INPUT_BIAS, BOTH_BIASES, STATE_BIAS };

struct rnn {
    int type, cell, biases;
    uint64_t gates, directions, layers, input, hidden, output /* less than hidden if it is projected */;
};

struct sequences {
    uint64_t tokens, batch;
};

EXPORT int cudnnCreateRNNDescriptor(struct rnn **out)
{
    *out = machine_object(sizeof **out);
    return 0;
}

EXPORT int cudnnCreateRNNDataDescriptor(struct sequences **out)
{
    *out = machine_object(sizeof **out);
    return 0;
}

EXPORT int cudnnSetRNNDescriptor_v8(struct rnn *rnn, SKIP1, int cell, int biases, unsigned is_bidirectional, SKIP1,
                                    int type, SKIP2, unsigned input, unsigned hidden, unsigned output, unsigned layers)
{
    uint64_t gates = cell == LSTM ? 4 : cell == GRU ? 3 : 1, directions = 1 + is_bidirectional;
    *rnn = (struct rnn){
        type, cell, biases, gates, directions, layers * directions, input, hidden, output ? output : hidden};
    return 0;
}

EXPORT int cudnnSetRNNDataDescriptor(struct sequences *sequences, SKIP2, unsigned longest, unsigned batch)
{
    *sequences = (struct sequences){(uint64_t)longest * batch, batch};
    return 0;
}

static uint64_t matrix_count(const struct rnn *rnn)
{
    return 2 * rnn->gates + (rnn->output != rnn->hidden);
}

static struct tensor matrix_of(const struct rnn *rnn, uint64_t layer, uint64_t index)
{
    uint64_t rows = rnn->hidden, columns = rnn->output;
    if (index < rnn->gates) columns = layer < rnn->directions ? rnn->input : rnn->output * rnn->directions;
    if (index == 2 * rnn->gates) rows = rnn->output, columns = rnn->hidden;
    return (struct tensor){
        rnn->type, 3, {1, (int64_t)rows, (int64_t)columns}, {(int64_t)(rows * columns), (int64_t)columns, 1}};
}

static bool has_bias(const struct rnn *rnn, uint64_t index)
{
    return index < 2 * rnn->gates &&
           (rnn->biases == BOTH_BIASES || rnn->biases == (index < rnn->gates ? INPUT_BIAS : STATE_BIAS));
}

/* In the matrices, or the biases, that come before that one. */
static uint64_t items_before(const struct rnn *rnn, uint64_t layer, uint64_t index, bool of_biases)
{
    uint64_t items = 0, count = matrix_count(rnn);
    for (uint64_t i = 0; i < layer * count + index; i++) {
        struct tensor matrix = matrix_of(rnn, i / count, i % count);
        items += of_biases ? has_bias(rnn, i % count) * rnn->hidden : tensor_items(&matrix);
    }
    return items;
}

EXPORT int cudnnGetRNNWeightSpaceSize(SKIP1, const struct rnn *rnn, size_t *size)
{
    *size = (items_before(rnn, rnn->layers, 0, false) + items_before(rnn, rnn->layers, 0, true)) *
            cudnn_item_size(rnn->type);
    return 0;
}

EXPORT int cudnnGetRNNWeightParams(SKIP1, const struct rnn *rnn, unsigned layer, SKIP1, uintptr_t weights,
                                   unsigned index, struct tensor *matrix, uintptr_t *matrix_at, struct tensor *bias,
                                   uintptr_t *bias_at)
{
    if (layer >= rnn->layers || index >= matrix_count(rnn)) return CUDNN_BAD_PARAM;
    uint64_t item = cudnn_item_size(rnn->type), biases = weights + items_before(rnn, rnn->layers, 0, false) * item;
    int64_t hidden = (int64_t)rnn->hidden;
    if (matrix) *matrix = matrix_of(rnn, layer, index);
    if (matrix_at) *matrix_at = weights + items_before(rnn, layer, index, false) * item;
    if (bias) *bias = (struct tensor){rnn->type, has_bias(rnn, index) ? 3 : 0, {1, hidden, 1}, {hidden, 1, 1}};
    if (bias_at) *bias_at = has_bias(rnn, index) ? biases + items_before(rnn, layer, index, true) * item : 0;
    return 0;
}

/* Fitted to cuDNN 9.19 on an H100. For the backward pass, the reserve has each layer's gates and states at every token,
 * and what passes between the layers. The workspace has a copy of the weights and the input, one layer's gates, and a
 * fixed part for each layer's products. */
EXPORT int cudnnGetRNNTempSpaceSizes(SKIP1, const struct rnn *rnn, int is_training, const struct sequences *sequences,
                                     size_t *workspace, size_t *reserve)
{
    uint64_t item = cudnn_item_size(rnn->type), row = rnn->hidden * item, state = sequences->tokens * row;
    uint64_t saved = rnn->cell == LSTM ? 5 : rnn->cell == GRU ? 6 : 1;
    uint64_t kept = is_training ? state * (rnn->layers * (saved + 1) - rnn->directions) : 0;
    uint64_t copies = (items_before(rnn, rnn->layers, 0, false) + sequences->tokens * rnn->input) * item;
    uint64_t gates = state * (rnn->directions * (rnn->gates + 1) + (rnn->directions - 1) * 4);
    uint64_t passing = copies + gates + rnn->layers * (8 * MIB + 10 * sequences->batch * row);
    if (workspace) *workspace = passing;
    if (reserve) *reserve = kept;
    ledger_note_workspace(CARD_RECURRENCE, kept + passing);
    return 0;
}

/* A generator's state for each of 1,024 threads on each multiprocessor. */
EXPORT int cudnnDropoutGetStatesSize(SKIP1, size_t *size)
{
    *size = (size_t)machine_card()->sms * 1024 * 48;
    return 0;
}
