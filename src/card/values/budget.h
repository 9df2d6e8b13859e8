/* budget.h: which operators are cheap enough to compute.
 *
 * Costs are worked out from sizes, in about the nanoseconds of one core, so that every run decides alike. */
#ifndef CAULK_CARD_VALUES_BUDGET_H
#define CAULK_CARD_VALUES_BUDGET_H

#include <stdbool.h>
#include <stdint.h>

/* `card_used` gives the bytes that are allocated on all cards. */
void budget_init(uint64_t (*card_used)(void));
uint64_t budget_cost(uint64_t bytes, uint64_t random_numbers, uint64_t multiplications);
/* These three say whether to do the work, and count it as done if so. `is_bulky` is whether it makes weights or
 * activations, and not indices or masks. */
bool budget_allows(uint64_t cost, bool is_bulky);
bool budget_allows_stand_ins(uint64_t elements);
bool budget_allows_host_weights(uint64_t bytes);
/* From now on the program counts as large, whatever it has on the card. */
void budget_give_up_weights(void);

#endif
