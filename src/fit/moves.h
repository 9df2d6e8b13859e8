/* moves.h: the changes that could make a program fit, as python/caulk/fit proposes them. */
#ifndef CAULK_FIT_MOVES_H
#define CAULK_FIT_MOVES_H

#include <stddef.h>

#include "diagnose/knobs.h"

/* What a change does to the results, from the best. An unproven one counts as changed unless a comparison clears it. */
enum training { TRAINING_SAME, TRAINING_ROUNDING, TRAINING_UNPROVEN, TRAINING_CHANGED };

/* One way to turn one knob. Texts are "" where there is none. */
struct move {
    enum knob knob;
    double turn;      /* as in struct plan */
    bool accumulates; /* a smaller batch comes with more of them in a step */
    enum training training;
    const char *change, *reason; /* as the user would make it; why training changes, or may */
    const char *setting;         /* the name of one that has another value if the move has worked */
    const char *family;          /* moves that differ only in their numbers work or fail together */
    bool is_banned, has_run;
};

/* At most one move of each group of knobs. */
struct choice {
    struct move *moves[KNOB_COUNT];
    size_t count;
};

#endif
