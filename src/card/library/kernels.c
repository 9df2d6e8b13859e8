/* kernels.c: kernels are registered, described and launched, but never run. */
#include "base/map.h"
#include "base/util.h"
#include "card/library/blocks.h"
#include "card/library/errors.h"
#include "card/library/lock.h"
#include "card/library/machine.h"

enum { WARP = 32, MOST_THREADS = 1024, USUAL_SHARED = 48 << 10, MOST_NESTED = 8 };
/* The true number is inside the compressed code. With this one, registers never limit the occupancy. */
enum { ASSUMED_REGISTERS = 32 };
enum {
    THREADS,
    STATIC_SHARED,
    CONSTANT,
    LOCAL,
    REGISTERS,
    PTX_VERSION,
    BINARY_VERSION,
    CACHE_MODE,
    DYNAMIC_SHARED,
    LAST_ATTRIBUTE = 15
};

/* What nvcc puts into a library: a list of the same code, compiled for several architectures. */
struct fat_binary {
    uint32_t magic, version;
    const struct {
        uint32_t magic;
        uint16_t version, header_size;
        uint64_t size;
    } *list;
};

struct fat_entry {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
    uint32_t unread[3], architecture;
};

enum { FAT_MAGIC = 0x466243b1, FAT_PTX = 1 };

struct dim3 {
    unsigned x, y, z;
};

static struct map binaries;        /* a kernel's address → its fat binary */
static struct map shared_limits;   /* a kernel → the dynamic shared memory that it was allowed */
static struct map variables;       /* a variable's address on the host → its size */
static struct map variable_blocks; /* and → its place on the device */
static _Thread_local struct configuration {
    struct dim3 grid, block;
    size_t shared;
    void *stream;
} configurations[MOST_NESTED];
static _Thread_local unsigned configuration_count;

static void put(struct map *map, const void *key, uint64_t value)
{
    tables_lock();
    map_put(map, (uintptr_t)key, value);
    tables_unlock();
}

static uint64_t get(const struct map *map, const void *key)
{
    tables_lock();
    uint64_t value = map_get(map, (uintptr_t)key);
    tables_unlock();
    return value;
}

/* The architecture of the code that the driver would load. CUB chooses its algorithms, and so their scratch memory,
 * by this. A build that has no code for the card, such as CUDA 13's for a V100, is treated as the oldest that it has.
 */
static unsigned architecture_of(const void *kernel)
{
    unsigned card = machine_card()->capability, compiled = 0, portable = 0, oldest = 0;
    const struct fat_binary *binary = (const void *)get(&binaries, kernel);
    if (!binary || binary->magic != FAT_MAGIC) return card;
    const char *at = (const char *)binary->list + binary->list->header_size, *end = at + binary->list->size;
    for (struct fat_entry entry; at < end; at += entry.header_size + entry.size) {
        memcpy(&entry, at, sizeof entry);
        unsigned *best = entry.kind == FAT_PTX ? &portable : &compiled;
        if (entry.architecture <= card && (entry.kind == FAT_PTX || entry.architecture / 10 == card / 10))
            *best = (unsigned)max_u64(*best, entry.architecture);
        if (!oldest || entry.architecture < oldest) oldest = entry.architecture;
    }
    return compiled ? compiled : portable ? portable : oldest;
}

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): the code that nvcc writes calls these. */
EXPORT void *__cudaRegisterFatBinary(struct fat_binary *binary)
{
    return binary;
}

EXPORT void __cudaRegisterFunction(const struct fat_binary *binary, const void *kernel)
{
    put(&binaries, kernel, (uintptr_t)binary);
}

EXPORT void __cudaRegisterVar(SKIP1, const void *variable, SKIP3, size_t size)
{
    put(&variables, variable, size);
}

EXPORT int __cudaGetKernel(const void **handle, const void *kernel)
{
    *handle = kernel;
    return 0;
}
ALSO(__cudaGetKernel, cudaGetKernel, cudaGetFuncBySymbol, cuKernelGetFunction);

EXPORT int __cudaPushCallConfiguration(struct dim3 grid, struct dim3 block, size_t shared, void *stream)
{
    configurations[configuration_count++ % MOST_NESTED] = (struct configuration){grid, block, shared, stream};
    return 0;
}

