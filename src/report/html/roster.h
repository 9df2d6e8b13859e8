/* roster.h: which of a run's processes the page lists, and which of those it draws. */
#ifndef CAULK_HTML_ROSTER_H
#define CAULK_HTML_ROSTER_H

#include "diagnose/diagnosis.h"

enum { MAX_DRAWN = 16, MAX_LISTED = 2048 };

/* The process of the headline comes first, then those with findings, then ranks before workers, the largest first. */
struct roster {
    const struct diagnosis *at[MAX_LISTED];
    size_t count;
};

void roster_fill(struct roster *roster, const struct diagnosis *run);
/* Hosts repeat each other's pids, and a snapshot's devices differ only in name. */
bool roster_is_same(const struct process *a, const struct process *b);

#endif
