/* contexts.c: choosing a device, and finding the driver's functions. A device has one context, its primary one. */
#include <dlfcn.h>
#include <stdio.h>

#include "base/util.h"
#include "card/library/errors.h"
#include "card/library/machine.h"

enum { OLDEST_DRIVER = 13000, MOST_PUSHED = 16, LIMITS = 8 };

/* Only their addresses matter. */
static char contexts[CARD_MOST];
static _Thread_local char *pushed[MOST_PUSHED];
static _Thread_local int pushed_count;
/* The stack of a thread, the buffer of printf, and the heap of malloc. */
static size_t limits[LIMITS] = {1024, MIB, 8 * MIB};

EXPORT int cuInit(void)
{
    return machine_check(0);
}

EXPORT int cuDriverGetVersion(int *version)
{
    *version = (int)max_u64(OLDEST_DRIVER, (uint64_t)machine_runtime_version());
    return 0;
}
ALSO(cuDriverGetVersion, cudaDriverGetVersion, nvmlSystemGetCudaDriverVersion, nvmlSystemGetCudaDriverVersion_v2);

EXPORT int cudaGetDeviceCount(int *count)
{
    *count = machine_device_count();
    return runtime_status(machine_check(0));
}
ALSO(cudaGetDeviceCount, cuDeviceGetCount);

EXPORT int cudaGetDevice(int *device)
{
    *device = machine_current();
    return runtime_status(machine_check(*device));
}

EXPORT int cudaSetDevice(int device)
{
    return runtime_status(machine_enter(device));
}

EXPORT int cuDeviceGet(int *device, int index)
{
    *device = index;
    return machine_check(index);
}

EXPORT int cudaDeviceCanAccessPeer(int *can, int device, int peer)
{
    *can = device != peer;
    return runtime_status(machine_check(device) ? machine_check(device) : machine_check(peer));
}
ALSO(cudaDeviceCanAccessPeer, cuDeviceCanAccessPeer);

EXPORT int cudaDeviceEnablePeerAccess(int peer)
{
    return runtime_status(machine_open(peer));
}

EXPORT int cuDevicePrimaryCtxGetState(int device, unsigned *flags, int *is_active)
{
    int status = machine_check(device);
    *flags = 0;
    *is_active = !status && machine_is_open(device);
    return status;
}

EXPORT int cuDevicePrimaryCtxRetain(char **context, int device)
{
    int status = machine_open(device);
    if (!status) *context = &contexts[device];
    return status;
}

EXPORT int cuCtxGetCurrent(char **context)
{
    *context = machine_is_entered() ? &contexts[machine_current()] : NULL;
    return 0;
}

EXPORT int cuCtxSetCurrent(const char *context)
{
    if (!context) machine_leave();
    return context ? machine_enter((int)(context - contexts)) : 0;
}

EXPORT int cuCtxPushCurrent_v2(const char *context)
{
    if (!context || pushed_count == MOST_PUSHED) return CUDA_INVALID_CONTEXT;
    cuCtxGetCurrent(&pushed[pushed_count++]);
    return cuCtxSetCurrent(context);
}
ALSO(cuCtxPushCurrent_v2, cuCtxPushCurrent);

EXPORT int cuCtxPopCurrent_v2(char **context)
{
    if (!machine_is_entered()) return CUDA_INVALID_CONTEXT;
    if (context) cuCtxGetCurrent(context);
    return cuCtxSetCurrent(pushed_count ? pushed[--pushed_count] : NULL);
}
ALSO(cuCtxPopCurrent_v2, cuCtxPopCurrent);

EXPORT int cuCtxGetDevice(int *device)
{
    *device = machine_current();
    return machine_is_entered() ? 0 : CUDA_INVALID_CONTEXT;
}

EXPORT int cudaDeviceGetLimit(size_t *value, unsigned limit)
{
    if (limit < LIMITS) *value = limits[limit];
    return runtime_status(limit < LIMITS ? 0 : CUDA_INVALID_VALUE);
}
ALSO(cudaDeviceGetLimit, cuCtxGetLimit);

EXPORT int cudaDeviceSetLimit(unsigned limit, size_t value)
{
    if (limit < LIMITS) limits[limit] = value;
    return runtime_status(limit < LIMITS ? 0 : CUDA_INVALID_VALUE);
}
ALSO(cudaDeviceSetLimit, cuCtxSetLimit);

/* The driver has nothing to log. */
EXPORT int cuLogsRegisterCallback(SKIP2, void **handle)
{
    if (handle) *handle = contexts;
    return 0;
}

SHARED int change_nothing(void)
{
    return 0;
}
ALSO(change_nothing, cuLogsUnregisterCallback, cuDevicePrimaryCtxRelease, cuDevicePrimaryCtxRelease_v2,
     cudaSetDeviceFlags, cudaDeviceSetCacheConfig, cudaDeviceDisablePeerAccess, cudaProfilerStart, cudaProfilerStop,
     cuProfilerStart, cuProfilerStop);

/* Callers ask without the suffix that the current form of a function has. A missing one is no error here: programs ask
 * for hundreds that they never call, and name the one that they then miss. */
EXPORT int cuGetProcAddress_v2(const char *name, void **function, SKIP2, int *is_missing)
{
    void *self = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    char current[128];
    snprintf(current, sizeof current, "%s_v2", name);
    *function = dlsym(self, current);
    if (!*function) *function = dlsym(self, name);
    if (is_missing) *is_missing = !*function;
    return 0;
}
ALSO(cuGetProcAddress_v2, cudaGetDriverEntryPointByVersion);

EXPORT int cudaGetDriverEntryPoint(const char *name, void **function, SKIP1, int *is_missing)
{
    return cuGetProcAddress_v2(name, function, 0, 0, is_missing);
}
