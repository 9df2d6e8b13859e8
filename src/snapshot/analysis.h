/* analysis.h: what a snapshot shows, device by device. The presenters only put this into words.
 *
 * Time is counted in moments: moment n is the state after the first n events of a device's history. Bytes "in use"
 * are requested bytes, because the history records no others. */
#ifndef CAULK_SNAPSHOT_ANALYSIS_H
#define CAULK_SNAPSHOT_ANALYSIS_H

#include "base/util.h"
#include "snapshot/model.h"

#define SNAP_NEVER UINT32_MAX

enum {
    SNAP_MIN_STEPS = 5, /* one to warm up, and four to compare */
};

/* One allocation. It is alive from moment `born` up to, but not at, moment `died`. */
struct snap_life {
    uint64_t bytes;   /* as requested */
    uint64_t rounded; /* its block's size; a lower bound once the block is gone */
    uint32_t born;    /* 0 if it is older than the history */
    uint32_t died;
    uint32_t stack;
    bool is_held; /* in the snapshot's segments */
};

/* What one site allocated. */
struct snap_line {
    uint32_t site;
    uint64_t total; /* within the history, freed or not */
    uint64_t at_peak, at_oom, held;
    struct vote stack; /* the one behind most of at_peak, if one is */
};

/* The segments at the moment of the snapshot. */
struct snap_reserve {
    uint64_t reserved, allocated, requested, awaiting_free;
    uint64_t free_in_whole; /* in segments with no live block */
    uint64_t free_in_split; /* between live blocks */
    uint64_t largest_free;
    uint64_t releasable; /* by empty_cache() */
    size_t segments, blocks[SNAP_INACTIVE + 1];
    bool is_expandable;
};

enum snap_oom_reason {
    SNAP_OOM_FULL,       /* little or nothing is lost to fragmentation */
    SNAP_OOM_FRAGMENTED, /* enough is free, but not in one piece */
    SNAP_OOM_LIMITED,    /* the driver had room, so something else said no */
};

/* The last request that failed. */
struct snap_oom {
    size_t count; /* of all failures; the rest is valid only if there is one */
    uint32_t moment, site;
    uint64_t request, device_free, in_use, reserved, cached;
    enum snap_oom_reason reason;
    bool is_survived; /* later allocations succeeded */
};

struct snap_steps {
    VEC(uint32_t) starts; /* moments, at the same place in each step */
    bool is_one_pass;     /* the repeats never leave one pass, so they may be its layers and not steps */
};

enum snap_verdict { SNAP_STEADY, SNAP_INCONCLUSIVE, SNAP_GROWING };

/* Why a verdict is inconclusive. */
enum snap_doubt { SNAP_NO_DOUBT, SNAP_NO_HISTORY, SNAP_NO_STEPS, SNAP_FEW_STEPS, SNAP_ONE_PASS, SNAP_LATE_RISE };

struct snap_rise {
    uint32_t site;
    uint64_t bytes, per_step;
};

struct snap_growth {
    enum snap_verdict verdict;
    enum snap_doubt doubt;
    size_t steps;
    uint64_t bytes, per_step;    /* sums over `rises` */
    VEC(struct snap_rise) rises; /* fastest first: the leaks, or the suspects of an inconclusive verdict */
};

struct snap_analysis {
    size_t index; /* of the device */
    const struct snap_device *device;
    size_t actions[SNAP_ACTION_COUNT];
    VEC(struct snap_life) lives; /* by birth */
    VEC(uint64_t) levels;        /* bytes in use at each moment */
    uint32_t peak_moment;
    VEC(struct snap_line) lines; /* largest at the peak first */
    struct snap_reserve reserve;
    struct snap_oom oom;
    struct snap_steps steps;
    struct snap_growth growth;
};

struct snapshot {
    struct snap_model model;
    VEC(struct snap_analysis) devices; /* those that were used */
    const struct snap_analysis *worst; /* the one that gives the verdict; NULL if there is none */
    VEC(const char *) blind_spots;
};

static inline bool snap_has_history(const struct snap_analysis *analysis)
{
    return analysis->actions[SNAP_ALLOC] > 0;
}

static inline bool snap_is_alive(const struct snap_life *life, uint32_t moment)
{
    return life->born <= moment && moment < life->died;
}

static inline uint64_t snap_peak(const struct snap_analysis *analysis)
{
    return analysis->levels.at[analysis->peak_moment];
}

/* The stages, in order. Each fills the fields that it is named after. */
void snap_find_lives(struct snap_analysis *analysis); /* also actions, levels and peak_moment */
void snap_find_reserve(struct snap_analysis *analysis);
void snap_find_oom(struct snap_analysis *analysis, const struct snap_model *model);
void snap_find_lines(struct snap_analysis *analysis, const struct snap_model *model);
void snap_find_steps(struct snap_analysis *analysis, const struct snap_model *model);
void snap_find_growth(struct snap_analysis *analysis, const struct snap_model *model);

/* The bytes that fragmentation wastes, or 0 if they are too few for a finding. */
uint64_t snap_fragmented_bytes(const struct snap_analysis *analysis);
/* The bytes kept for reuse, or 0 if they are too few for a note or are reported as fragmented. */
uint64_t snap_noteworthy_reserve(const struct snap_analysis *analysis);

#endif
