#include "capture/cpython/internals.h"

#include "capture/run/last_totals.h"

#include "capture/core/lock.h"
#include "capture/core/watch.h"
#include "capture/ledger/blocks.h"
#include "capture/ledger/totals.h"

void last_totals_read(struct rec_end *end)
{
    lock_take();
    uint64_t live = blocks.live;
    end->tensor_peak = blocks.extremes.peak;
    bool has_tensors = blocks.serial > 0;
    lock_release();
    if (!has_tensors || !watching()) return;
    struct rec_sample sample = {0};
    totals_read_heaps(&sample);
    end->beside_tensors = rec_sample_beside_tensors(&sample);
    end->in_use = live + end->beside_tensors;
}
