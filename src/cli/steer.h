/* steer.h: asks a running job for a census, or to stop, through files in its folder. */
#ifndef CAULK_STEER_H
#define CAULK_STEER_H

#include <stdbool.h>
#include <stdint.h>

struct diagnosis;
struct err;

/* Each training process raises SystemExit at the end of that step. */
int steer_stop_at(const char *folder, uint64_t step, struct err *err);
/* Does so, a little ahead, if the run so far passes the test. Returns that step, or 0. */
typedef bool steer_test(const struct diagnosis *run, uint64_t steps, double seconds_in_loop);
uint64_t steer_stop_when(const char *folder, steer_test *is_enough);
/* The same, once the verdict is firm. Returns 1 if it is, and else 0. */
int steer_stop_on_verdict(const char *folder);
/* Waits a few seconds for the answers. -ESRCH if the run has ended, -ETIMEDOUT if no process answered. */
int steer_census_now(const char *folder, struct err *err);

#endif
