/* sources.h: decides which of the program's events end a step.
 *
 * Steps come from the best source that is active: the program's own marks, else the optimizer, else backward calls,
 * else the turns of a loop. A lesser source counts only once the better ones have been silent for unusually long. */
#ifndef CAULK_SOURCES_H
#define CAULK_SOURCES_H

#include "capture/cpython/internals.h"

/* For the allocation hooks, under the lock and without the GIL. `top` may be NULL. */
void sources_observe_allocation(struct py_frame *top);
/* How many can go by before their stacks must be looked at, for the turns of a loop: after a backward pass, and now. */
uint64_t sources_patience(void);
uint64_t sources_patience_left(void);
/* For those that did go by, with the most that was in use among them. */
void sources_observe_batch(uint64_t forward_allocations, uint64_t highest);
void sources_observe_failure(unsigned device, uint64_t requested, uint32_t site, unsigned phase);
/* For the journal's marks. */
void sources_book_optimizer(void);
void sources_book_backward(bool begins);
/* After any of these, outside the lock: asks for a safe point if one is due. */
void sources_request_safe_point(void);

/* The rest need the GIL. */
void sources_optimizer_stepped(void);
void sources_backward_began(void);
void sources_backward_ended(void);
void sources_forget(void);

#endif
