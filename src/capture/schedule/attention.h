/* attention.h: decides which allocations get a look at their stack.
 *
 * All do, except small blocks in a step that is expected to tell nothing new. Such a block is counted like any other,
 * and has no line. A zeroed attention is close. */
#ifndef CAULK_ATTENTION_H
#define CAULK_ATTENTION_H

#include "capture/core/tuning.h"

struct attention {
    bool is_relaxed;
    uint64_t most_bytes, most_blocks; /* at any moment, and at the end of a step */
    uint64_t steps, last_rise, close_until;
};

/* `live` is what will be in use with this block. */
static inline bool attention_wants(struct attention *attention, uint64_t bytes, uint64_t live)
{
    if (live > attention->most_bytes) {
        attention->most_bytes = live;
        attention->is_relaxed = false;
    }
    return !attention->is_relaxed || bytes >= SMALL_BLOCK;
}

/* At the end of a step, with the number of blocks that it has left, and whether the next may get a census. */
void attention_next_step(struct attention *attention, uint64_t blocks, bool is_sampled);

#endif
