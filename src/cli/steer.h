/* steer.h: asks a running job for a census, or to stop, through files in its folder. */
#ifndef CAULK_STEER_H
#define CAULK_STEER_H

#include <stdint.h>

struct err;

/* Each training process raises SystemExit at the end of that step. */
int steer_stop_at(const char *folder, uint64_t step, struct err *err);
/* Does so, a little ahead, if the traces so far give a firm verdict. Returns 1 if they did, and else 0. */
int steer_stop_on_verdict(const char *folder);
/* Waits a few seconds for the answers. -ESRCH if the run has ended, -ETIMEDOUT if no process answered. */
int steer_census_now(const char *folder, struct err *err);

#endif
