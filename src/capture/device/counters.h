/* counters.h: the totals that PyTorch's allocators keep for themselves, for memory that no hook sees.
 *
 * They are read only once the program has initialised CUDA, and no Python code is run. Needs the GIL. */
#ifndef CAULK_COUNTERS_H
#define CAULK_COUNTERS_H

#include <stdint.h>

/* All 0 where they cannot be read, or where nothing is counted. */
struct counters {
    uint64_t allocated, reserved, peak_allocated, peak_reserved;
};

struct counters counters_of_cuda(unsigned index);
/* Page-locked host memory, in use or cached. */
uint64_t counters_pinned_host(void);
/* The share of the device that the allocator may take; 1 where that cannot be read. */
double counters_fraction(unsigned index);

#endif
