/* mappings.c: addresses and memory obtained apart, which is how PyTorch's expandable segments grow. */
#include <stdlib.h>
#include <sys/mman.h>

#include "card/library/blocks.h"
#include "card/library/ledger.h"
#include "card/library/lock.h"
#include "card/library/machine.h"

enum { ON_DEVICE = 1 };

struct allocation_properties {
    int type, handle_types, location, device;
};

/* It lives for as long as its handle, or a mapping of it. */
struct allocation {
    struct allocation_properties properties;
    size_t size, references;
};

static ranges mappings;

EXPORT int cuMemGetAllocationGranularity(size_t *size)
{
    *size = GRANULE;
    return 0;
}

EXPORT int cuMemAddressReserve(void **start, size_t size)
{
    *start = blocks_map(size, BLOCK_RESERVED, machine_current());
    return *start ? 0 : CUDA_OUT_OF_MEMORY;
}

EXPORT int cuMemAddressFree(void *start)
{
    return blocks_unmap(start, BLOCK_RESERVED) ? 0 : CUDA_INVALID_VALUE;
}

EXPORT int cuMemCreate(struct allocation **out, size_t size, const struct allocation_properties *properties)
{
    if (!size || size % GRANULE || properties->location != ON_DEVICE) return CUDA_INVALID_VALUE;
    int status = machine_open(properties->device);
    if (status) return status;
    if (!ledger_take(machine_slot(properties->device), size, LEDGER_ALLOCATED)) return CUDA_OUT_OF_MEMORY;
    *out = machine_object(sizeof **out);
    **out = (struct allocation){*properties, size, 1};
    return 0;
}

EXPORT int cuMemRelease(struct allocation *allocation)
{
    if (__atomic_sub_fetch(&allocation->references, 1, __ATOMIC_ACQ_REL)) return 0;
    ledger_give_back(machine_slot(allocation->properties.device), allocation->size, LEDGER_ALLOCATED);
    free(allocation);
    return 0;
}

EXPORT int cuMemMap(void *start, size_t size, SKIP1, struct allocation *allocation)
{
    struct range block = blocks_find(start), mapping = {(uintptr_t)start, (uintptr_t)start + size, .owned = allocation};
    tables_lock();
    size_t next = ranges_after(&mappings, mapping.start);
    bool is_free = block.kind == BLOCK_RESERVED && mapping.end <= block.end &&
                   (next == mappings.count || mappings.at[next].start >= mapping.end);
    if (is_free) {
        __atomic_add_fetch(&allocation->references, 1, __ATOMIC_RELAXED);
        ranges_splice(&mappings, next, 0, &mapping, 1);
        blocks_set_device(start, allocation->properties.device);
    }
    tables_unlock();
    return is_free ? 0 : CUDA_INVALID_VALUE;
}

EXPORT int cuMemUnmap(void *start, size_t size)
{
    tables_lock();
    size_t first = ranges_after(&mappings, (uintptr_t)start), last = first;
    for (; last < mappings.count && mappings.at[last].end <= (uintptr_t)start + size; last++)
        cuMemRelease(mappings.at[last].owned);
    if (last > first) {
        ranges_splice(&mappings, first, last - first, NULL, 0);
        madvise(start, size, MADV_DONTNEED);
    }
    tables_unlock();
    return last > first ? 0 : CUDA_INVALID_VALUE;
}

EXPORT int cuMemSetAccess(void *start)
{
    return blocks_find(start).kind == BLOCK_RESERVED ? 0 : CUDA_INVALID_VALUE;
}
