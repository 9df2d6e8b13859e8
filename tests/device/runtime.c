/* runtime.c: the part of the CUDA runtime that PyTorch's own allocators call. Loaded globally before torch, it takes
 * those calls from the real libcudart. Tensors can be made on the device, but no kernel can run. */
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

#include "card.h"

enum { OUT_OF_MEMORY = 2, NOT_SUPPORTED = 801 };
enum { POOL_RESERVED = 5, POOL_RESERVED_HIGH, POOL_USED, POOL_USED_HIGH };

static size_t pool_used, pool_high;
size_t runtime_synchronisations;

#define SUCCEEDS(name)                                                                                                 \
    int name(void)                                                                                                     \
    {                                                                                                                  \
        return 0;                                                                                                      \
    }
#define ANSWERS(name, value)                                                                                           \
    int name(int *out)                                                                                                 \
    {                                                                                                                  \
        *out = (value);                                                                                                \
        return 0;                                                                                                      \
    }

SUCCEEDS(cudaGetLastError)
SUCCEEDS(cudaSetDevice)
SUCCEEDS(cudaThreadExchangeStreamCaptureMode)
SUCCEEDS(cudaDeviceGetDefaultMemPool)
SUCCEEDS(cudaMemPoolSetAttribute)
SUCCEEDS(cudaStreamCreateWithPriority)
SUCCEEDS(cudaPointerGetAttributes)
ANSWERS(cudaGetDeviceCount, 1)
ANSWERS(cudaGetDevice, 0)
ANSWERS(cudaDriverGetVersion, 13000)

int cudaDeviceSynchronize(void)
{
    runtime_synchronisations++;
    return 0;
}

int cudaStreamSynchronize(void)
{
    return cudaDeviceSynchronize();
}

int cudaDeviceGetStreamPriorityRange(int *least, int *greatest)
{
    *least = 0;
    *greatest = -1;
    return 0;
}

int cudaStreamIsCapturing(void *stream, int *status)
{
    (void)stream;
    return *status = 0;
}

int cudaStreamGetCaptureInfo(void *stream, int *status)
{
    return cudaStreamIsCapturing(stream, status);
}

/* The start of cudaDeviceProp, which is the same in CUDA 12 and 13. */
struct properties {
    char name[256], uuid[16], luid[8];
    unsigned luid_mask;
    size_t total;
    char limits[64];
    int major, minor;
};

int cudaGetDeviceProperties(struct properties *properties)
{
    enum { LEAST_SIZE = 1000 };
    memset(properties, 0, LEAST_SIZE);
    *properties = (struct properties){.name = "stand-in", .total = card.total, .major = 9};
    return 0;
}

int cudaGetDeviceProperties_v2(struct properties *properties)
{
    return cudaGetDeviceProperties(properties);
}

static int unsupported(void)
{
    return NOT_SUPPORTED;
}

/* PyTorch looks up many of the driver's functions before it words an out-of-memory error, and calls none. */
int cudaGetDriverEntryPointByVersion(const char *name, int (**function)(void), unsigned version, uint64_t flags,
                                     int *status)
{
    (void)name, (void)version, (void)flags;
    *function = unsupported;
    return *status = 0;
}

int cudaDeviceGetGraphMemAttribute(int device, int attribute, uint64_t *value)
{
    (void)device, (void)attribute;
    *value = 0;
    return 0;
}

int cudaMemGetInfo(size_t *available, size_t *total)
{
    *available = card_free_bytes();
    *total = card.total;
    return 0;
}

int cudaMalloc(void **memory, size_t bytes)
{
    *memory = card_take(bytes);
    return *memory ? 0 : OUT_OF_MEMORY;
}

int cudaFree(void *memory)
{
    card_give(memory);
    return 0;
}

int cudaHostAlloc(void **memory, size_t bytes)
{
    *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return *memory == MAP_FAILED ? OUT_OF_MEMORY : 0;
}

int cudaMallocAsync(void **memory, size_t bytes)
{
    if (cudaMalloc(memory, bytes)) return OUT_OF_MEMORY;
    pool_used += bytes;
    if (pool_used > pool_high) pool_high = pool_used;
    return 0;
}

int cudaFreeAsync(void *memory)
{
    size_t before = card.own;
    card_give(memory);
    pool_used -= before - card.own;
    return 0;
}

int cudaMemPoolGetAttribute(void *pool, int attribute, uint64_t *value)
{
    (void)pool;
    *value = attribute == POOL_RESERVED_HIGH || attribute == POOL_USED_HIGH ? pool_high : pool_used;
    return 0;
}
