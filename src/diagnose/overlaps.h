/* overlaps.h: holders that lie in each other, or are the same objects under two names. */
#ifndef CAULK_OVERLAPS_H
#define CAULK_OVERLAPS_H

#include "diagnose/holders.h"

/* Leaves each gain to one holder, the innermost, and sorts them. One that has none left becomes flat. */
void overlaps_resolve(const struct evidence *e, struct holders *holders);

#endif
