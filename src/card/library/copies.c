/* copies.c: the runtime's and the driver's copies and memsets. Addresses tell the direction. All are done at once. */
#include <string.h>

#include "card/library/errors.h"
#include "card/library/hooks.h"
#include "card/library/machine.h"

#define LONGEST_COPY (16 * MIB)

bool (*caulk_card_copier)(void *to, const void *from, size_t bytes);

static bool is_to_be_done(void *to, const void *from, size_t size)
{
    return size && (caulk_card_copier ? !caulk_card_copier(to, from, size) : size <= LONGEST_COPY);
}

EXPORT int cudaMemcpy(void *to, const void *from, size_t size)
{
    int status = size && (!to || !from) ? CUDA_INVALID_VALUE : machine_tick();
    if (!status && is_to_be_done(to, from, size)) memmove(to, from, size);
    return runtime_status(status);
}
ALSO(cudaMemcpy, cudaMemcpyAsync, cuMemcpy, cuMemcpyAsync, cuMemcpyHtoD_v2, cuMemcpyDtoH_v2, cuMemcpyDtoD_v2,
     cuMemcpyHtoDAsync_v2, cuMemcpyDtoHAsync_v2, cuMemcpyDtoDAsync_v2);

EXPORT int cudaMemcpyPeer(void *to, SKIP1, const void *from, SKIP1, size_t size)
{
    return cudaMemcpy(to, from, size);
}
ALSO(cudaMemcpyPeer, cudaMemcpyPeerAsync);

EXPORT int cudaMemcpy2D(char *to, size_t to_pitch, const char *from, size_t from_pitch, size_t width, size_t height)
{
    int status = width > to_pitch || width > from_pitch ? CUDA_INVALID_VALUE : machine_tick();
    if (!status && width && height && is_to_be_done(to, from, (height - 1) * to_pitch + width))
        for (size_t row = 0; row < height; row++) memmove(to + row * to_pitch, from + row * from_pitch, width);
    return runtime_status(status);
}
ALSO(cudaMemcpy2D, cudaMemcpy2DAsync);

EXPORT int cublasSetMatrix(unsigned rows, unsigned columns, unsigned item, const char *from, unsigned from_rows,
                           char *to, unsigned to_rows)
{
    size_t size = item;
    return cudaMemcpy2D(to, to_rows * size, from, from_rows * size, rows * size, columns);
}
ALSO(cublasSetMatrix, cublasSetMatrixAsync, cublasGetMatrix, cublasGetMatrixAsync);

EXPORT int cublasSetVector(unsigned count, unsigned item, const char *from, unsigned from_step, char *to,
                           unsigned to_step)
{
    return cublasSetMatrix(1, count, item, from, from_step, to, to_step);
}
ALSO(cublasSetVector, cublasSetVectorAsync, cublasGetVector, cublasGetVectorAsync);

EXPORT int cudaMemset(void *to, int byte, size_t size)
{
    int status = size && !to ? CUDA_INVALID_VALUE : machine_tick();
    if (!status && is_to_be_done(to, NULL, size)) memset(to, byte, size);
    return runtime_status(status);
}
ALSO(cudaMemset, cudaMemsetAsync, cuMemsetD8_v2, cuMemsetD8Async);

EXPORT int cuMemsetD32_v2(uint32_t *to, uint32_t word, size_t count)
{
    int status = count && !to ? CUDA_INVALID_VALUE : machine_tick();
    if (!status && is_to_be_done(to, NULL, count * sizeof word))
        for (size_t i = 0; i < count; i++) to[i] = word;
    return status;
}
ALSO(cuMemsetD32_v2, cuMemsetD32Async);

EXPORT int cuStreamWriteValue32(SKIP1, uint32_t *to, uint32_t word)
{
    return cuMemsetD32_v2(to, word, 1);
}
ALSO(cuStreamWriteValue32, cuStreamWriteValue32_v2);
