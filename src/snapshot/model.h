/* model.h: what a snapshot records, in one form for all of PyTorch's layouts.
 *
 * Invariant: all sizes of segments, blocks and events add up to less than 2^62, so no sum of them overflows. Every
 * stack and site index is valid, and no string holds a control character. */
#ifndef CAULK_SNAPSHOT_MODEL_H
#define CAULK_SNAPSHOT_MODEL_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/vec.h"

struct err;
struct pickle;

enum { SNAP_MAX_DEVICES = 256, SNAP_CALLERS = 3 };

/* The first stacks, and the sites of the same index, stand for allocations without a Python frame. */
enum { SNAP_NO_STACK, SNAP_BEFORE_HISTORY, SNAP_BACKWARD, SNAP_FIRST_REAL };

/* The line to which an allocation is charged: the innermost one in the user's code. */
struct snap_site {
    const char *file;     /* NULL below SNAP_FIRST_REAL */
    const char *function; /* there, a description */
    uint32_t line;
};

/* A distinct sequence of Python frames. */
struct snap_stack {
    uint32_t site;
    uint32_t callers[SNAP_CALLERS]; /* the user's next lines outwards, then SNAP_NO_STACK */
    /* A pass is a call that loops over a model's layers or parameters: a forward pass, an optimizer's step, a
     * constructor. This identifies the place from which the outermost one was called, and is 0 outside any. */
    uint64_t pass;
};

enum snap_state { SNAP_ALLOCATED, SNAP_AWAITING_FREE, SNAP_INACTIVE };

struct snap_block {
    uint64_t address, size, requested;
    uint32_t stack;
    enum snap_state state;
};

/* One piece of memory from the driver, which the allocator cuts into blocks. */
struct snap_segment {
    uint64_t address, size, allocated, requested;
    size_t first_block, block_count;
    bool is_small, is_expandable, is_private;
};

enum snap_action {
    SNAP_ALLOC,
    SNAP_FREE_REQUESTED,
    SNAP_FREE_COMPLETED,
    SNAP_SEGMENT_ALLOC,
    SNAP_SEGMENT_FREE,
    SNAP_SEGMENT_MAP,
    SNAP_SEGMENT_UNMAP,
    SNAP_SNAPSHOT,
    SNAP_OOM,
    SNAP_OTHER_ACTION,
    SNAP_ACTION_COUNT,
};

extern const char *const snap_action_names[SNAP_ACTION_COUNT];

struct snap_event {
    uint64_t address; /* for SNAP_OOM, the bytes that the driver had free */
    uint64_t size;    /* as requested, before rounding */
    uint32_t stack;
    enum snap_action action;
};

/* What the event took from the driver, and what it gave back. */
static inline uint64_t snap_bytes_reserved(const struct snap_event *event)
{
    return event->action == SNAP_SEGMENT_ALLOC || event->action == SNAP_SEGMENT_MAP ? event->size : 0;
}

static inline uint64_t snap_bytes_returned(const struct snap_event *event)
{
    return event->action == SNAP_SEGMENT_FREE || event->action == SNAP_SEGMENT_UNMAP ? event->size : 0;
}

struct snap_device {
    VEC(struct snap_segment) segments;
    VEC(struct snap_block) blocks;
    VEC(struct snap_event) events; /* the history, oldest first; its start may have been dropped */
};

struct snap_model {
    VEC(struct snap_device) devices; /* by PyTorch's index; some may be empty */
    VEC(struct snap_site) sites;
    VEC(struct snap_stack) stacks;
    struct arena strings;
};

/* Fills a zeroed model, which does not refer to the pickle afterwards. Free it even after a failure. */
int snap_model_read(struct snap_model *model, const struct pickle *pickle, struct err *err);
void snap_model_free(struct snap_model *model);

#endif
