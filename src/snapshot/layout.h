/* layout.h: the segments, blocks and events in a snapshot's pickle, in one form for all of PyTorch's layouts.
 *
 * Invariant: all sizes add up to less than 2^62, so no sum of them overflows. */
#ifndef CAULK_SNAPSHOT_LAYOUT_H
#define CAULK_SNAPSHOT_LAYOUT_H

#include "snapshot/stacks.h"

struct live_block {
    uint64_t address, size, requested;
    uint32_t stack;
};

struct device_history {
    struct snapshot snapshot; /* its reserve, its events without their totals, and their counts */
    VEC(struct live_block) blocks;
};

struct layout {
    struct device_history devices[SNAPSHOT_MAX_DEVICES];
    uint64_t pinned_bytes;
    stack_list stacks;
    struct trace sites; /* with their strings, and no other record */
};

/* Fills a zeroed layout, which does not refer to the pickle afterwards. Free it even after a failure. */
int layout_read(struct layout *layout, const struct pickle *pickle, struct err *err);
void layout_free(struct layout *layout);

#endif
