/* transfers.h: holders that grow while other memory is let go. The totals then tell neither for nor against them. */
#ifndef CAULK_TRANSFERS_H
#define CAULK_TRANSFERS_H

#include "diagnose/holders.h"

/* Gives a bound to each holder that has gained an item for each that a work list lost. Of those that the totals did not
 * confirm, it drops all but growing graphs, and leaves the verdict in doubt if one has piled up new tensors. */
void transfers_settle(const struct evidence *e, struct holders *holders);

#endif
