/* oversized.h: a holder that has more than a census can count in its time, as after days of growth.
 *
 * Where each walk was cut is chance, so its sizes make no series. A probe shows that the holder goes on gaining, and
 * the totals give the rate. */
#ifndef CAULK_OVERSIZED_H
#define CAULK_OVERSIZED_H

#include "diagnose/holders.h"

/* Whether the census ran out of time in that group. */
bool oversized_is_cut(const struct retention *r, uint32_t vertex);
/* The one that gains what the totals show beyond `explained`, a rate. Its vertex is 0 if there is none. */
struct holder oversized_find(const struct evidence *e, double explained);

#endif
