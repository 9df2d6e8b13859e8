/* claim.h: whether the totals bear out a holder's growth.
 *
 * A holder can also grow by taking over memory that was there before, which costs nothing. */
#ifndef CAULK_CLAIM_H
#define CAULK_CLAIM_H

#include "diagnose/evidence.h"

struct claim {
    double before, onset; /* a step at which the holder had not begun to grow, and that at which it began */
    double rate;
    bool is_probed, is_seen_twice; /* the latter by censuses, with a gain between them */
};

struct witnesses {
    struct series in_use, tensors, resident, mapped, pinned;
};

struct witnesses claim_witnesses(const struct evidence *e);
bool claim_is_borne_out(const struct evidence *e, const struct claim *claim, const struct witnesses *totals);

#endif
