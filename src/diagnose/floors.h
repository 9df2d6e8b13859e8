/* floors.h: the process's totals over the steps of the clock being judged. */
#ifndef CAULK_FLOORS_H
#define CAULK_FLOORS_H

#include "diagnose/evidence.h"
#include "diagnose/rise.h"

/* The first steps make gradients, optimizer state and caches, and say nothing of the rest. */
enum { WARM_UP_STEPS = 3 };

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
    /* Counts. */
    TOTAL_DESCRIPTORS,
    TOTAL_MAPPINGS,
    TOTAL_READ_ONLY_FILES,
    TOTAL_THREADS,
    /* From censuses: what was out of reach of the user's names. */
    TOTAL_HIDDEN_TENSORS,
    TOTAL_HIDDEN_NODES,
    TOTAL_HIDDEN_HEAP,
    TOTAL_PINNED, /* by PyTorch's own counters, which are read with them */
};

struct series floors_series(const struct evidence *e, enum total total);

/* `tilt` is a rate that is already explained, and is taken out first. */
struct rise floors_rise(const struct evidence *e, enum total total, double tilt);
/* Whether the heaps were read often and late enough for their totals to show a rise. */
bool floors_follow_heaps(const struct evidence *e);
double floors_largest_fall(const struct evidence *e, enum total total);
/* How far tensors fall, if their floor does not rise; else 0. Censuses and readings of the heaps are sparse, and can
 * land a little higher on such a tooth each time. */
double floors_tensor_teeth(const struct evidence *e);
/* Fills the diagnosis's chart, its first and last figures, and what the forecast needs. */
void floors_summarise(const struct evidence *e);
/* malloc's total is dear to read in a large heap, so the last reading may be old. This brings it up to the last step.
 */
void floors_carry_on(const struct evidence *e);

#endif
