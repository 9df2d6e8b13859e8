/* job.h: runs the program once on the simulated machine, where it can leave no mark. */
#ifndef CAULK_SIMULATE_JOB_H
#define CAULK_SIMULATE_JOB_H

#include <signal.h>

#include "cli/program.h"
#include "cli/simulate/machine.h"
#include "diagnose/diagnosis.h"

/* What all the runs of one simulation share. */
struct job {
    const struct machine *machine;
    const struct program *program;
    const struct install *install;
    uint64_t steps;     /* to stop after, or 0 */
    bool until_verdict; /* without any of these three, it stops when it has seen enough */
    bool to_end;
    bool allows_network;
    sigset_t mask; /* the signals that were blocked when caulk started */
};

struct job_plan {
    const char *traces; /* an empty folder. NULL for a run that only measures: it has no output and keeps no traces. */
    bool is_unlimited;
    uint64_t withheld;    /* see struct machine_run */
    uint64_t least_steps; /* it does not stop by itself before these */
};

struct job_result {
    int status; /* as waitpid gives it */
    struct rec_end end;
    struct diagnosis diagnosis; /* zeroed if no process left a trace */
    struct card_outcome outcome;
    const char *refused; /* the servers that it was kept from, or NULL */
};

/* Strings live in the arena. The caller frees out->diagnosis, whatever the result. */
int job_run(struct arena *arena, const struct job *job, const struct job_plan *plan, struct job_result *out,
            struct err *err);

#endif
