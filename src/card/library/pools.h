/* pools.h: the memory pool of each card, from which cudaMallocAsync takes. */
#ifndef CAULK_CARD_POOLS_H
#define CAULK_CARD_POOLS_H

#include "card/library/api.h"

/* Releases a block of cudaMallocAsync to its pool. */
int pools_release(void *start);
/* At a synchronisation, each pool gives back what it holds above its threshold. */
void pools_settle(void);

#endif
