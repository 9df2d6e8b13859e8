/* oversized.h: a holder that has more than a census can count in its time, as after days of growth.
 *
 * Where each walk was cut is chance, so its sizes make no series. A probe shows that the holder goes on gaining, and
 * the totals give the rate. */
#ifndef CAULK_OVERSIZED_H
#define CAULK_OVERSIZED_H

#include "diagnose/holders.h"

/* Adds the one that gains what the others leave of the totals' rise, in place of what too few whole censuses made of
 * it. */
void oversized_add(const struct evidence *e, struct holders *holders);
/* What can be said of the part that was not counted. */
struct message oversized_whole(const struct holder *holder);

#endif