EXPORT int __cudaPopCallConfiguration(struct dim3 *grid, struct dim3 *block, size_t *shared, void **stream)
{
    const struct configuration *last = &configurations[--configuration_count % MOST_NESTED];
    *grid = last->grid;
    *block = last->block;
    *shared = last->shared;
    *stream = last->stream;
    return 0;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

EXPORT int cudaLaunchKernel(void)
{
    return runtime_status(machine_launch());
}
ALSO(cudaLaunchKernel, __cudaLaunchKernel, cudaLaunchKernelExC, cudaLaunchCooperativeKernel, cuLaunchKernel,
     cuLaunchKernelEx, cuLaunchCooperativeKernel);

/* A kernel's variables are counted with the context. */
EXPORT int cudaGetSymbolAddress(void **address, const void *variable)
{
    tables_lock();
    size_t size = get(&variables, variable);
    if (size && !get(&variable_blocks, variable))
        put(&variable_blocks, variable, (uintptr_t)blocks_map(size, BLOCK_MANAGED, machine_current()));
    *address = (void *)get(&variable_blocks, variable);
    tables_unlock();
    return runtime_status(*address ? 0 : CUDA_NOT_FOUND);
}

EXPORT int cudaMemcpyToSymbol(const void *variable, const void *from, size_t size, size_t offset)
{
    void *address;
    int status = cudaGetSymbolAddress(&address, variable);
    if (address) memcpy((char *)address + offset, from, size);
    return status;
}
ALSO(cudaMemcpyToSymbol, cudaMemcpyToSymbolAsync);

EXPORT int cudaMemcpyFromSymbol(void *to, const void *variable, size_t size, size_t offset)
{
    void *address;
    int status = cudaGetSymbolAddress(&address, variable);
    if (address) memcpy(to, (char *)address + offset, size);
    return status;
}
ALSO(cudaMemcpyFromSymbol, cudaMemcpyFromSymbolAsync);

/* Code that was compiled at run time, by NVRTC or Triton, is never read. Its handles only have to differ. */
EXPORT int cuModuleLoadData(uintptr_t *handle)
{
    static uintptr_t last;
    *handle = __atomic_add_fetch(&last, sizeof last, __ATOMIC_RELAXED);
    return 0;
}
ALSO(cuModuleLoadData, cuModuleLoad, cuModuleLoadDataEx, cuModuleLoadFatBinary, cuModuleGetFunction, cuLibraryLoadData,
     cuLibraryLoadFromFile, cuLibraryGetKernel, cuLibraryGetModule, cudaLibraryLoadData, cudaLibraryLoadFromFile,
     cudaLibraryGetKernel);

EXPORT int cuFuncGetAttribute(int *value, int attribute, const void *kernel)
{
    switch (attribute) {
    case THREADS:
        *value = MOST_THREADS;
        break;
    case REGISTERS:
        *value = ASSUMED_REGISTERS;
        break;
    case PTX_VERSION:
    case BINARY_VERSION:
        *value = (int)architecture_of(kernel);
        break;
    case DYNAMIC_SHARED:
        *value = (int)max_u64(get(&shared_limits, kernel), USUAL_SHARED);
        break;
    default:
        *value = 0;
    }
    return attribute < 0 || attribute > LAST_ATTRIBUTE ? CUDA_INVALID_VALUE : machine_check(0);
}
ALSO(cuFuncGetAttribute, cuKernelGetAttribute);

/* The members that every version of cudaFuncAttributes has. */
struct kernel_attributes {
    size_t static_shared, constant, local;
    int threads, registers, ptx_version, binary_version, cache_mode, dynamic_shared, carveout, clusters[6];
};

EXPORT int cudaFuncGetAttributes(struct kernel_attributes *out, const void *kernel)
{
    int architecture = (int)architecture_of(kernel);
    *out = (struct kernel_attributes){0, 0, 0, MOST_THREADS, ASSUMED_REGISTERS, architecture, architecture};
    return runtime_status(cuFuncGetAttribute(&out->dynamic_shared, DYNAMIC_SHARED, kernel));
}

/* Programs choose a smaller kernel when the card has too little shared memory for this one. */
EXPORT int cuFuncSetAttribute(const void *kernel, int attribute, unsigned value)
{
    int status = machine_check(0);
    if (status || attribute != DYNAMIC_SHARED) return status;
    if (value > machine_card()->architecture->kib_per_block << 10) return CUDA_INVALID_VALUE;
    put(&shared_limits, kernel, value);
    return 0;
}

EXPORT int cudaFuncSetAttribute(const void *kernel, int attribute, unsigned value)
{
    return runtime_status(cuFuncSetAttribute(kernel, attribute, value));
}
ALSO(cudaFuncSetAttribute, cudaKernelSetAttributeForDevice);

EXPORT int cuKernelSetAttribute(int attribute, unsigned value, const void *kernel)
{
    return cuFuncSetAttribute(kernel, attribute, value);
}

EXPORT int cudaOccupancyMaxActiveBlocksPerMultiprocessor(int *blocks, SKIP1, int threads, size_t shared)
{
    int status = threads > 0 ? machine_check(0) : CUDA_INVALID_VALUE;
    if (status) return runtime_status(status);
    const struct card_architecture *kind = machine_card()->architecture;
    uint64_t most = min_u64(kind->blocks_per_sm, kind->threads_per_sm / round_up((uint64_t)threads, WARP));
    size_t taken = shared + (kind->capability >= 80 ? 1024 : 0);
    if (taken) most = min_u64(most, ((size_t)kind->kib_per_sm << 10) / taken);
    *blocks = threads > MOST_THREADS ? 0 : (int)most;
    return 0;
}
ALSO(cudaOccupancyMaxActiveBlocksPerMultiprocessor, cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags,
     cuOccupancyMaxActiveBlocksPerMultiprocessor, cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags);

/* With the usual clusters of two blocks, each on a multiprocessor of its own. */
EXPORT int cuOccupancyMaxActiveClusters(unsigned *clusters)
{
    *clusters = machine_card()->sms / 2;
    return 0;
}
ALSO(cuOccupancyMaxActiveClusters, cudaOccupancyMaxActiveClusters);

/* These affect only how kernels run. */
SHARED int change_nothing(void)
{
    return 0;
}
ALSO(change_nothing, __cudaRegisterFatBinaryEnd, __cudaUnregisterFatBinary, __cudaInitModule, cuModuleUnload,
     cuLibraryUnload, cudaLibraryUnload, cuFuncSetCacheConfig, cudaFuncSetCacheConfig, cuTensorMapEncodeTiled,
     cuTensorMapEncodeIm2col, cuTensorMapReplaceAddress);
