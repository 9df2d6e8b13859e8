/* verdict.h: the last word on a process or a run. `steady` is what is left when there is no leak and no doubt. */
#ifndef CAULK_VERDICT_H
#define CAULK_VERDICT_H

#include "diagnose/diagnosis.h"

/* Makes the verdict inconclusive unless a leak is found. The first reason stays. */
void verdict_doubt(struct diagnosis *d, struct message why);
/* The same for a rise, told by one of the ROSE_ messages, that `wait` more steps would settle. */
void verdict_doubt_rise(struct diagnosis *d, uint64_t steps, struct message rose, double onset, double wait);
/* Sets the verdict, makes the words and sorts the findings. */
void verdict_settle(struct diagnosis *d);

#endif
