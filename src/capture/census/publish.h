/* publish.h: writes a finished tree to the trace. Small twigs are folded into their parents, so that a census stays
 * small however large the heap is. */
#ifndef CAULK_PUBLISH_H
#define CAULK_PUBLISH_H

#include "capture/census/tree.h"

/* `wanted` has the twigs that are written whatever their size. Sets the counts in *head, but does not write it. */
void publish_tree(struct tree *tree, const struct map *wanted, struct rec_census *head);
/* The ledger's largest sites, with what the tree did not reach of each. */
void publish_rows(const struct tree *tree, struct rec_census *head);

#endif
