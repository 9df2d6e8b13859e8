/* attribution.h: where a block or a node comes from, read off the calling thread's stack without the GIL.
 *
 * A loop meets the same stacks again and again, so the answers are remembered under a hash of the stack. The journal's
 * owner has a memory of its own, which needs no lock. */
#ifndef CAULK_ATTRIBUTION_H
#define CAULK_ATTRIBUTION_H

#include "capture/cpython/internals.h"

/* These need the lock, which the first may release for a while. `top` may be NULL. */
uint32_t attribution_origin(struct py_frame *top, uint64_t bytes, unsigned device);
uint32_t attribution_site(struct py_frame *top);

/* For the journal's owner, without the lock: the same for the host, or 0 for a stack that is new. */
uint32_t attribution_known_origin(uint64_t bytes);
uint32_t attribution_known_site(void);

/* With the GIL and without the lock: sites_here and sites_user_line, for callers that come at every step. */
uint32_t attribution_site_here(void);
uint32_t attribution_user_line(void);

/* Around a call during which this thread's present frames cannot move, so that they are read only once. */
void attribution_pin_stack(void);
void attribution_unpin_stack(void);

#endif
