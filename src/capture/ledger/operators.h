/* operators.h: names the PyTorch operator behind an allocation. A native stack is slow to take, so this is done once,
 * on request, at the next allocation of a given size from a given site. */
#ifndef CAULK_OPERATORS_H
#define CAULK_OPERATORS_H

#include <stdatomic.h>
#include <stdint.h>

extern atomic_int operators_waiting;

/* For the allocation hook, outside the lock, while operators_waiting is not 0. */
void operators_observe(uint32_t site, uint64_t bytes);

/* These need the GIL. */
void operators_request(uint32_t site, uint64_t bytes);
void operators_publish(void);

#endif
