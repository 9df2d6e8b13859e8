/* hooks.h: sits between PyTorch and its own functions that allocate storages and make and destroy nodes.
 *
 * Every event, of any device and any thread, takes the lock and is entered in the ledger at once. */
#ifndef CAULK_HOOKS_H
#define CAULK_HOOKS_H

#include "capture/run/capture.h"

/* PyTorch's number for the calling thread, or 0 if that cannot be asked. */
uint64_t hooks_torch_thread(void);
/* After the self-test. Records a blind spot for each hook that finds no place. */
void hooks_install(struct capture *capture);

#endif
