/* snapshot.h: the diagnosis of a PyTorch snapshot. Each device is a member of the run, as a process otherwise is. */
#ifndef CAULK_DIAGNOSE_SNAPSHOT_H
#define CAULK_DIAGNOSE_SNAPSHOT_H

#include "diagnose/diagnosis.h"

enum failure_reason {
    FAILURE_FULL,       /* little or nothing is lost to fragmentation */
    FAILURE_FRAGMENTED, /* enough is free, but not in one piece */
    FAILURE_LIMITED,    /* the driver had room, so something else said no */
};

struct allocating_line {
    struct location at; /* without a file, its function is a description */
    struct snapshot_line bytes;
    uint64_t risen, per_step; /* a leak's, or under an inconclusive verdict a suspect's */
};

struct snapshot_facts {
    struct snapshot is; /* of its events and lines, only the counts */
    struct allocating_line *lines;
    struct location callers[SNAPSHOT_CALLERS], failed_at;
    enum failure_reason failure_reason;
    uint64_t risen, per_step; /* sums over the lines */
};

/* Fills a zeroed diagnosis. */
void snapshot_diagnose(struct diagnosis *out, const struct trace *trace);
/* Draws the whole snapshot's verdict and findings from its devices', and leaves the findings unsorted. */
void snapshot_conclude(struct diagnosis *run);

#endif
