/* container_nvml.c: NVML as a container sees it, with the host's process ids. Link it with the card's library, which
 * then answers every other call. */
#include <stdint.h>

struct process {
    uint32_t pid;
    uint64_t bytes;
    uint32_t gpu_instance, compute_instance;
};

int nvmlDeviceGetComputeRunningProcesses_v2(void *card, unsigned *count, struct process *processes);

int nvmlDeviceGetComputeRunningProcesses_v3(void *card, unsigned *count, struct process *processes)
{
    int status = nvmlDeviceGetComputeRunningProcesses_v2(card, count, processes);
    for (unsigned i = 0; !status && i < *count; i++) processes[i].pid += 5000000;
    return status;
}
