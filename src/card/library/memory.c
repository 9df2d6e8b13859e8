/* memory.c: allocation on a card and on the host, and questions about addresses. */
#include "base/util.h"
#include "card/library/blocks.h"
#include "card/library/errors.h"
#include "card/library/ledger.h"
#include "card/library/machine.h"
#include "card/library/pools.h"

enum { MEMORY_UNREGISTERED, MEMORY_HOST, MEMORY_DEVICE, MEMORY_MANAGED };

/* Small blocks share the driver's granules. */
static uint64_t cost_of(size_t size)
{
    return round_up(size, size > GRANULE / 2 ? GRANULE : 512);
}

static int allocate(void **start, size_t size, enum block_kind kind)
{
    *start = NULL;
    int device = machine_current(), status = machine_enter(device);
    if (status || !size) return status;
    void *block = blocks_map(size, kind, device);
    if (block && (kind != BLOCK_DEVICE || ledger_take(machine_slot(device), cost_of(size), LEDGER_ALLOCATED)))
        *start = block;
    else
        blocks_unmap(block, kind);
    return *start ? 0 : CUDA_OUT_OF_MEMORY;
}

EXPORT int cuMemAlloc_v2(void **start, size_t size)
{
    return allocate(start, size, BLOCK_DEVICE);
}

EXPORT int cudaMalloc(void **start, size_t size)
{
    return runtime_status(allocate(start, size, BLOCK_DEVICE));
}

EXPORT int cudaMallocManaged(void **start, size_t size)
{
    return runtime_status(allocate(start, size, BLOCK_MANAGED));
}
ALSO(cudaMallocManaged, cuMemAllocManaged);

EXPORT int cudaHostAlloc(void **start, size_t size)
{
    return runtime_status(allocate(start, size, BLOCK_PINNED));
}
ALSO(cudaHostAlloc, cudaMallocHost, cuMemHostAlloc, cuMemAllocHost_v2);

EXPORT int cudaFree(void *start)
{
    if (!start) return runtime_status(machine_enter(machine_current()));
    struct range block = blocks_find(start);
    if (block.kind == BLOCK_POOLED) return runtime_status(pools_release(start));
    if (!blocks_unmap(start, block.kind == BLOCK_MANAGED ? BLOCK_MANAGED : BLOCK_DEVICE))
        return runtime_status(CUDA_INVALID_VALUE);
    if (block.kind == BLOCK_DEVICE)
        ledger_give_back(machine_slot(block.device), cost_of(block.end - block.start), LEDGER_ALLOCATED);
    return 0;
}
ALSO(cudaFree, cudaFreeAsync, cuMemFree_v2, cuMemFreeAsync);

EXPORT int cudaFreeHost(void *start)
{
    return runtime_status(!start || blocks_unmap(start, BLOCK_PINNED) ? 0 : CUDA_INVALID_VALUE);
}
ALSO(cudaFreeHost, cuMemFreeHost);

EXPORT int cudaHostRegister(void *start, size_t size)
{
    int status = start && size ? machine_enter(machine_current()) : CUDA_INVALID_VALUE;
    return runtime_status(status || blocks_register(start, size) ? status : CUDA_ALREADY_REGISTERED);
}
ALSO(cudaHostRegister, cuMemHostRegister_v2);

EXPORT int cudaHostUnregister(void *start)
{
    return runtime_status(blocks_unmap(start, BLOCK_REGISTERED) ? 0 : CUDA_NOT_REGISTERED);
}
ALSO(cudaHostUnregister, cuMemHostUnregister);

EXPORT int cudaHostGetDevicePointer(void **on_device, void *on_host)
{
    *on_device = on_host;
    return runtime_status(blocks_find(on_host).kind ? 0 : CUDA_INVALID_VALUE);
}
ALSO(cudaHostGetDevicePointer, cuMemHostGetDevicePointer_v2);

EXPORT int cudaMemGetInfo(size_t *left, size_t *total)
{
    int status = machine_enter(machine_current());
    if (status) return runtime_status(status);
    *left = ledger_free_bytes(machine_slot(machine_current()));
    *total = machine_card()->bytes;
    return 0;
}
ALSO(cudaMemGetInfo, cuMemGetInfo_v2);

static int memory_type(struct range block)
{
    if (block.kind == BLOCK_MANAGED) return MEMORY_MANAGED;
    if (block_is_on_device(block)) return MEMORY_DEVICE;
    return block.kind ? MEMORY_HOST : MEMORY_UNREGISTERED;
}

struct pointer_attributes {
    int type, device;
    void *on_device, *on_host;
};

EXPORT int cudaPointerGetAttributes(struct pointer_attributes *out, void *address)
{
    enum { NO_DEVICE = -2 };
    struct range block = blocks_find(address);
    int type = memory_type(block);
    *out = (struct pointer_attributes){type, type ? block.device : NO_DEVICE, type ? address : NULL,
                                       type == MEMORY_DEVICE ? NULL : address};
    return 0;
}

EXPORT int cuPointerGetAttribute(void *out, int attribute, void *address)
{
    enum { TYPE = 2, DEVICE_POINTER = 3, IS_MANAGED = 8, DEVICE = 9, START = 11, SIZE = 12 };
    struct range block = blocks_find(address);
    if (!block.kind) return CUDA_INVALID_VALUE;
    switch (attribute) {
    case TYPE:
        *(int *)out = block_is_on_device(block) ? MEMORY_DEVICE : MEMORY_HOST;
        return 0;
    case DEVICE_POINTER:
        *(void **)out = address;
        return 0;
    case IS_MANAGED:
        *(int *)out = block.kind == BLOCK_MANAGED;
        return 0;
    case DEVICE:
        *(int *)out = block.device;
        return 0;
    case START:
        *(uintptr_t *)out = block.start;
        return 0;
    case SIZE:
        *(size_t *)out = block.end - block.start;
        return 0;
    default:
        return unsupported("this attribute of cuPointerGetAttribute", CUDA_NOT_SUPPORTED);
    }
}

EXPORT int cuMemGetAddressRange_v2(uintptr_t *start, size_t *size, void *address)
{
    struct range block = blocks_find(address);
    if (start) *start = block.start;
    if (size) *size = block.end - block.start;
    return block.kind ? 0 : CUDA_NOT_FOUND;
}

/* Hints on where managed memory should lie. */
SHARED int advise(void)
{
    return 0;
}
ALSO(advise, cudaMemAdvise, cudaMemAdvise_v2, cudaMemPrefetchAsync, cudaMemPrefetchAsync_v2);

EXPORT int ncclMemAlloc(void **start, size_t size)
{
    return allocate(start, size, BLOCK_DEVICE) != 0;
}
ALSO(cudaFree, ncclMemFree);
