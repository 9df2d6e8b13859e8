/* cublas.c: cuBLAS and cuBLASLt. PyTorch allocates their workspaces itself, at sizes of its own. */
#include <stdlib.h>

#include "card/library/machine.h"

enum { CUBLAS_ALLOC_FAILED = 3 };

struct handle {
    /* A call that has no stand-in takes this to the real library, which must find a handle that was never set up. */
    char blank[4096];
    void *stream;
    int math_mode, pointer_mode;
};

EXPORT int cublasCreate_v2(struct handle **out)
{
    if (machine_enter(machine_current())) return CUBLAS_ALLOC_FAILED;
    *out = machine_object(sizeof **out);
    return 0;
}
ALSO(cublasCreate_v2, cublasLtCreate);

SHARED int create_descriptor(void **out)
{
    *out = machine_object(512);
    return 0;
}
ALSO(create_descriptor, cublasLtMatmulDescCreate, cublasLtMatrixLayoutCreate, cublasLtMatmulPreferenceCreate,
     cublasLtMatrixTransformDescCreate);

SHARED int destroy(void *object)
{
    free(object);
    return 0;
}
ALSO(destroy, cublasDestroy_v2, cublasLtDestroy, cublasLtMatmulDescDestroy, cublasLtMatrixLayoutDestroy,
     cublasLtMatmulPreferenceDestroy, cublasLtMatrixTransformDescDestroy);

#define SETTING(set, get, type, member)                                                                                \
    EXPORT int set(struct handle *handle, type value)                                                                  \
    {                                                                                                                  \
        handle->member = value;                                                                                        \
        return 0;                                                                                                      \
    }                                                                                                                  \
    EXPORT int get(const struct handle *handle, type *value)                                                           \
    {                                                                                                                  \
        *value = handle->member;                                                                                       \
        return 0;                                                                                                      \
    }                                                                                                                  \
    extern int get(const struct handle *handle, type *value)
SETTING(cublasSetStream_v2, cublasGetStream_v2, void *, stream);
SETTING(cublasSetMathMode, cublasGetMathMode, int, math_mode);
SETTING(cublasSetPointerMode_v2, cublasGetPointerMode_v2, int, pointer_mode);

SHARED int change_nothing(void)
{
    return 0;
}
ALSO(change_nothing, cublasSetWorkspace_v2, cublasSetSmCountTarget, cublasSetAtomicsMode,
     cublasLtMatmulDescSetAttribute, cublasLtMatrixLayoutSetAttribute, cublasLtMatmulPreferenceSetAttribute,
     cublasLtMatrixTransformDescSetAttribute);

struct heuristic_result {
    uint64_t algorithm[8];
    size_t workspace;
    int status;
    float waves;
    int reserved[4];
};

EXPORT int cublasLtMatmulAlgoGetHeuristic(SKIP8, struct heuristic_result *results, int *count)
{
    *results = (struct heuristic_result){.waves = 1};
    *count = 1;
    return 0;
}

SHARED int compute(void)
{
    return machine_launch() ? CUBLAS_ALLOC_FAILED : 0;
}
ALSO(compute, cublasLtMatmul, cublasLtMatrixTransform, cublasGemmEx, cublasSgemmEx, cublasGemmBatchedEx,
     cublasGemmStridedBatchedEx, cublasHgemm, cublasHgemmStridedBatched, cublasDotEx, cublasSdot_v2, cublasDdot_v2,
     cublasCdotc_v2, cublasCdotu_v2, cublasZdotc_v2, cublasZdotu_v2, cublasSger_v2, cublasDger_v2, cublasCgerc_v2,
     cublasCgeru_v2, cublasZgerc_v2, cublasZgeru_v2, cublasChemm_v2, cublasZhemm_v2, cublasChemv_v2, cublasZhemv_v2,
     cublasCher_v2, cublasZher_v2, cublasCher2_v2, cublasZher2_v2, cublasCherk_v2, cublasZherk_v2, cublasCher2k_v2,
     cublasZher2k_v2, cublasCsscal_v2, cublasZdscal_v2, cublasCsrot_v2, cublasZdrot_v2, cublasSrotm_v2, cublasDrotm_v2);
IN_EACH_PRECISION(compute, cublas, axpy_v2, copy_v2, scal_v2, swap_v2, rot_v2, gemv_v2, symv_v2, syr_v2, syr2_v2,
                  trmv_v2, trsv_v2, gemm_v2, symm_v2, syrk_v2, syr2k_v2, trmm_v2, trsm_v2, geam, gemmBatched,
                  gemmStridedBatched, trsmBatched, getrfBatched);

/* These tell the host whether their arguments were valid. */
SHARED int factor_batch(SKIP6, int *wrong_argument)
{
    *wrong_argument = 0;
    return compute();
}
IN_EACH_PRECISION(factor_batch, cublas, geqrfBatched);

SHARED int solve_batch(SKIP8, SKIP1, int *wrong_argument)
{
    *wrong_argument = 0;
    return compute();
}
IN_EACH_PRECISION(solve_batch, cublas, gelsBatched, getrsBatched);
