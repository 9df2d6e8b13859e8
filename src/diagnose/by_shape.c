#include "diagnose/by_shape.h"

#include "base/util.h"
#include "diagnose/thresholds.h"

/* A layer may join a batch's leading dimensions, and these operators do not. */
static bool keeps_rows(const char *op)
{
    static const char *const starts[] = {"matmul", "mm",   "cdist", "index", "gather", "mul",
                                         "sub",    "add_", "div",   "min",   "max"};
    for (size_t i = 0; op && i < COUNT_OF(starts); i++)
        if (str_starts(op, starts[i])) return true;
    return op && str_is(op, "add");
}

/* Such a sample has neither tokens nor heads. */
static bool are_features(const struct tensor_shape *input)
{
    return input->rank == 2 && input->dtype && strstr(input->dtype, "float");
}

/* Inside a model, a sample may have a row for each token or head. */
static bool has_rows_by_sample(const struct tensor *tensor, const struct tensor_shape *input, uint64_t samples)
{
    uint64_t rows = tensor->shape.sizes[0];
    bool is_flat = tensor->shape.rank == 2 && are_features(input);
    return rows <= samples || (tensor->module && !is_flat && rows % samples == 0);
}

const struct tensor *by_shape_apart_from_batch(const struct diagnosis *d)
{
    const struct peak *peak = &d->peak;
    const struct tensor *request = &peak->request;
    const struct tensor_shape *input = &peak->batch.shape;
    uint64_t samples = input->rank ? input->sizes[0] : setting_number(settings_for(&d->settings, KNOB_BATCH));
    /* A loss is computed outside the model, and may have a row for each token. */
    uint64_t tokens = samples * (input->rank > 1 && !are_features(input) ? input->sizes[1] : 1);
    bool may_be_loss = !request->module && (d->activity == ACTIVITY_TRAINING || request->shape.sizes[0] <= tokens);
    if (!samples || peak->moment.phase != PHASE_FORWARD || request->shape.rank < 2 || !keeps_rows(request->op) ||
        may_be_loss || has_rows_by_sample(request, input, samples))
        return NULL;
    return REACHES(request->bytes, MAIN_SHARE, peak->moment.bytes + request->bytes) ? request : NULL;
}

struct remedy by_shape_in_chunks(const struct diagnosis *d)
{
    const struct tensor *request = by_shape_apart_from_batch(d);
    if (!request || !request->at || !d->peak.where || !str_is(request->at, d->peak.where)) return (struct remedy){0};
    uint64_t bytes = request->bytes;
    vec_each (tensor, &d->peak.largest)
        if (tensor->at && str_is(tensor->at, request->at)) bytes += tensor->bytes * max_u64(tensor->count, 1);
    return (struct remedy){MESSAGE(LOWER_BY_CHUNKS, .at = request->at, .count = request->shape.sizes[0]),
                           to_u64(NEARLY_ALL * (double)bytes), .is_unsure = true};
}

static bool is_every_pair(const struct tensor *tensor, const struct tensor_shape *input)
{
    const uint64_t *sizes = tensor->shape.sizes;
    bool is_elementwise = tensor->op && (str_ends(tensor->op, "_loss") || str_is(tensor->op, "sub"));
    return is_elementwise && tensor->at && tensor->shape.rank == 2 && sizes[0] == sizes[1] && input->rank > 1 &&
           sizes[0] == input->sizes[0] && sizes[0] != input->sizes[1];
}

/* Predictions of shape (N, 1) against targets of shape (N,). */
struct remedy by_shape_broadcast(const struct diagnosis *d)
{
    const struct peak *peak = &d->peak;
    const struct tensor *pairs = is_every_pair(&peak->request, &peak->batch.shape) ? &peak->request : NULL;
    uint64_t bytes = pairs ? pairs->bytes : 0;
    vec_each (tensor, &peak->largest) {
        if (!is_every_pair(tensor, &peak->batch.shape)) continue;
        bytes += tensor->bytes * max_u64(tensor->count, 1);
        pairs = tensor;
    }
    if (!pairs || !REACHES(bytes, MAIN_SHARE, peak->moment.bytes + peak->moment.requested)) return (struct remedy){0};
    bool is_loss = str_ends(pairs->op, "_loss");
    return (struct remedy){
        MESSAGE(LOWER_BY_MATCHING_SHAPES, .at = pairs->at, .count = pairs->shape.sizes[0], .flag = is_loss),
        excess(peak->load.at[peak->load.highest][PORTION_BATCH],
               excess(peak->moment.bytes + peak->moment.requested, bytes)),
        .is_unsure = !is_loss};
}

