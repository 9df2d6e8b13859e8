/* operators.h: names the PyTorch operator that is running, from the native stack. That takes tens of microseconds, so
 * the ledger asks seldom and remembers the answers. */
#ifndef CAULK_OPERATORS_H
#define CAULK_OPERATORS_H

#include <stddef.h>
#include <stdint.h>

/* Reads the operators' addresses from libtorch_cpu. Call it before the hooks are in place. */
void operators_init(void);
/* The outermost operator beneath Python, or 0. Needs no GIL, and must not be called under the lock. */
uint32_t operators_running(void);
/* In a forked child. If another thread was unwinding, the unwinder's locks are lost, and it is not used again. */
void operators_forked(void);
/* Not terminated. */
const char *operators_name(uint32_t op, size_t *length);

#endif
