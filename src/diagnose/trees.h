/* trees.h: structures whose parts hold more of their own kind, as a search tree, a trie or linked blocks do.
 *
 * Such a structure grows at ever new places, so no one group in it stays the same objects while it gains. */
#ifndef CAULK_TREES_H
#define CAULK_TREES_H

#include "graph/retention.h"

/* By vertex: whether it is a root, from which the same step is taken at several depths. */
const bool *trees_roots(struct arena *arena, const struct retention *r);
/* How many objects of the same type as `part` lie beneath the root. */
uint64_t trees_count(const struct retention *r, uint32_t root, uint32_t part);

#endif
