/* intent.h: what an allocation is for, which the allocator is not told.
 *
 * PyTorch works out a new tensor's size just before it allocates, and hooks leave its dimensions with the thread. */
#ifndef CAULK_INTENT_H
#define CAULK_INTENT_H

#include "capture/core/got.h"
#include "capture/ledger/dimensions.h"

void intent_hook(got_undo *patches);
/* Of the tensor that the calling thread is making, if it takes about that many bytes. */
struct dimensions intent_dimensions(uint64_t bytes);
/* Whether a CUDA graph is being captured, so that blocks come from its private pool; and how many have been. */
bool intent_is_graph(void);
uint64_t intent_graphs(void);

#endif
