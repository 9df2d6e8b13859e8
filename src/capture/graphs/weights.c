#include "capture/torch/node.h"

#include "capture/graphs/weights.h"

#include <math.h>

#include "base/python.h"
#include "base/util.h"
#include "capture/core/lock.h"
#include "capture/torch/tensor.h"

static bool is_one_of(const void *node, const char *operators)
{
    const char *name = node_name(node), *suffix = strstr(name, "Backward");
    return suffix && span_is_among((struct span){name, suffix}, operators);
}

static bool predates_the_step(const struct ledger *ledger, const void *data)
{
    lock_take();
    const struct block *block = blocks_find(&ledger->blocks, data);
    bool is_old = block && peak_predates_step(&ledger->peak, block);
    lock_release();
    return is_old;
}

struct factor {
    const struct ledger *ledger;
    double number;
};

/* A Python number is saved as a tensor of one element. Its type is not known, but no weight is a float so small that
 * its bits make an integer of this size. */
static void read_number(const void *tensor, void *context)
{
    enum { LARGEST_COUNT = 1 << 23 };
    const void *storage = tensor_node(tensor) ? NULL : tensor_storage(tensor);
    struct storage_view view = storage ? storage_read(storage) : (struct storage_view){0};
    struct factor *factor = context;
    if (!view.data || view.bytes != tensor_shown_bytes(tensor) || (view.bytes != 4 && view.bytes != 8)) return;
    if (view.device) {
        /* It cannot be read. One from an earlier step, such as a gradient scaler's, was known in time. */
        if (predates_the_step(factor->ledger, view.data)) factor->number = 1;
        return;
    }
    int64_t whole = view.bytes == 4 ? *(const int32_t *)view.data : *(const int64_t *)view.data;
    factor->number = whole > -LARGEST_COUNT && whole < LARGEST_COUNT ? (double)whole
                     : view.bytes == 4                               ? *(const float *)view.data
                                                                     : *(const double *)view.data;
}

/* What a product or a quotient multiplies its input by, or 0 if that is no plain number. */
static double factor_of(const struct ledger *ledger, const void *node)
{
    bool divides = is_one_of(node, " Div ") && node_input(node, 0);
    struct factor factor = {ledger, 0};
    if (divides || is_one_of(node, " Mul "))
        node_contents(node, &(struct node_visitor){.tensor = read_number, .context = &factor});
    return !isnormal(factor.number) ? 0 : divides ? 1 / factor.number : factor.number;
}

struct weight weights_below(const struct ledger *ledger, const void *node, struct weight weight, uint64_t last_term)
{
    uint64_t sequence = node_id(node).sequence;
    bool is_last = sequence > last_term;
    if (is_one_of(node, " Mean ")) {
        weight.is_averaged |= is_last;
    } else if (is_one_of(node, " Stack ")) {
        if (weight.is_averaged) weight.scale /= (double)node_input_count(node);
        weight.is_averaged = false;
    } else if (is_one_of(node, " Cat ")) {
        /* A mean over pieces of any lengths divides by a count that only the last one completes. */
        if (weight.is_averaged) weight.settled = max_u64(weight.settled, sequence);
    } else if (!is_one_of(node,
                          " Add Sub Rsub Neg Sum Clone ToCopy View UnsafeView ReshapeAlias Squeeze Unsqueeze Alias ")) {
        double factor = is_last ? factor_of(ledger, node) : 0;
        if (factor != 0)
            weight.scale *= factor;
        else
            weight.settled = max_u64(weight.settled, sequence);
    }
    return weight;
}

void weights_join(struct weight *weight, struct weight other)
{
    weight->settled = max_u64(weight->settled, other.settled);
    weight->scale += other.scale;
    weight->is_averaged |= other.is_averaged;
}
