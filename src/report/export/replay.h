/* replay.h: a trace's totals, retold as allocations and frees.
 *
 * A trace knows the live tensor bytes of each origin, a line and a category, only at some moments: its anatomies, or
 * without any its censuses. An origin that has grown since the last moment gets a block for the difference, and one
 * that has shrunk loses its newest blocks.
 *
 * Invariant: at each REPLAY_MOMENT an origin's live blocks add up to its bytes in the trace. Frees come first, so the
 * total between two moments is never above both. */
#ifndef CAULK_EXPORT_REPLAY_H
#define CAULK_EXPORT_REPLAY_H

#include "trace/reader.h"

#define REPLAY_UNKNOWN "unknown"

struct replay_frame {
    const char *file, *function; /* the file is "" for no frame */
    uint64_t line;
};

struct replay_origin {
    struct replay_frame frames[2]; /* innermost first: the library's, then the user's */
    const char *category;
};

struct replay_block {
    const struct replay_origin *origin;
    uint64_t address, bytes; /* the address is made up, and is never used again */
    bool is_live;
    struct replay_block *older; /* the origin's live block before this one */
};

enum replay_action { REPLAY_ALLOC, REPLAY_FREE, REPLAY_MOMENT, REPLAY_FAILURE };

struct replay_event {
    enum replay_action action;
    uint64_t time_us; /* since the epoch */
    const char *moment;
    const struct replay_block *block; /* for the first two actions */
    uint64_t requested, device_free;  /* for REPLAY_FAILURE */
};

/* One device of one process. */
struct replay_lane {
    const char *name;
    VEC(struct replay_event) events;
};

/* A zeroed replay is empty. It does not refer to the traces. */
struct replay {
    VEC(struct replay_lane) lanes;
    uint64_t addresses_used;
    struct arena arena;
};

void replay_add(struct replay *replay, const struct trace *trace);
void replay_free(struct replay *replay);

#endif
