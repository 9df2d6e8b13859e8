/* steps.h: counts the program's steps, and does at each what is due: a sample, the probes, a census.
 *
 * Steps come from the best source that is active: the program's own marks, else the optimizer, else backward calls,
 * else the turns of a loop. Each source is a clock with its own count. */
#ifndef CAULK_STEPS_H
#define CAULK_STEPS_H

#include "capture/cpython/internals.h"
#include "trace/records.h"

/* For the allocation hooks, under the lock and without the GIL. `top` may be NULL. */
void steps_observe_allocation(struct py_frame *top);
/* How many more can go by before their stacks must be looked at, for the turns of a loop. */
uint64_t steps_patience(void);
/* For those that did go by, with the most that was in use among them. */
void steps_observe_batch(uint64_t forward_allocations, uint64_t highest);
void steps_observe_failure(unsigned device, uint64_t requested, uint32_t site, unsigned phase);
/* After any of these, outside the lock: asks for a safe point if one is due. */
void steps_request_safe_point(void);

/* The rest need the GIL. */
void steps_mark(void);
void steps_optimizer_stepped(void);
void steps_backward_began(void);
void steps_backward_ended(void);
/* Sets a census's clock and step to the present. */
void steps_date(struct rec_census *head);
/* Writes everything that is pending to the file. */
void steps_flush(void);
/* The same, with the steps since the last sample and a last look at what is left. */
void steps_finish(void);
void steps_forget(void);

#endif
