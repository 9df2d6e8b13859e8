#include "card/library/errors.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <stdio.h>

#include "base/util.h"
#include "card/library/cudnn_real.h"
#include "card/library/ledger.h"
#include "card/library/machine.h"

static _Thread_local int last_error;
static _Thread_local char refusal[256];

static const struct description {
    int status;
    const char *name, *text;
} descriptions[] = {
    {0, "cudaSuccess", "no error"},
    {CUDA_INVALID_VALUE, "cudaErrorInvalidValue", "invalid argument"},
    {CUDA_OUT_OF_MEMORY, "cudaErrorMemoryAllocation", "out of memory"},
    {CUDA_NOT_INITIALIZED, "cudaErrorInitializationError", "initialization error"},
    {CUDA_NO_DEVICE, "cudaErrorNoDevice", "no CUDA-capable device is detected"},
    {CUDA_INVALID_DEVICE, "cudaErrorInvalidDevice", "invalid device ordinal"},
    {CUDA_INVALID_CONTEXT, "cudaErrorDeviceUninitialized", "invalid device context"},
    {CUDA_INVALID_HANDLE, "cudaErrorInvalidResourceHandle", "invalid resource handle"},
    {CUDA_ILLEGAL_STATE, "cudaErrorIllegalState", "the operation cannot be performed in the present state"},
    {CUDA_NOT_FOUND, "cudaErrorSymbolNotFound", "named symbol not found"},
    {CUDA_ALREADY_REGISTERED, "cudaErrorHostMemoryAlreadyRegistered", "the memory range is already mapped"},
    {CUDA_NOT_REGISTERED, "cudaErrorHostMemoryNotRegistered", "the pointer is not of a registered memory region"},
    {CUDA_NOT_SUPPORTED, "cudaErrorNotSupported", "operation not supported"},
    {CUDA_CAPTURE_UNSUPPORTED, "cudaErrorStreamCaptureUnsupported", "operation not permitted when stream is capturing"},
    {CUDA_CAPTURE_INVALIDATED, "cudaErrorStreamCaptureInvalidated",
     "operation failed due to a previous error during capture"},
    {CUDA_CAPTURED_EVENT, "cudaErrorCapturedEvent",
     "operation not permitted on an event last recorded in a capturing stream"},
    {-1, "cudaErrorUnknown", "unknown error"},
};

static const struct description *describe(int status)
{
    const struct description *found = descriptions;
    while (found->status != status && found->status != -1) found++;
    return found;
}

int runtime_status(int status)
{
    if (status) last_error = status;
    return status;
}

int unsupported(const char *call, int status)
{
    snprintf(refusal, sizeof refusal, "the simulated card does not support %s", call);
    machine_card(); /* opens the record */
    if (ledger_note_unsupported(call)) fprintf(stderr, "caulk: %s\n", refusal);
    return status;
}

EXPORT int cudaPeekAtLastError(void)
{
    return last_error;
}

EXPORT int cudaGetLastError(void)
{
    int status = last_error;
    last_error = 0;
    return status;
}

EXPORT const char *cudaGetErrorName(int status)
{
    return describe(status)->name;
}

EXPORT const char *cudaGetErrorString(int status)
{
    const struct description *found = describe(status);
    return refusal[0] && (status == CUDA_NOT_SUPPORTED || found->status == -1) ? refusal : found->text;
}

EXPORT int cuGetErrorName(int status, const char **name)
{
    *name = cudaGetErrorName(status);
    return 0;
}

EXPORT int cuGetErrorString(int status, const char **text)
{
    *text = cudaGetErrorString(status);
    return 0;
}

EXPORT void cudnnGetLastErrorString(char *text, size_t size)
{
    snprintf(text, size, "%s", refusal);
}

EXPORT const char *ncclGetLastError(void)
{
    return refusal;
}

/* A call that has no stand-in reaches the real library, which asks the driver for this private table before it does
 * anything. So does a library with a copy of the runtime inside. The stack tells what was called: it is the outermost
 * function of the library that asks. */
EXPORT int cuGetExportTable(const void **table)
{
    *table = NULL;
    if (real_is_calling()) return CUDA_NOT_SUPPORTED;
    void *frames[64];
    int depth = backtrace(frames, COUNT_OF(frames));
    Dl_info asker = {0}, place;
    for (int i = 1; i < depth && dladdr(frames[i], &place); i++) {
        if (asker.dli_fbase && place.dli_fbase != asker.dli_fbase && !strstr(place.dli_fname, "/libc.so") &&
            !strstr(place.dli_fname, "/libpthread.so"))
            break;
        if (!asker.dli_fbase || place.dli_fbase == asker.dli_fbase) asker = place;
    }
    const char *library = asker.dli_fname ? str_after_last(asker.dli_fname, '/') : "an unknown library";
    /* These two work on without it: NVRTC compiles all the same, and PyTorch's profiler leaves out the kernels. */
    if (str_starts(library, "libnvrtc") || str_starts(library, "libcupti")) return CUDA_NOT_SUPPORTED;
    char call[200];
    snprintf(call, sizeof call, "%s in %s", asker.dli_sname ? asker.dli_sname : "the CUDA runtime", library);
    return unsupported(call, CUDA_NOT_SUPPORTED);
}
