/* attribution.h: where a block or a node comes from, read off the calling thread's stack without the GIL.
 *
 * A loop meets the same stacks again and again, so the answers are remembered under a hash of the whole stack. Needs
 * the lock. */
#ifndef CAULK_ATTRIBUTION_H
#define CAULK_ATTRIBUTION_H

#include "capture/run/capture.h"

/* The operator can be asked for only outside the lock. */
struct native_stack {
    const void *top;
    bool is_unwound;
    uint32_t op;
};

/* Sets the block's origin. False, with nothing set, if the caller is to unwind the native stack and ask again. */
bool attribution_origin(struct capture *capture, struct block *block, struct native_stack native);
uint32_t attribution_site(struct capture *capture);

#endif
