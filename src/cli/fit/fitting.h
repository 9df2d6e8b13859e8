/* fitting.h: what `caulk fit` has run and found so far. It is whole after each trial, so Ctrl-C can show it. */
#ifndef CAULK_CLI_FITTING_H
#define CAULK_CLI_FITTING_H

#include "cli/fit/measure.h"
#include "cli/fix/search.h"
#include "fit/planner.h"
#include "fit/range.h"

/* A version of the program that was run. */
struct option {
    const char *change;
    struct patch patch;
    struct program program;
    const char **environment; /* NAME=VALUE, up to a NULL; may be NULL */
    const struct measure *measure;
    struct effect effect;
    double price;
    struct diffs diffs;
};

struct fitting {
    struct search search; /* has the trials and the arena. Its own work is to cure leaks. */
    struct bounds bounds;
    size_t most_options;
    const struct measure *original; /* NULL until it has run. With --vary, that of the answer. */
    bool fits;                      /* as it is */
    struct option cure;             /* what all options start from; without a `change` if there is no leak to cure */
    struct planner planner;
    VEC(struct option *) options; /* that fit, the best first */
    struct option *floor;         /* the last resort, if it was run and is too large */
    VEC(struct range) ranges;
    const char *next_up; /* what became of the next value above the answer */
};

#endif
