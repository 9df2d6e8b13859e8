/* trees.h: structures that grow at ever new places: a search tree, a trie, linked blocks, a table that gains lists.
 *
 * The root soon has most of the members that it will get, and no group beneath it stays the same objects while it
 * gains. So only the bytes of the whole show the growth, as they do for a list whose items are joined now and then. */
#ifndef CAULK_TREES_H
#define CAULK_TREES_H

#include "diagnose/holders.h"

/* Adds those that grow, each in place of the holders that lie in it. */
void trees_add(const struct evidence *e, struct holders *holders);
/* How many objects of the same type as `part` lie beneath the root. */
uint64_t trees_count(const struct retention *r, uint32_t root, uint32_t part);

#endif
