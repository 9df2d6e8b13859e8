/* native.h: samples malloc itself, to name the library behind growth that no tensor, node or object explains.
 *
 * It is off, with no hook in place, unless such growth has been seen. All but the flags need the GIL. */
#ifndef CAULK_NATIVE_H
#define CAULK_NATIVE_H

#include "capture/core/watch.h"

/* Set around PyTorch's own allocator, whose blocks the ledger already has. */
extern THREAD_LOCAL bool native_in_tensor_allocator;

extern atomic_bool native_is_on_;

static inline bool native_is_on(void)
{
    return atomic_load_explicit(&native_is_on_, memory_order_relaxed);
}

void native_init(void);
/* Again while it is on, it takes in the libraries that have been loaded since. */
void native_start(void);
void native_stop(void);
/* Writes the callers that hold the most. */
void native_publish(uint64_t tick);

#endif
