/* lives.h: joins a device's history and its final blocks into allocations with a birth and a death.
 *
 * Moment n is the state after the first n events. The history may begin late, end before the snapshot, or lack frees.
 * Whatever it holds, no life dies before its birth, so no total is negative. */
#ifndef CAULK_SNAPSHOT_LIVES_H
#define CAULK_SNAPSHOT_LIVES_H

#include "snapshot/layout.h"

#define NEVER UINT32_MAX

/* One allocation. It is alive from moment `born` up to, but not at, moment `died`. */
struct life {
    uint64_t bytes;   /* as requested */
    uint64_t rounded; /* its block's size; a lower bound once the block is gone */
    uint32_t born;    /* 0 if it is older than the history */
    uint32_t died;
    uint32_t stack;
    bool is_held; /* in the snapshot's segments */
};

typedef VEC(struct life) life_list;

static inline bool life_covers(const struct life *life, uint64_t moment)
{
    return life->born <= moment && moment < life->died;
}

/* In the order of their births. Also fills in the snapshot's totals: at the start, after each event and at the peak. */
life_list lives_find(struct device_history *device);

#endif
