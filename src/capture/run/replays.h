/* replays.h: a CUDA graph that was recorded with a backward pass or an optimizer's call makes that again each time it
 * is launched, though no Python runs and nothing is allocated. */
#ifndef CAULK_REPLAYS_H
#define CAULK_REPLAYS_H

#include "capture/core/got.h"

void replays_hook(got_undo *patches);

#endif
