/* driver.c: a stand-in for libcuda.so.1. It has no function that makes a context, so nothing can call one. */
#include <stdio.h>
#include <sys/mman.h>

#include "card.h"

enum { PAGE = 4096, INVALID_DEVICE = 101 };

struct card card;

size_t card_free_bytes(void)
{
    return card.total - card.own - card.others;
}

/* A page in front holds the size. */
void *card_take(size_t bytes)
{
    if (bytes > card_free_bytes()) return NULL;
    size_t *front =
        mmap(NULL, PAGE + bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (front == MAP_FAILED) return NULL;
    card.own += *front = bytes;
    return (char *)front + PAGE;
}

void card_give(void *memory)
{
    if (!memory) return;
    size_t *front = (size_t *)((char *)memory - PAGE);
    card.own -= *front;
    munmap(front, PAGE + *front);
}

int cuDeviceGet(int *device, int ordinal)
{
    card.calls++;
    *device = ordinal;
    return ordinal ? INVALID_DEVICE : 0;
}

int cuDeviceTotalMem_v2(size_t *bytes, int device)
{
    card.calls++;
    *bytes = card.total;
    return device ? INVALID_DEVICE : 0;
}

int cuDeviceGetPCIBusId(char *id, int size, int device)
{
    card.calls++;
    snprintf(id, (size_t)size, CARD_BUS_ID);
    return device ? INVALID_DEVICE : 0;
}

/* PyTorch asks this. */
int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active)
{
    *flags = 0;
    *is_active = 1;
    return device ? INVALID_DEVICE : 0;
}

/* Older versions of PyTorch insist on finding these before they word an out-of-memory error. */
ANSWERS_NOTHING(cuDeviceGetAttribute)
ANSWERS_NOTHING(cuGetErrorString)
ANSWERS_NOTHING(cuMemAddressFree)
ANSWERS_NOTHING(cuMemAddressReserve)
ANSWERS_NOTHING(cuMemCreate)
ANSWERS_NOTHING(cuMemExportToShareableHandle)
ANSWERS_NOTHING(cuMemGetAllocationGranularity)
ANSWERS_NOTHING(cuMemImportFromShareableHandle)
ANSWERS_NOTHING(cuMemMap)
ANSWERS_NOTHING(cuMemRelease)
ANSWERS_NOTHING(cuMemSetAccess)
ANSWERS_NOTHING(cuMemUnmap)
ANSWERS_NOTHING(cuMemsetD32Async)
ANSWERS_NOTHING(cuMulticastAddDevice)
ANSWERS_NOTHING(cuMulticastBindMem)
ANSWERS_NOTHING(cuMulticastCreate)
ANSWERS_NOTHING(cuStreamWriteValue32)
