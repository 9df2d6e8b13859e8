/* memory.h: one kind of memory, which has a limit of its own: the host's, its pinned part, or a device's. */
#ifndef CAULK_DIAGNOSE_MEMORY_H
#define CAULK_DIAGNOSE_MEMORY_H

#include "diagnose/naming.h"

enum memory_kind { MEMORY_HOST, MEMORY_PINNED, MEMORY_DEVICE };

struct memory {
    enum memory_kind kind;
    const char *name; /* "host", "pinned" or "cuda:0" */
    enum verdict verdict;
    bool ran_out;
    double bytes_per_step;
    uint64_t in_use, peak;  /* between the last steps, and at any moment */
    uint64_t filled, limit; /* the first is what counts against the second, which is 0 if unknown */
    uint64_t pool;          /* the same in all processes of a host that share that limit; else 0 */
};

struct memories {
    struct memory *at; /* the nearest to its limit first */
    size_t count;
};

#endif
