#include "capture/cpython/internals.h"

#include "capture/run/last_totals.h"

#include "base/proc.h"
#include "capture/core/lock.h"
#include "capture/core/watch.h"
#include "capture/ledger/blocks.h"
#include "capture/ledger/totals.h"

static uint64_t earlier_peak;

static uint64_t peak_resident(void)
{
    struct proc_status status;
    proc_read_status(0, &status);
    return status.peak_resident;
}

void last_totals_start(void)
{
    earlier_peak = peak_resident();
}

void last_totals_read(struct rec_end *end)
{
    uint64_t peak = peak_resident();
    if (peak > earlier_peak) end->peak_resident = peak;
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
