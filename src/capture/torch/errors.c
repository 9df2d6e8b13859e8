#include "capture/torch/errors.h"

#include "base/util.h"

/* Memory that is taken past PyTorch's allocator fails in each library's own words. */
static const char *const on_device[] = {
    "CUDA out of memory",
    "HIP out of memory",
    "XPU out of memory",
    "backend out of memory", /* MPS */
    "would exceed allowed memory",
    "CUDA error: out of memory",
    "HIP error: out of memory",
    "driver error: out of memory",
    "[CUDA]: out of memory", /* Triton */
    "CUDA_ERROR_OUT_OF_MEMORY",
    "cudaErrorMemoryAllocation",
    "STATUS_ALLOC_FAILED", /* cuBLAS, cuDNN 8, cuSOLVER, cuSPARSE */
    "CUFFT_ALLOC_FAILED",
    "DEVICE_ALLOCATION_FAILED", /* cuDNN 9 */
    "'out of memory'",          /* NCCL */
    "Failed to CUDA calloc",
    "Failed to CUDA malloc",
};

enum shortage errors_in_message(const char *message)
{
    for (size_t i = 0; i < COUNT_OF(on_device); i++)
        if (strstr(message, on_device[i])) return SHORTAGE_ON_DEVICE;
    return strstr(message, "can't allocate memory") ? SHORTAGE_ON_HOST : SHORTAGE_NONE;
}

enum shortage errors_in(PyObject *error)
{
    PyObject *message = error;
    if (error && PyExceptionInstance_Check(error)) {
        if (PyErr_GivenExceptionMatches(error, PyExc_MemoryError)) return SHORTAGE_ON_HOST;
        if (str_ends(Py_TYPE(error)->tp_name, "OutOfMemoryError")) return SHORTAGE_ON_DEVICE;
        PyObject *args = ((PyBaseExceptionObject *)error)->args;
        message = args && PyTuple_GET_SIZE(args) ? PyTuple_GET_ITEM(args, 0) : NULL;
    }
    if (!message || !PyUnicode_Check(message)) return SHORTAGE_NONE;
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    const char *text = PyUnicode_AsUTF8(message);
    PyErr_Restore(type, value, traceback);
    return text ? errors_in_message(text) : SHORTAGE_NONE;
}
