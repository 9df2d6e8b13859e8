/* on_card.h: runs an operator's CUDA kernel for its allocations, and then gives its results their values. */
#ifndef CAULK_CARD_VALUES_ON_CARD_H
#define CAULK_CARD_VALUES_ON_CARD_H

#include "card/values/call.h"

void on_card_run(const struct op *op, void *functor, char *const *handle, uint64_t keys, struct values *stack);
/* The card's two hooks. The first gets each copy, or with no `from` each memset, and returns whether it dealt with it.
 */
bool on_card_copy(void *to, const void *from, size_t bytes);
void on_card_launch(void);

#endif
