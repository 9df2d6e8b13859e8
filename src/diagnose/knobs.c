#include "diagnose/knobs.h"

#include "base/util.h"

static const struct knob_row rows[] = {
    [KNOB_BATCH] = {"batch", 0.08, 0, KNOB_BATCH},
    [KNOB_ACCUMULATION] = {"accumulation", 0, 0, KNOB_ACCUMULATION},
    [KNOB_EVAL_BATCH] = {"eval-batch", 0.02, 0, KNOB_EVAL_BATCH},
    [KNOB_GATHERING] = {"gathering", 0.02, 0, KNOB_GATHERING},
    [KNOB_NO_GRAD] = {"no-grad", 0, 0, KNOB_NO_GRAD},
    [KNOB_FREEZING] = {"freezing", 0, 0, KNOB_CHECKPOINTING},
    [KNOB_ZERO_GRAD] = {"zero-grad", 0, 0, KNOB_ZERO_GRAD},
    [KNOB_CHECKPOINTING] = {"checkpointing", 0.3, 0, KNOB_CHECKPOINTING},
    [KNOB_ATTENTION] = {"attention", 0, 0, KNOB_ATTENTION},
    [KNOB_LOSS] = {"loss", 0.2, 0, KNOB_LOSS},
    [KNOB_SLICING] = {"slicing", 0.01, 0, KNOB_SLICING},
    [KNOB_DECODER_CHECKPOINTING] = {"decoder-checkpointing", 0.1, 0, KNOB_SLICING},
    [KNOB_FUSED_STEP] = {"fused-step", 0, 0, KNOB_FUSED_STEP},
    [KNOB_BUCKET_VIEWS] = {"bucket-views", 0, 0, KNOB_BUCKET_VIEWS},
    [KNOB_ALLOCATOR] = {"allocator", 0.01, 0, KNOB_ALLOCATOR},
    [KNOB_PREFETCH] = {"prefetch", 0.05, 0, KNOB_PREFETCH},
    [KNOB_SHARDING] = {"sharding", 0.4, 0, KNOB_SHARDING},
    [KNOB_AUTOCAST] = {"autocast", 0, 2, KNOB_AUTOCAST},
    [KNOB_8_BIT_STATE] = {"8-bit-state", 0.02, 3, KNOB_FUSED_STEP},
    [KNOB_FACTORED_STATE] = {"factored-state", 0.02, 5, KNOB_FUSED_STEP},
    [KNOB_HALF_WEIGHTS] = {"half-weights", 0, 6, KNOB_AUTOCAST},
    [KNOB_4_BIT_WEIGHTS] = {"4-bit-weights", 0.3, 7, KNOB_4_BIT_WEIGHTS},
    [KNOB_COUNT] = {""},
    [KNOB_PACKAGE] = {"package"},
    [KNOB_FACT] = {"fact"},
    [KNOB_TRAINING] = {"training"},
    [KNOB_NONE] = {""},
};

const struct knob_row *knob_row(enum knob knob)
{
    return &rows[knob];
}

enum knob knob_named(const char *name)
{
    for (enum knob knob = 0; name[0] && knob < KNOB_NONE; knob++)
        if (str_is(rows[knob].name, name)) return knob;
    return KNOB_NONE;
}
