/* load.h: a job's memory at the moments that decide whether it fits, and what each knob would make of it.
 *
 * The advice of a report and the search of `caulk fit` both predict by this. */
#ifndef CAULK_LOAD_H
#define CAULK_LOAD_H

#include <stdint.h>

#include "diagnose/knobs.h"

enum moment { MOMENT_PASS, MOMENT_STEP, MOMENT_EVALUATION, MOMENT_COUNT };

/* By what makes them smaller. */
enum portion {
    PORTION_WEIGHTS,
    PORTION_GRADIENTS,
    PORTION_STATE,
    PORTION_BLOCKS,    /* activations inside the model's repeated blocks */
    PORTION_ATTENTION, /* of those, what attention itself made */
    PORTION_LOSS,
    PORTION_BATCH,  /* the other activations, a pass's temporaries, and the batch */
    PORTION_STEP,   /* the optimizer's temporaries */
    PORTION_CASTS,  /* autocast's copies of the weights */
    PORTION_KEPT,   /* by earlier steps */
    PORTION_UNUSED, /* graphs of an evaluation's earlier batches */
    PORTION_QUEUED,
    PORTION_STRANDED, /* reserved and free, in pieces */
    PORTION_REST,
    PORTION_COUNT
};

/* All fields are uint64_t, so that it can be stored as a list of numbers. */
struct load {
    uint64_t at[MOMENT_COUNT][PORTION_COUNT]; /* all 0 for a moment that the job does not have */
    uint64_t highest;                         /* the moment that was measured part by part */
    uint64_t trainable, blocks, ranks;
    uint64_t accumulates; /* so that gradients are there during a forward pass */
    uint64_t has_autocast;
    uint64_t is_partial; /* the run died, and may need more than this */
};

uint64_t load_bytes(const struct load *load, enum moment moment);
/* Of its highest moment. */
uint64_t load_peak(const struct load *load);
/* The peak under the plan `to`, of a load that was measured under `from`. */
uint64_t load_predict(const struct load *load, const struct plan *from, const struct plan *to);
/* What the plan takes off the peak of a load that was measured as the user has it. */
uint64_t load_saving(const struct load *load, struct plan plan);
/* Says that the highest moment was in an evaluation, which a trace alone does not show. */
void load_take_as_evaluation(struct load *load);
/* Says that what earlier steps kept, and all that came later up to this peak, is a leak's, which no knob shrinks. */
void load_take_as_leaking(struct load *load, uint64_t peak);
/* Makes the highest moment come to at least this, which was measured without its parts. */
void load_raise(struct load *load, uint64_t peak);

#endif
