/* knobs.h: the ways to make a job need less memory, whatever a framework calls them. */
#ifndef CAULK_KNOBS_H
#define CAULK_KNOBS_H

#include <stdbool.h>

enum knob {
    KNOB_BATCH,
    KNOB_ACCUMULATION,
    KNOB_EVAL_BATCH,
    KNOB_GATHERING, /* an evaluation's outputs go to the host */
    KNOB_NO_GRAD,
    KNOB_FREEZING, /* of a backbone that takes gradients, and is in no optimizer */
    KNOB_ZERO_GRAD,
    KNOB_CHECKPOINTING,
    KNOB_ATTENTION,
    KNOB_LOSS,                  /* in chunks */
    KNOB_SLICING,               /* an autoencoder takes its pictures one by one, or in tiles */
    KNOB_DECODER_CHECKPOINTING, /* of an autoencoder that gradients go through */
    KNOB_FUSED_STEP,
    KNOB_BUCKET_VIEWS,
    KNOB_ALLOCATOR,
    KNOB_PREFETCH,
    KNOB_SHARDING,
    KNOB_AUTOCAST,
    KNOB_8_BIT_STATE,
    KNOB_FACTORED_STATE,
    KNOB_HALF_WEIGHTS,
    KNOB_4_BIT_WEIGHTS,
    KNOB_COUNT,
    /* What else a setting can be. */
    KNOB_PACKAGE,
    KNOB_FACT,     /* a figure that the savings need */
    KNOB_TRAINING, /* must stay as it is for training to be the same */
    KNOB_NONE,
};

struct knob_row {
    const char *name; /* as in the trace */
    double cost;      /* in time, as a share of a step; it only orders the knobs */
    unsigned harm;    /* 0 if training stays as it is; the more it changes, the higher */
    enum knob group;  /* those of one group exclude one another */
};

const struct knob_row *knob_row(enum knob knob);
enum knob knob_named(const char *name);

/* How far each is turned from what the user has: 0 for not at all, the share that is kept of a batch or a slice, or
 * else 1. */
struct plan {
    double turns[KNOB_COUNT];
};

#endif
