/* nvml.c: a stand-in for libnvidia-ml.so.1. The card can be found by its bus id alone. */
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "card.h"

enum { UNINITIALISED = 1, NOT_FOUND = 6, INSUFFICIENT_SIZE = 7, HOST_PID = 5000000 };

struct memory {
    unsigned long long total, free, used;
};

struct process {
    unsigned pid;
    unsigned long long bytes;
    unsigned gpu_instance, compute_instance;
};

static bool is_initialised;

int nvmlInit_v2(void)
{
    is_initialised = true;
    return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char *id, struct card **handle)
{
    if (!is_initialised) return UNINITIALISED;
    *handle = &card;
    /* The domain is written with four digits or with eight. */
    const char *bus = strchr(id, ':');
    return bus && !strcasecmp(bus, strchr(CARD_BUS_ID, ':')) ? 0 : NOT_FOUND;
}

int nvmlDeviceGetMemoryInfo(const struct card *handle, struct memory *memory)
{
    *memory = (struct memory){handle->total, card_free_bytes(), handle->own + handle->others};
    return 0;
}

int nvmlDeviceGetComputeRunningProcesses_v3(const struct card *handle, unsigned *count, struct process *processes)
{
    unsigned room = *count;
    *count = 2;
    if (room < *count) return INSUFFICIENT_SIZE;
    processes[0] = (struct process){HOST_PID + 1, handle->others, 0, 0};
    processes[1] = (struct process){handle->listing == LISTS_HOST_PID ? HOST_PID : (unsigned)getpid(),
                                    handle->listing == LISTS_NO_SIZE ? ~0ULL : handle->own, 0, 0};
    return 0;
}

/* PyTorch wants these to exist before it words an out-of-memory error. */
ANSWERS_NOTHING(nvmlDeviceGetNvLinkRemoteDeviceType)
ANSWERS_NOTHING(nvmlDeviceGetNvLinkRemotePciInfo_v2)
ANSWERS_NOTHING(nvmlSystemGetCudaDriverVersion_v2)

int nvmlDeviceGetComputeRunningProcesses(const struct card *handle, unsigned *count)
{
    (void)handle;
    *count = 0;
    return 0;
}
