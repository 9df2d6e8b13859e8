/* effect.h: what a choice does to training. It starts from what the moves claim, and errs on the side of "changed". */
#ifndef CAULK_FIT_EFFECT_H
#define CAULK_FIT_EFFECT_H

#include "diagnose/settings.h"
#include "fit/moves.h"
#include "fix/results.h"

/* What one trial shows of its training. */
struct course {
    const results *results;
    const struct settings *settings;
    uint64_t samples; /* in its first step; 0 if unknown */
    bool is_exact;    /* all its values were computed */
    bool is_half;     /* in 16 bits, whose rounding is coarse */
};

struct effect {
    enum training training; /* never unproven */
    const char *reason;     /* why it is changed; NULL if it is not */
    bool was_compared;      /* by the gradients */
};

/* Texts live in the arena. */
struct effect effect_of(struct arena *arena, const struct choice *choice, struct course before, struct course after);
const char *training_name(enum training training);

#endif
