/* totals.h: the process's totals over the steps of one clock. */
#ifndef CAULK_TOTALS_H
#define CAULK_TOTALS_H

#include "diagnose/series.h"
#include "trace/reader.h"

enum total {
    TOTAL_IN_USE,  /* the least tensor bytes within the step, and the rest of malloc and Python's heap */
    TOTAL_HEAPS,   /* the second of those alone */
    TOTAL_TENSORS, /* the first alone, which every sample has */
    TOTAL_RESIDENT,
    TOTAL_OWN,       /* resident or swapped, without the pages of files */
    TOTAL_ANONYMOUS, /* the same without shared memory */
    TOTAL_MALLOC_FREE,
    TOTAL_HEAPS_WHOLE, /* all that malloc has, used or free, and Python's heap */
    TOTAL_MAPPED,      /* writable mappings beside those and the tensors' */
    TOTAL_SHM_FILES,
    TOTAL_COPIED, /* rises as pages that were shared with the parent turn private; its level means nothing */
    TOTAL_PINNED, /* by PyTorch's own counters */
    /* The highest so far. */
    TOTAL_PEAK_TENSORS, /* since the warm-up */
    TOTAL_PEAK_RESIDENT,
    /* Counts. */
    TOTAL_DESCRIPTORS,
    TOTAL_MAPPINGS,
    TOTAL_READ_ONLY_FILES,
    TOTAL_THREADS,
    /* From censuses: what was out of reach of the user's names. */
    TOTAL_HIDDEN_TENSORS,
    TOTAL_HIDDEN_HEAP,
    TOTAL_COUNT
};

/* One series for each total. */
const struct series *totals_read(struct arena *arena, const struct trace *trace, uint64_t clock);
/* The floor of the tensors on one device, or with 0 on the host beside them. */
struct series totals_of_device(struct arena *arena, const struct trace *trace, uint64_t clock, uint64_t device);

#endif
