/* api.h: how this library stands in for NVIDIA's, whose headers it does without.
 *
 * A stand-in declares only the leading parameters that it reads, which the C calling conventions of x86-64 and aarch64
 * allow. In every one of NVIDIA's libraries 0 means success. */
#ifndef CAULK_CARD_API_H
#define CAULK_CARD_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define EXPORT __attribute__((visibility("default")))
/* Marks a static function that is reached only under the names given to it by ALSO. */
#define SHARED __attribute__((used)) static

/* Exports a function of this file under more names. */
#define ALSO(function, ...) ALIASES_(#function, "\\name", #__VA_ARGS__)
/* The same for routines that come in four precisions: (f, cublas, gemm) gives cublasSgemm, cublasDgemm and so on. */
#define IN_EACH_PRECISION(function, prefix, ...)                                                                       \
    ALIASES_(#function, #prefix "S\\name", #__VA_ARGS__);                                                              \
    ALIASES_(#function, #prefix "D\\name", #__VA_ARGS__);                                                              \
    ALIASES_(#function, #prefix "C\\name", #__VA_ARGS__);                                                              \
    ALIASES_(#function, #prefix "Z\\name", #__VA_ARGS__)
#define ALIASES_(function, alias, names)                                                                               \
    __asm__(".irp name," names "\n.globl " alias "\n.type " alias ",%function\n.set " alias "," function "\n.endr")

/* A parameter that is not read: an integer, an enumerator or a pointer. */
typedef uintptr_t unread;
#define UNREAD_(line, n) unread unread_##line##_##n __attribute__((unused))
#define UNREAD_AT_(line, n) UNREAD_(line, n)
#define SKIP1 UNREAD_AT_(__LINE__, __COUNTER__)
#define SKIP2 SKIP1, SKIP1
#define SKIP3 SKIP2, SKIP1
#define SKIP4 SKIP2, SKIP2
#define SKIP5 SKIP4, SKIP1
#define SKIP6 SKIP4, SKIP2
#define SKIP7 SKIP4, SKIP3
#define SKIP8 SKIP4, SKIP4

/* The runtime and the driver give these the same numbers. */
enum {
    CUDA_INVALID_VALUE = 1,
    CUDA_OUT_OF_MEMORY = 2,
    CUDA_NOT_INITIALIZED = 3,
    CUDA_NO_DEVICE = 100,
    CUDA_INVALID_DEVICE = 101,
    CUDA_INVALID_CONTEXT = 201,
    CUDA_INVALID_HANDLE = 400,
    CUDA_ILLEGAL_STATE = 401,
    CUDA_NOT_FOUND = 500,
    CUDA_ALREADY_REGISTERED = 712,
    CUDA_NOT_REGISTERED = 713,
    CUDA_NOT_SUPPORTED = 801,
    CUDA_CAPTURE_UNSUPPORTED = 900,
    CUDA_CAPTURE_INVALIDATED = 901,
    CUDA_CAPTURED_EVENT = 907,
};

static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) / unit * unit;
}

#endif
