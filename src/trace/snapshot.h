/* snapshot.h: what one of PyTorch's snapshots tells of a device beyond a trace's records. No file of caulk's holds it.
 *
 * Bytes "in use" are as requested, before rounding, because the allocator's history records no others. */
#ifndef CAULK_TRACE_SNAPSHOT_H
#define CAULK_TRACE_SNAPSHOT_H

#include <stdint.h>

#include "base/vec.h"

enum { SNAPSHOT_MAX_DEVICES = 256, SNAPSHOT_CALLERS = 3 };
/* For a verdict: one to warm up, and four to compare. */
enum { SNAPSHOT_LEAST_STEPS = 5 };
/* The number of cuda:0 in the records. */
enum { SNAPSHOT_FIRST_DEVICE = 256 };
/* The allocator's two units: of segments for small and medium requests, and of pages in expandable segments. */
enum { ALLOCATOR_SMALL_UNIT = 2 << 20, ALLOCATOR_LARGE_UNIT = 20 << 20 };

enum block_state { BLOCK_ALLOCATED, BLOCK_AWAITING_FREE, BLOCK_INACTIVE, BLOCK_STATE_COUNT };

enum allocator_action {
    ACTION_ALLOC,
    ACTION_FREE_REQUESTED,
    ACTION_FREE_COMPLETED,
    ACTION_SEGMENT_ALLOC,
    ACTION_SEGMENT_FREE,
    ACTION_SEGMENT_MAP,
    ACTION_SEGMENT_UNMAP,
    ACTION_SNAPSHOT,
    ACTION_OOM,
    ACTION_OTHER,
    ACTION_COUNT,
};

/* These two give PyTorch's names. */
static inline const char *block_state_name(enum block_state state)
{
    static const char *const names[BLOCK_STATE_COUNT] = {"active_allocated", "active_pending_free", "inactive"};
    return names[state];
}

static inline const char *action_name(enum allocator_action action)
{
    static const char *const names[ACTION_COUNT] = {"alloc",        "free_requested", "free_completed", "segment_alloc",
                                                    "segment_free", "segment_map",    "segment_unmap",  "snapshot",
                                                    "oom",          "other"};
    return names[action];
}

struct allocator_event {
    enum allocator_action action;
    uint32_t site, stack; /* of a request. The stack's number tells apart the ways to one site. */
    uint64_t bytes, address, device_free;
    uint64_t in_use, reserved; /* after it */
};

/* The segments, which are the pieces of memory from the driver, when the snapshot was taken. */
struct reserve {
    uint64_t reserved, allocated, requested, awaiting_free;
    uint64_t free_in_whole; /* in segments with no live block */
    uint64_t free_in_split; /* between live blocks */
    uint64_t largest_free;
    uint64_t releasable; /* by empty_cache() */
    uint64_t segments, blocks[BLOCK_STATE_COUNT];
    bool is_expandable;
};

/* The last request that failed, if `actions` counts any. */
struct failed_request {
    struct allocator_event event;
    uint64_t position; /* among the events */
    uint64_t cached;   /* reserved and free at that moment */
    bool is_survived;  /* later allocations succeeded */
};

/* What one site allocated. A site without a file has a description as its function, and site 0 is all other lines. */
struct snapshot_line {
    uint64_t site;
    uint64_t total; /* within the history, freed or not */
    uint64_t at_peak, at_failure, held;
};

struct snapshot {
    uint64_t device; /* 0 if PyTorch had memory on none */
    struct reserve reserve;
    VEC(struct allocator_event) events; /* the history, oldest first; its start may have been dropped */
    uint64_t actions[ACTION_COUNT];
    uint64_t start_bytes, start_reserved, peak_bytes, peak_event;
    struct failed_request failure;
    VEC(struct snapshot_line) lines;    /* largest at the peak first. They add up to the peak, and to what is held. */
    uint32_t callers[SNAPSHOT_CALLERS]; /* sites, then 0: the user's lines outwards from the first of those */
    uint64_t steps;
    uint64_t pinned_bytes; /* on the host, if the snapshot lists them; only the first device has them */
    bool is_one_pass;      /* the steps never leave one pass over the model, so they may be its layers */
    bool has_stacks;
};

static inline bool snapshot_has_history(const struct snapshot *snapshot)
{
    return snapshot->actions[ACTION_ALLOC] > 0;
}

#endif
