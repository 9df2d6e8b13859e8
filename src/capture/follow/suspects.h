/* suspects.h: compares a tree with the censuses before it, and sets probes and searches on what has grown. It judges
 * only where to look closer: the diagnosis is not its business. */
#ifndef CAULK_SUSPECTS_H
#define CAULK_SUSPECTS_H

#include "capture/follow/search.h"

struct memory {
    uint64_t count, fanout, length, total;
};

struct suspects {
    struct map positions; /* a group's key -> its position in `memories` plus 1 */
    VEC(struct memory) memories;
};

/* Needs the tree added up, and a guard. Adds to *wanted the twigs that the trace must have. */
void suspects_follow(struct suspects *suspects, struct search *search, struct tree *tree, const struct rec_census *head,
                     struct map *wanted);
/* Leaves it empty. */
void suspects_free(struct suspects *suspects);

#endif
