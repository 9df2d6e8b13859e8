/* categories.h: what a block is to the current step, from its role, its origin, and when it was made and freed. */
#ifndef CAULK_CATEGORIES_H
#define CAULK_CATEGORIES_H

#include "capture/ledger/peak.h"

/* What a census found it to be, or else what the code that made it is known to make. */
enum role categories_role(struct origins *origins, const struct block *block);
enum category categories_of(const struct peak *peak, struct origins *origins, const struct block *block,
                            bool step_has_ended);
/* Enters a block whose life, or whose step, ends now. */
void categories_enter(struct timeline *timeline, const struct peak *peak, const struct block *block,
                      enum category category, uint64_t serial);

#endif
