#include "diagnose/load.h"

#include <math.h>

#include "base/util.h"

/* What is left of a portion that a knob removes. It is not 0, so that a prediction can also turn the knob back. */
#define TRACE_LEFT 0.03
#define BLOCK_INPUTS 0.05        /* of a block's activations, which checkpointing keeps */
#define AUTOCAST_SHARE 0.6       /* norms and losses stay in float32 */
#define HALF_UNDER_AUTOCAST 0.9  /* its activations are half already */
#define QUANTIZED_SHARE 0.36     /* of 16-bit weights: embeddings stay as they are */
#define CHUNKED_LOSS 0.3         /* the logits themselves and their gradient */
#define CHECKPOINTED_DECODER 0.5 /* of its activations: one block at the full size is much of the whole */
enum { USUAL_BLOCKS = 8 };

uint64_t load_bytes(const struct load *load, enum moment moment)
{
    double bytes = 0;
    for (enum portion portion = 0; portion < PORTION_COUNT; portion++) bytes += (double)load->at[moment][portion];
    return to_u64(bytes);
}

uint64_t load_peak(const struct load *load)
{
    uint64_t peak = 0;
    for (enum moment moment = 0; moment < MOMENT_COUNT; moment++) peak = max_u64(peak, load_bytes(load, moment));
    return peak;
}

static double if_turned(const struct plan *plan, enum knob knob, double share)
{
    return plan->turns[knob] ? share : 1;
}

static double batch_share(const struct plan *plan, enum moment moment)
{
    enum knob knob = moment == MOMENT_EVALUATION ? KNOB_EVAL_BATCH : KNOB_BATCH;
    return if_turned(plan, knob, plan->turns[knob]);
}

static double activation_share(const struct load *load, const struct plan *plan, enum moment moment)
{
    return batch_share(plan, moment) * if_turned(plan, KNOB_SLICING, plan->turns[KNOB_SLICING]) *
           if_turned(plan, KNOB_DECODER_CHECKPOINTING, CHECKPOINTED_DECODER) *
           if_turned(plan, KNOB_HALF_WEIGHTS, load->has_autocast ? HALF_UNDER_AUTOCAST : 0.5) *
           if_turned(plan, KNOB_AUTOCAST, AUTOCAST_SHARE);
}

static double block_share(const struct load *load, const struct plan *plan, enum moment moment)
{
    double one_block = 1.0 / (double)(load->blocks > 1 ? load->blocks : USUAL_BLOCKS);
    double kept = moment == MOMENT_EVALUATION ? if_turned(plan, KNOB_NO_GRAD, one_block)
                                              : if_turned(plan, KNOB_CHECKPOINTING, one_block + BLOCK_INPUTS);
    return kept * if_turned(plan, KNOB_FREEZING, one_block) * activation_share(load, plan, moment);
}

