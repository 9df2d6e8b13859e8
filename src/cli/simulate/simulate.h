/* simulate.h: `caulk run --simulate`: runs the job, and finds out whether it would fit on the real card. */
#ifndef CAULK_SIMULATE_SIMULATE_H
#define CAULK_SIMULATE_SIMULATE_H

#include "cli/simulate/job.h"

/* Leaves the traces in the folder, with the notes from which a report gives the answer. *status is as waitpid's. */
int simulate(struct arena *arena, const struct job *job, const char *folder, int *status, struct rec_end *end,
             struct err *err);

#endif
