/* lineage.h: a hash, for each storage on the card, of the operators and inputs that made it.
 *
 * `caulk fix` compares what two versions of a program compute. Where nothing was computed, stand-ins are drawn from
 * the lineage, so they agree only if both versions would have made the value in the same way. */
#ifndef CAULK_CARD_VALUES_LINEAGE_H
#define CAULK_CARD_VALUES_LINEAGE_H

#include "card/values/call.h"

/* Until this is called, the rest do nothing. */
void lineage_start(void);
/* Before the kernel runs. Sets the call's two hashes. */
void lineage_read(struct call *call);
void lineage_write(const struct call *call);
/* A kernel ran outside any operator, so what it wrote may stem from anything so far. */
void lineage_blur(void);

#endif
