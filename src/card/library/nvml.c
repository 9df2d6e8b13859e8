/* nvml.c: NVML, which sees every card of the machine, whatever CUDA_VISIBLE_DEVICES says. */
#include <stdio.h>
#include <stdlib.h>

#include "base/util.h"
#include "card/library/ledger.h"
#include "card/library/machine.h"

enum { NVML_INVALID_ARGUMENT = 2, NVML_NOT_SUPPORTED = 3, NVML_NOT_FOUND = 6, NVML_TOO_SMALL = 7, NVML_NO_DRIVER = 9 };

/* Only their addresses matter. */
static char handles[CARD_MOST];

static unsigned slot_of(const char *handle)
{
    return (unsigned)(handle - handles) % CARD_MOST;
}

EXPORT int nvmlInit_v2(void)
{
    return machine_card()->count ? 0 : NVML_NO_DRIVER;
}
ALSO(nvmlInit_v2, nvmlInit, nvmlInitWithFlags, nvmlShutdown);

EXPORT const char *nvmlErrorString(int status)
{
    return status == NVML_NOT_SUPPORTED ? "Not Supported" : status ? "Error on the simulated card" : "Success";
}

EXPORT int nvmlSystemGetDriverVersion(char *version, unsigned size)
{
    snprintf(version, size, "580.0");
    return 0;
}

EXPORT int nvmlDeviceGetCount_v2(unsigned *count)
{
    *count = machine_card()->count;
    return 0;
}
ALSO(nvmlDeviceGetCount_v2, nvmlDeviceGetCount);

EXPORT int nvmlDeviceGetHandleByIndex_v2(unsigned slot, char **handle)
{
    if (slot >= machine_card()->count) return NVML_INVALID_ARGUMENT;
    *handle = &handles[slot];
    return 0;
}
ALSO(nvmlDeviceGetHandleByIndex_v2, nvmlDeviceGetHandleByIndex);

EXPORT int nvmlDeviceGetHandleByPciBusId_v2(const char *id, char **handle)
{
    const char *bus = strchr(id, ':');
    return bus && !nvmlDeviceGetHandleByIndex_v2((unsigned)strtoul(bus + 1, NULL, 16) - 1, handle) ? 0 : NVML_NOT_FOUND;
}

EXPORT int nvmlDeviceGetUUID(const char *handle, char *uuid, unsigned size)
{
    machine_uuid_text(slot_of(handle), uuid, size);
    return 0;
}

EXPORT int nvmlDeviceGetHandleByUUID(const char *wanted, char **handle)
{
    char uuid[48];
    for (unsigned slot = 0; !nvmlDeviceGetHandleByIndex_v2(slot, handle); slot++)
        if (!nvmlDeviceGetUUID(*handle, uuid, sizeof uuid) && str_is(uuid, wanted)) return 0;
    return NVML_NOT_FOUND;
}

EXPORT int nvmlDeviceGetIndex(const char *handle, unsigned *slot)
{
    *slot = slot_of(handle);
    return 0;
}
ALSO(nvmlDeviceGetIndex, nvmlDeviceGetMinorNumber);

EXPORT int nvmlDeviceGetName(SKIP1, char *name, unsigned size)
{
    snprintf(name, size, "%s", machine_card()->title);
    return 0;
}

EXPORT int nvmlDeviceGetCudaComputeCapability(SKIP1, unsigned *major, unsigned *minor)
{
    *major = machine_card()->capability / 10;
    *minor = machine_card()->capability % 10;
    return 0;
}

struct memory {
    uint64_t total, free, used;
};

EXPORT int nvmlDeviceGetMemoryInfo(const char *handle, struct memory *out)
{
    uint64_t total = machine_card()->bytes, left = ledger_free_bytes(slot_of(handle));
    *out = (struct memory){total, left, total - left};
    return 0;
}

struct memory_v2 {
    unsigned version;
    uint64_t total, reserved, free, used;
};

EXPORT int nvmlDeviceGetMemoryInfo_v2(const char *handle, struct memory_v2 *out)
{
    struct memory memory;
    nvmlDeviceGetMemoryInfo(handle, &memory);
    *out = (struct memory_v2){out->version, memory.total, 0, memory.free, memory.used};
    return 0;
}

/* The later versions add the numbers of a MIG slice to each process. */
static int list_processes(const char *handle, unsigned *count, char *out, size_t item_size)
{
    struct ledger_holder holders[CARD_MOST_PROCESSES];
    unsigned room = *count;
    *count = ledger_holders(slot_of(handle), holders);
    if (*count > room) return NVML_TOO_SMALL;
    for (unsigned i = 0; i < *count; i++) {
        memset(out + i * item_size, 0xff, item_size);
        memcpy(out + i * item_size, &holders[i], sizeof holders[i]);
    }
    return 0;
}

EXPORT int nvmlDeviceGetComputeRunningProcesses(const char *handle, unsigned *count, char *out)
{
    return list_processes(handle, count, out, sizeof(struct ledger_holder));
}

EXPORT int nvmlDeviceGetComputeRunningProcesses_v2(const char *handle, unsigned *count, char *out)
{
    return list_processes(handle, count, out, sizeof(struct ledger_holder) + 2 * sizeof(unsigned));
}
ALSO(nvmlDeviceGetComputeRunningProcesses_v2, nvmlDeviceGetComputeRunningProcesses_v3);

EXPORT int nvmlDeviceGetGraphicsRunningProcesses(SKIP1, unsigned *count)
{
    *count = 0;
    return 0;
}
ALSO(nvmlDeviceGetGraphicsRunningProcesses, nvmlDeviceGetGraphicsRunningProcesses_v2,
     nvmlDeviceGetGraphicsRunningProcesses_v3);

/* Programs log these and do not expect them to fail. The readings are those of a card that does no work. */
EXPORT int nvmlDeviceGetUtilizationRates(SKIP1, unsigned percent[2])
{
    percent[0] = percent[1] = 0;
    return 0;
}

EXPORT int nvmlDeviceGetPowerUsage(SKIP1, unsigned *reading)
{
    *reading = 0;
    return 0;
}

EXPORT int nvmlDeviceGetTemperature(SKIP2, unsigned *reading)
{
    *reading = 0;
    return 0;
}
ALSO(nvmlDeviceGetTemperature, nvmlDeviceGetClockInfo);

/* What many real cards lack too, so that callers expect this answer. */
SHARED int lack(void)
{
    return NVML_NOT_SUPPORTED;
}
ALSO(lack, nvmlDeviceGetNvLinkRemoteDeviceType, nvmlDeviceGetNvLinkRemotePciInfo_v2, nvmlDeviceGetNvLinkState,
     nvmlDeviceGetMigMode, nvmlDeviceGetFanSpeed, nvmlDeviceGetCpuAffinity, nvmlDeviceGetEnforcedPowerLimit,
     nvmlDeviceGetPowerManagementLimit, nvmlDeviceGetTotalEnergyConsumption, nvmlDeviceGetMaxClockInfo);

/* The card is in no fabric of NVLink switches: all that follows the version is 0. */
EXPORT int nvmlDeviceGetGpuFabricInfoV(SKIP1, unsigned *info)
{
    memset(info + 1, 0, (*info & 0xffffff) - sizeof *info);
    return 0;
}
