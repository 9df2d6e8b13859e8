/* measure.h: one trial of `caulk fit`, and whether the program fitted in it. */
#ifndef CAULK_CLI_MEASURE_H
#define CAULK_CLI_MEASURE_H

#include "cli/fix/search.h"
#include "fit/effect.h"

/* How far a trial runs. */
struct bounds {
    uint64_t steps; /* exactly these, if the user says so */
    bool to_end;
    /* Else it takes shortcuts after the steps, and is stopped after both. */
    uint64_t least_steps;
    double seconds;
};

enum fit_outcome { FIT_FITS, FIT_GROWS, FIT_TOO_LARGE, FIT_FAILS };

/* What _boot/caulk_fit.py counted. Each is 0 if it is unknown. */
struct tally {
    double work, pace; /* multiplications, and seconds, for each number of input */
    uint64_t samples, rows;
    uint64_t hastened_step, items_seen, items;
    bool had_longest, has_evaluated, peak_is_evaluation, is_half, ended_at_saving;
};

struct measure {
    const struct trial *trial;
    enum fit_outcome outcome;
    struct demand
        demand;    /* on real hardware only `reserved` and `allocated`, which on the host are the resident size */
    uint64_t room; /* for tensors; 0 if unknown */
    struct load load;
    struct tally tally;
    bool is_exact, is_whole; /* its values were computed; it ran to its end with no shortcut */
    bool has_filled_host;    /* and died of that, beside a simulated card that had room */
    struct remarks unreached;
    struct text survey;
};

/* On a simulated card it fits only if it does so with all that is in doubt withheld. `is_unlimited` lifts that card's
 * limit, to learn what the program needs; then a program that is too large may still fit. *out lives in the search. */
int measure_run(struct search *search, struct variant variant, struct bounds bounds, bool is_unlimited,
                struct measure **out, struct err *err);
struct course measure_course(const struct measure *measure);
/* "fits in 20.1 GB", or what else became of it. */
const char *measure_outcome(struct arena *arena, const struct measure *measure);
/* For a trial that was to show what the program needs: fails, with its last words, if it did not. */
int measure_check(struct search *search, const struct measure *measure, struct err *err);

#endif
