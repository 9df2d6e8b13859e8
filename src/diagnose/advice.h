/* advice.h: what would lower the peak, in the settings that this user has, and whether each of them is enough. */
#ifndef CAULK_ADVICE_H
#define CAULK_ADVICE_H

#include "diagnose/diagnosis.h"

/* Makes the peak's remedies from its cures and its load. It may be done again, with a load that is better known. */
void advice_give(struct diagnosis *diagnosis);
/* Whether the run lived, but with little room to spare. */
bool advice_is_tight(const struct diagnosis *diagnosis);

#endif