static double share_of(const struct load *load, const struct plan *plan, enum moment moment, enum portion portion)
{
    const uint64_t *at = load->at[moment];
    double width = if_turned(plan, KNOB_HALF_WEIGHTS, 0.5);
    double shard = if_turned(plan, KNOB_SHARDING, 1.0 / (double)max_u64(load->ranks, 1));
    double trained = fmin(1, (double)load->trainable / (double)max_u64(at[PORTION_WEIGHTS], 1));
    bool is_lean = plan->turns[KNOB_FUSED_STEP] || plan->turns[KNOB_8_BIT_STATE] || plan->turns[KNOB_FACTORED_STATE];
    bool adds_up = load->accumulates || plan->turns[KNOB_ACCUMULATION];
    switch (portion) {
    case PORTION_WEIGHTS:
        return width * shard * (trained + (1 - trained) * if_turned(plan, KNOB_4_BIT_WEIGHTS, QUANTIZED_SHARE));
    case PORTION_GRADIENTS:
        return width * shard * if_turned(plan, KNOB_FREEZING, TRACE_LEFT) *
               (moment == MOMENT_STEP || adds_up ? 1 : if_turned(plan, KNOB_ZERO_GRAD, TRACE_LEFT));
    case PORTION_STATE:
        return shard * if_turned(plan, KNOB_8_BIT_STATE, 0.26 / width) * width *
               if_turned(plan, KNOB_FACTORED_STATE, TRACE_LEFT);
    case PORTION_BLOCKS:
        return block_share(load, plan, moment);
    case PORTION_ATTENTION:
        return block_share(load, plan, moment) * if_turned(plan, KNOB_ATTENTION, 0.1);
    case PORTION_LOSS:
        return batch_share(plan, moment) * if_turned(plan, KNOB_LOSS, CHUNKED_LOSS);
    case PORTION_BATCH:
        if (moment != MOMENT_EVALUATION) return activation_share(load, plan, moment);
        return activation_share(load, plan, moment) * if_turned(plan, KNOB_NO_GRAD, 0.5);
    case PORTION_CASTS:
        return if_turned(plan, KNOB_HALF_WEIGHTS, TRACE_LEFT);
    case PORTION_STEP:
        return width * shard * (is_lean ? TRACE_LEFT : 1);
    case PORTION_KEPT:
        /* Parts of a batch that are added up leave as much behind as the whole did. */
        if (moment != MOMENT_EVALUATION) return plan->turns[KNOB_ACCUMULATION] ? 1 : batch_share(plan, moment);
        return if_turned(plan, KNOB_GATHERING, TRACE_LEFT) * if_turned(plan, KNOB_NO_GRAD, TRACE_LEFT);
    case PORTION_UNUSED:
        return if_turned(plan, KNOB_NO_GRAD, pow(TRACE_LEFT, 3)); /* a whole data set's may be a hundred cards' worth */
    case PORTION_QUEUED:
        return batch_share(plan, moment) * if_turned(plan, KNOB_PREFETCH, 0.5);
    case PORTION_STRANDED:
        return sqrt(batch_share(plan, moment)) * if_turned(plan, KNOB_ALLOCATOR, TRACE_LEFT);
    default:
        break;
    }
    /* DDP's buckets are a second copy of the gradients. */
    double buckets = fmin(1 - TRACE_LEFT, (double)load->trainable / (double)max_u64(at[PORTION_REST], 1));
    return plan->turns[KNOB_BUCKET_VIEWS] || plan->turns[KNOB_SHARDING] ? 1 - buckets : 1;
}

/* What a plan makes a pass hold that it did not. */
static double additions(const struct load *load, const struct plan *from, const struct plan *to)
{
    const uint64_t *at = load->at[MOMENT_PASS];
    double bytes = 0;
    if (to->turns[KNOB_ACCUMULATION] && !from->turns[KNOB_ACCUMULATION])
        bytes += (double)excess(load->trainable, at[PORTION_GRADIENTS]) *
                 share_of(load, to, MOMENT_STEP, PORTION_GRADIENTS) /
                 share_of(load, from, MOMENT_STEP, PORTION_GRADIENTS);
    /* Autocast keeps a copy of each weight in half precision. */
    if (to->turns[KNOB_AUTOCAST] && !from->turns[KNOB_AUTOCAST]) bytes += (double)load->trainable / 2;
    return bytes;
}

uint64_t load_predict(const struct load *load, const struct plan *from, const struct plan *to)
{
    double peak = 0;
    for (enum moment moment = 0; moment < MOMENT_COUNT; moment++) {
        double bytes = 0;
        for (enum portion portion = 0; portion < PORTION_COUNT; portion++)
            if (load->at[moment][portion])
                bytes += (double)load->at[moment][portion] * share_of(load, to, moment, portion) /
                         share_of(load, from, moment, portion);
        peak = fmax(peak, bytes + (bytes && moment == MOMENT_PASS ? additions(load, from, to) : 0));
    }
    return to_u64(peak);
}

uint64_t load_saving(const struct load *load, struct plan plan)
{
    return excess(load_peak(load), load_predict(load, &(struct plan){.turns = {0}}, &plan));
}

void load_take_as_evaluation(struct load *load)
{
    if (load->highest != MOMENT_PASS) return;
    memcpy(load->at[MOMENT_EVALUATION], load->at[MOMENT_PASS], sizeof load->at[MOMENT_PASS]);
    memset(load->at[MOMENT_PASS], 0, sizeof load->at[MOMENT_PASS]);
    load->highest = MOMENT_EVALUATION;
    load->at[MOMENT_STEP][PORTION_KEPT] = 0;
}

void load_take_as_leaking(struct load *load, uint64_t peak)
{
    uint64_t *at = load->at[load->highest];
    at[PORTION_REST] += at[PORTION_KEPT] + excess(peak, load_peak(load));
    at[PORTION_KEPT] = 0;
}

void load_raise(struct load *load, uint64_t peak)
{
    static const enum portion elastic[] = {PORTION_BATCH, PORTION_STEP, PORTION_KEPT};
    load->at[load->highest][elastic[load->highest]] += excess(peak, load_peak(load));
}
