#include "capture/device/nvml.h"

#include <dlfcn.h>
#include <unistd.h>

#include "base/map.h"
#include "base/util.h"
#include "capture/core/got.h"

#define CUDA_DRIVER "libcuda.so.1"
#define NOT_AVAILABLE UINT64_MAX

enum { MAX_INDEX = 128, MAX_PROCESSES = 512, MOST_WORDS_A_PROCESS = 4, BUS_ID_SIZE = 32 };

struct nvml_memory {
    uint64_t total, free, used;
};

struct nvml_memory_v2 {
    uint32_t version; /* the struct's size, and its number in the top byte */
    uint64_t total, reserved, free, used;
};

/* Every function of both libraries returns 0 on success. */
static struct {
    enum { UNTRIED, LOADED, UNAVAILABLE } state;
    int (*find_by_bus)(const char *bus_id, void **handle);
    int (*read_memory)(void *handle, struct nvml_memory *memory);
    int (*list_processes)(void *handle, unsigned *count, uint64_t *processes);
    int (*read_memory_v2)(void *handle, struct nvml_memory_v2 *memory);
} nvml;

static struct card {
    bool was_sought;
    void *handle;  /* NULL if NVML cannot speak for the device */
    uint64_t size; /* by CUDA */
    uint64_t bus;
} cards[MAX_INDEX];

static void load(void)
{
    nvml.state = UNAVAILABLE;
    void *library = dlopen("libnvidia-ml.so.1", RTLD_LAZY | RTLD_LOCAL);
    if (!library) return;
    int (*initialise)(void);
    *(void **)&initialise = dlsym(library, "nvmlInit_v2");
    *(void **)&nvml.find_by_bus = dlsym(library, "nvmlDeviceGetHandleByPciBusId_v2");
    *(void **)&nvml.read_memory = dlsym(library, "nvmlDeviceGetMemoryInfo");
    *(void **)&nvml.read_memory_v2 = dlsym(library, "nvmlDeviceGetMemoryInfo_v2");
    *(void **)&nvml.list_processes = dlsym(library, "nvmlDeviceGetComputeRunningProcesses_v3");
    if (!nvml.list_processes)
        *(void **)&nvml.list_processes = dlsym(library, "nvmlDeviceGetComputeRunningProcesses_v2");
    /* NVML counts its initialisations, so the program's own nvmlShutdown does not undo this one. */
    if (initialise && nvml.find_by_bus && nvml.read_memory && !initialise()) nvml.state = LOADED;
}

/* NVML's own numbering ignores CUDA_VISIBLE_DEVICES and CUDA_DEVICE_ORDER, so the bus id joins the two. */
static void seek(struct card *card, unsigned index)
{
    int (*get_device)(int *, int), (*get_size)(size_t *, int), (*get_bus_id)(char *, int, int);
    *(got_function **)&get_device = got_lookup(CUDA_DRIVER, "cuDeviceGet");
    *(got_function **)&get_size = got_lookup(CUDA_DRIVER, "cuDeviceTotalMem_v2");
    *(got_function **)&get_bus_id = got_lookup(CUDA_DRIVER, "cuDeviceGetPCIBusId");
    card->was_sought = true;
    int device;
    if (!get_device || !get_size || !get_bus_id || get_device(&device, (int)index)) return;
    size_t size;
    if (!get_size(&size, device)) card->size = size;
    if (nvml.state == UNTRIED) load();
    char bus_id[BUS_ID_SIZE] = "";
    if (nvml.state != LOADED || get_bus_id(bus_id, sizeof bus_id - 1, device) ||
        nvml.find_by_bus(bus_id, &card->handle))
        card->handle = NULL;
    card->bus = hash_string(bus_id);
}

/* Each entry begins with a word for the process's id and one for its bytes. Its length is two, three or four words,
 * and differs between drivers for the same call, so the id is looked for in every word.
 *
 * In a container the list has the host's process ids, or sizes of 0. Either way the answer is "unknown". */
static uint64_t own_bytes(void *handle)
{
    static uint64_t words[MAX_PROCESSES * MOST_WORDS_A_PROCESS];
    unsigned count = MAX_PROCESSES;
    memset(words, 0, sizeof words);
    if (!nvml.list_processes || nvml.list_processes(handle, &count, words)) return 0;
    uint32_t pid = (uint32_t)getpid();
    for (size_t i = 0; i + 1 < min_u64(count, MAX_PROCESSES) * MOST_WORDS_A_PROCESS; i++)
        if ((uint32_t)words[i] == pid && words[i + 1] != NOT_AVAILABLE) return words[i + 1];
    return 0;
}

/* The first version counts the driver's reserve, some hundreds of megabytes, as used. */
static bool read_memory(const struct card *card, struct nvml_memory *memory)
{
    struct nvml_memory_v2 detailed = {.version = sizeof detailed | 2 << 24};
    if (!nvml.read_memory_v2 || nvml.read_memory_v2(card->handle, &detailed))
        return !nvml.read_memory(card->handle, memory);
    *memory = (struct nvml_memory){excess(detailed.total, detailed.reserved), detailed.free};
    return true;
}

struct driver_memory nvml_read(unsigned index)
{
    if (index >= MAX_INDEX) return (struct driver_memory){0};
    struct card *card = &cards[index];
    if (!card->was_sought) seek(card, index);
    struct nvml_memory memory;
    /* For a MIG slice the bus id names the whole card, whose figures are not the slice's. */
    if (!card->handle || !read_memory(card, &memory) || (card->size && memory.total > card->size + card->size / 4))
        return (struct driver_memory){.total = card->size};
    return (struct driver_memory){own_bytes(card->handle), excess(memory.total, memory.free), memory.total, card->bus};
}
