#include "capture/device/nvml.h"

#include <dlfcn.h>
#include <unistd.h>

#include "base/util.h"
#include "capture/core/got.h"

#define CUDA_DRIVER "libcuda.so.1"
#define NOT_AVAILABLE UINT64_MAX

enum { MAX_INDEX = 128, MAX_PROCESSES = 512, BUS_ID_SIZE = 32 };

struct nvml_memory {
    uint64_t total, free, used;
};

/* As the _v2 and _v3 calls lay it out. */
struct nvml_process {
    uint32_t pid;
    uint64_t bytes;
    uint32_t gpu_instance, compute_instance;
};

/* Every function of both libraries returns 0 on success. */
static struct {
    enum { UNTRIED, LOADED, UNAVAILABLE } state;
    int (*find_by_bus)(const char *bus_id, void **handle);
    int (*read_memory)(void *handle, struct nvml_memory *memory);
    int (*list_processes)(void *handle, unsigned *count, struct nvml_process *processes);
} nvml;

static struct card {
    bool was_sought;
    void *handle;  /* NULL if NVML cannot speak for the device */
    uint64_t size; /* by CUDA */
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
}

/* In a container the list has the host's process ids, or sizes of 0. Either way the answer is "unknown". */
static uint64_t own_bytes(void *handle)
{
    static struct nvml_process processes[MAX_PROCESSES];
    unsigned count = MAX_PROCESSES;
    if (!nvml.list_processes || nvml.list_processes(handle, &count, processes)) return 0;
    uint32_t pid = (uint32_t)getpid();
    for (unsigned i = 0; i < min_u64(count, MAX_PROCESSES); i++)
        if (processes[i].pid == pid && processes[i].bytes != NOT_AVAILABLE) return processes[i].bytes;
    return 0;
}

struct driver_memory nvml_read(unsigned index)
{
    if (index >= MAX_INDEX) return (struct driver_memory){0};
    struct card *card = &cards[index];
    if (!card->was_sought) seek(card, index);
    struct nvml_memory memory;
    /* For a MIG slice the bus id names the whole card, whose figures are not the slice's. */
    if (!card->handle || nvml.read_memory(card->handle, &memory) ||
        (card->size && memory.total > card->size + card->size / 4))
        return (struct driver_memory){.total = card->size};
    return (struct driver_memory){own_bytes(card->handle), excess(memory.total, memory.free), memory.total};
}
