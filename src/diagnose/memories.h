/* memories.h: judges each kind of memory by itself, and gives the headline to the one that is nearest its limit. */
#ifndef CAULK_MEMORIES_H
#define CAULK_MEMORIES_H

#include "diagnose/evidence.h"

/* After the rules, and before the verdict. */
void memories_judge(const struct evidence *e);
/* Adds to the run's forecast what its other processes take of the same limit. */
void memories_share(struct diagnosis *run);

#endif
