/* guard.h: runs code that reads other people's memory, and survives a bad address.
 *
 * Another thread can free a graph while it is being read. Guarded code must therefore change nothing but caulk's own
 * state, and the cycle collector is off meanwhile. Only the GIL's holder may use a guard, and not under the lock. */
#ifndef CAULK_GUARD_H
#define CAULK_GUARD_H

#include <stdbool.h>
#include <stddef.h>

/* False if the work faulted or gave up. Guards may nest. */
bool guard_run(void (*work)(void *), void *context);
_Noreturn void guard_give_up(void);

/* Asks the kernel about both ends of a short range. For where a bad address is likely: a fault is survived, but it
 * stops a native debugger. */
bool guard_can_read(const void *start, size_t size);

/* For allocations inside a guard. */
static inline void guard_need(bool succeeded)
{
    if (!succeeded) guard_give_up();
}

#endif
