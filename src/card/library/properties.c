/* properties.c: what a card says of itself. */
#include <stdio.h>

#include "base/util.h"
#include "card/library/errors.h"
#include "card/library/machine.h"

/* Each row is a member of cudaDeviceProp: its number as an attribute, its width, its offsets in CUDA 12 and 13 (0 where
 * it is gone), and its value. Textures and surfaces are not simulated, so their limits are 0. */
struct property {
    int attribute, width, offset_12, offset_13;
    uint64_t value;
};

enum {
    SIZE_12 = 1032,
    SIZE_13 = 1008,
    UUID_AT = 256,
    TOTAL_MEMORY_AT = 288,
    LAST_ATTRIBUTE = 160,
    MOST_PROPERTIES = 64
};

static size_t list_properties(int device, struct property out[MOST_PROPERTIES])
{
    const struct card *card = machine_card();
    const struct card_architecture *kind = card->architecture;
    const struct property all[] = {
        {1, 4, 320, 320, 1024},                                /* maxThreadsPerBlock */
        {2, 4, 324, 324, 1024},                                /* maxThreadsDim[0] */
        {3, 4, 328, 328, 1024},                                /* maxThreadsDim[1] */
        {4, 4, 332, 332, 64},                                  /* maxThreadsDim[2] */
        {5, 4, 336, 336, INT32_MAX},                           /* maxGridSize[0] */
        {6, 4, 340, 340, 65535},                               /* maxGridSize[1] */
        {7, 4, 344, 344, 65535},                               /* maxGridSize[2] */
        {8, 8, 296, 296, 48 << 10},                            /* sharedMemPerBlock */
        {9, 8, 352, 352, 64 << 10},                            /* totalConstMem */
        {10, 4, 308, 308, 32},                                 /* warpSize */
        {11, 8, 312, 312, INT32_MAX},                          /* memPitch */
        {12, 4, 304, 304, 65536},                              /* regsPerBlock */
        {13, 4, 348, 0, 1500000},                              /* clockRate, assumed */
        {14, 8, 368, 368, 512},                                /* textureAlignment */
        {15, 4, 384, 0, 1},                                    /* deviceOverlap */
        {16, 4, 388, 384, card->sms},                          /* multiProcessorCount */
        {19, 4, 400, 392, 1},                                  /* canMapHostMemory */
        {31, 4, 576, 560, 1},                                  /* concurrentKernels */
        {33, 4, 584, 568, machine_slot(device) + 1},           /* pciBusID */
        {36, 4, 608, 0, 1500000},                              /* memoryClockRate, assumed */
        {37, 4, 612, 592, 4096},                               /* memoryBusWidth, assumed */
        {38, 4, 616, 596, kind->l2_mib * MIB},                 /* l2CacheSize */
        {39, 4, 624, 604, kind->threads_per_sm},               /* maxThreadsPerMultiProcessor */
        {40, 4, 600, 584, 2},                                  /* asyncEngineCount */
        {41, 4, 604, 588, 1},                                  /* unifiedAddressing */
        {75, 4, 360, 360, card->capability / 10},              /* major */
        {76, 4, 364, 364, card->capability % 10},              /* minor */
        {78, 4, 628, 608, 1},                                  /* streamPrioritiesSupported */
        {81, 8, 640, 624, kind->kib_per_sm << 10},             /* sharedMemPerMultiprocessor */
        {82, 4, 648, 632, 65536},                              /* regsPerMultiprocessor */
        {83, 4, 652, 636, 1},                                  /* managedMemory */
        {89, 4, 676, 656, 1},                                  /* concurrentManagedAccess */
        {91, 4, 684, 664, 1},                                  /* canUseHostPointerForRegisteredMem */
        {95, 4, 688, 668, 1},                                  /* cooperativeLaunch */
        {97, 8, 696, 672, kind->kib_per_block << 10},          /* sharedMemPerBlockOptin */
        {99, 4, 728, 704, 1},                                  /* hostRegisterSupported */
        {102, 4, 0, 0, 1},                                     /* virtual memory management */
        {106, 4, 712, 688, kind->blocks_per_sm},               /* maxBlocksPerMultiProcessor */
        {111, 8, 720, 696, card->capability >= 80 ? 1024 : 0}, /* reservedSharedMemPerBlock */
        {115, 4, 744, 720, 1},                                 /* memoryPoolsSupported */
        {120, 4, 772, 748, card->capability >= 90},            /* clusterLaunch */
    };
    memcpy(out, all, sizeof all);
    return COUNT_OF(all);
}

static int describe(char *out, int device, int cuda)
{
    int status = machine_check(device);
    if (status) return runtime_status(status);
    memset(out, 0, cuda == 12 ? SIZE_12 : SIZE_13);
    snprintf(out, UUID_AT, "%s", machine_card()->title);
    machine_uuid(machine_slot(device), (unsigned char *)out + UUID_AT);
    memcpy(out + TOTAL_MEMORY_AT, &machine_card()->bytes, sizeof(size_t));
    struct property all[MOST_PROPERTIES];
    for (size_t i = 0, count = list_properties(device, all); i < count; i++) {
        int offset = cuda == 12 ? all[i].offset_12 : all[i].offset_13;
        if (offset) memcpy(out + offset, &all[i].value, (size_t)all[i].width);
    }
    return 0;
}

EXPORT int cudaGetDeviceProperties_v2(char *out, int device)
{
    return describe(out, device, 12);
}

EXPORT int cudaGetDeviceProperties(char *out, int device)
{
    /* CUDA 11 gave this name to a smaller structure. */
    if (machine_runtime_version() / 1000 == 11) return runtime_status(unsupported("CUDA 11", CUDA_NOT_SUPPORTED));
    return describe(out, device, 13);
}

/* The attributes that are not listed are abilities that this card lacks. */
EXPORT int cuDeviceGetAttribute(int *value, int attribute, int device)
{
    int status = attribute < 1 || attribute > LAST_ATTRIBUTE ? CUDA_INVALID_VALUE : machine_check(device);
    if (status) return status;
    *value = 0;
    struct property all[MOST_PROPERTIES];
    for (size_t i = 0, count = list_properties(device, all); i < count; i++)
        if (all[i].attribute == attribute) *value = (int)all[i].value;
    return 0;
}

EXPORT int cudaDeviceGetAttribute(int *value, int attribute, int device)
{
    return runtime_status(cuDeviceGetAttribute(value, attribute, device));
}

EXPORT int cuDeviceGetName(char *name, int size, int device)
{
    snprintf(name, (size_t)size, "%s", machine_card()->title);
    return machine_check(device);
}

EXPORT int cuDeviceGetUuid(unsigned char *uuid, int device)
{
    int status = machine_check(device);
    if (!status) machine_uuid(machine_slot(device), uuid);
    return status;
}
ALSO(cuDeviceGetUuid, cuDeviceGetUuid_v2);

EXPORT int cuDeviceTotalMem_v2(size_t *bytes, int device)
{
    *bytes = machine_card()->bytes;
    return machine_check(device);
}

EXPORT int cuDeviceComputeCapability(unsigned *major, unsigned *minor, int device)
{
    *major = machine_card()->capability / 10;
    *minor = machine_card()->capability % 10;
    return machine_check(device);
}

EXPORT int cudaDeviceGetPCIBusId(char *id, int size, int device)
{
    int status = machine_check(device);
    if (!status) snprintf(id, (size_t)size, "0000:%02X:00.0", machine_slot(device) + 1);
    return runtime_status(status);
}
ALSO(cudaDeviceGetPCIBusId, cuDeviceGetPCIBusId);
