/* trials.h: runs a version of the program for a bounded number of steps, and gathers what it is judged by. */
#ifndef CAULK_TRIALS_H
#define CAULK_TRIALS_H

#include "cli/config.h"
#include "cli/fix/sandbox.h"
#include "fix/patch.h"
#include "fix/proof.h"

struct trials {
    struct sandbox sandbox;
    struct config config;
    uint64_t last_step;   /* of every trial; 0 while the program runs to its end */
    double patience;      /* seconds until a trial counts as hung; 0 until the original has run */
    bool records_outputs; /* of modules, in a program that has no loss to compare */
    size_t count;
    size_t number; /* this and the label are of the trial that trials_tell speaks of */
    const char *label;
};

/* The first, of the program as it is. It settles how long all the others run. */
int trials_run_original(struct trials *trials, struct trial *out, struct err *err);
/* `marked` is what runs, and `clean` is the same without caulk's marks: what findings quote. The caller frees *out
 * whatever the result. */
int trials_run(struct trials *trials, const char *label, const struct patch *marked, const struct patch *clean,
               struct trial *out, struct err *err);
/* Runs only until the probes in the sources have seen enough. What they saw stays in the trial's folder. */
int trials_probe(struct trials *trials, const char *label, const struct patch *probed, struct err *err);
/* Ends the running trial's line on stderr. */
void trials_tell(struct trials *trials, bool is_good, const char *outcome);

#endif