/* How many times as large the peak's batch is as an earlier one, in its rows or in the rest. 0 unless it is far larger.
 */
static uint64_t jump_of_batch(const struct peak *peak, bool in_rows)
{
    enum { LEAST_JUMP = 4 };
    const struct tensor_shape *now = &peak->batch.shape, *before = &peak->batch.shorter;
    if (!peak->batch.varies || peak->load.highest != MOMENT_PASS || peak->batch.shorter_step > peak->moment.step)
        return 0;
    double rows = (double)now->sizes[0] / (double)max_u64(before->sizes[0], 1), rest = 1;
    for (size_t i = 1; i < now->rank; i++) rest *= (double)now->sizes[i] / (double)max_u64(before->sizes[i], 1);
    return (in_rows ? rest : rows) == 1 && rows * rest >= LEAST_JUMP ? to_u64(rows * rest) : 0;
}

struct remedy by_shape_long_samples(const struct diagnosis *d)
{
    uint64_t jump = jump_of_batch(&d->peak, false);
    if (!jump) return (struct remedy){0};
    return (struct remedy){MESSAGE(LOWER_BY_DROPPING_OUTLIERS, .count = jump),
                           load_saving(&d->peak.load, (struct plan){.turns[KNOB_BATCH] = 1 / (double)jump}),
                           HARM_OF_CROPPING};
}

/* Training seldom changes its rows by so much. A picture that is rendered beside it does. */
struct remedy by_shape_recorded_preview(const struct diagnosis *d)
{
    const struct peak *peak = &d->peak;
    uint64_t jump = jump_of_batch(peak, true);
    if (!jump || peak->moment.phase != PHASE_FORWARD || !peak->moment.before_forward) return (struct remedy){0};
    uint64_t graphs = excess(load_peak(&peak->load), excess(peak->moment.bytes, peak->parts[CATEGORY_ACTIVATIONS]));
    return (struct remedy){MESSAGE(LOWER_BY_UNRECORDED_PREVIEW, .count = jump), graphs, .is_unsure = true};
}

static const struct branch *dominant_layer(const struct branch *branch, uint64_t weights)
{
    for (const struct branch *child = branch->first; child; child = child->next)
        if (child->copies < 2 && REACHES(child->parts[CATEGORY_PARAMETERS], NEARLY_ALL, weights))
            return dominant_layer(child, weights);
    return branch;
}

/* As after a picture's whole feature map has been flattened. */
struct remedy by_shape_wide_layer(const struct diagnosis *d)
{
    const struct peak *peak = &d->peak;
    const struct branch *layer = dominant_layer(&peak->tree, peak->parts[CATEGORY_PARAMETERS]);
    const struct tensor *weight = by_shape_dominant_weight(peak);
    if (!str_is(layer->type, "Linear") || !weight || weight->shape.rank != 2 ||
        weight->shape.sizes[1] < MANY_ITEMS * weight->shape.sizes[0])
        return (struct remedy){0};
    uint64_t halved = load_saving(&peak->load, (struct plan){.turns[KNOB_HALF_WEIGHTS] = 1});
    return (struct remedy){
        MESSAGE(LOWER_BY_NARROWER_LAYER, .name = layer->path, .size = layer->parts[CATEGORY_PARAMETERS]),
        to_u64(2 * NEARLY_ALL * (double)halved), knob_row(KNOB_AUTOCAST)->harm, .is_unsure = true};
}

const struct tensor *by_shape_dominant_weight(const struct peak *peak)
{
    vec_each (tensor, &peak->largest)
        if (tensor->category != CATEGORY_PARAMETERS && tensor->category <= CATEGORY_STATE && peak->load.trainable &&
            REACHES(tensor->bytes, LARGE_SHARE, peak->load.trainable))
            return tensor;
    return NULL;
}
