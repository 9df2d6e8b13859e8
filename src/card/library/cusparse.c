/* cusparse.c: the routines of cuSPARSE whose results have a size that is known beforehand. */
#include <stdlib.h>

#include "card/library/ledger.h"
#include "card/library/machine.h"

enum { CUSPARSE_ALLOC_FAILED = 2 };

struct matrix {
    uint64_t rows, columns, entries;
};

SHARED int create(void **out)
{
    *out = machine_object(4096);
    return 0;
}
ALSO(create, cusparseCreate, cusparseCreateMatDescr, cusparseCreateDnMat, cusparseCreateDnVec, cusparseSpSM_createDescr,
     cusparseSpSV_createDescr, cusparseSpGEMM_createDescr, cusparseCreateBsrsm2Info, cusparseCreateBsrsv2Info);

EXPORT int cusparseCreateCsr(struct matrix **out, uint64_t rows, uint64_t columns, uint64_t entries)
{
    *out = machine_object(sizeof **out);
    **out = (struct matrix){rows, columns, entries};
    return 0;
}
ALSO(cusparseCreateCsr, cusparseCreateCoo, cusparseCreateCsc, cusparseCreateBsr);

EXPORT int cusparseSpMatGetSize(const struct matrix *matrix, uint64_t *rows, uint64_t *columns, uint64_t *entries)
{
    *rows = matrix->rows;
    *columns = matrix->columns;
    *entries = matrix->entries;
    return 0;
}

SHARED int destroy(void *object)
{
    free(object);
    return 0;
}
ALSO(destroy, cusparseDestroy, cusparseDestroyMatDescr, cusparseDestroyDnMat, cusparseDestroyDnVec,
     cusparseDestroySpMat, cusparseSpSM_destroyDescr, cusparseSpSV_destroyDescr, cusparseSpGEMM_destroyDescr,
     cusparseDestroyBsrsm2Info, cusparseDestroyBsrsv2Info);

SHARED int change_nothing(void)
{
    return 0;
}
ALSO(change_nothing, cusparseSetStream, cusparseSetPointerMode, cusparseSetMatType, cusparseSetMatIndexBase,
     cusparseSetMatFillMode, cusparseSetMatDiagType, cusparseSpMatSetAttribute, cusparseCsrSetPointers,
     cusparseCsrSetStridedBatch, cusparseCooSetStridedBatch, cusparseDnMatSetStridedBatch);

SHARED int compute(void)
{
    return machine_launch() ? CUSPARSE_ALLOC_FAILED : 0;
}
ALSO(compute, cusparseSpMM, cusparseSpMV, cusparseSDDMM, cusparseSDDMM_preprocess, cusparseSpSM_analysis,
     cusparseSpSM_solve, cusparseSpSV_analysis, cusparseSpSV_solve, cusparseXcoo2csr, cusparseXcsr2coo,
     cusparseXcoosortByRow, cusparseXcsrsort, cusparseCreateIdentityPermutation);
IN_EACH_PRECISION(compute, cusparse, bsrmm, bsrmv);

/* Assumed: a product notes where each few dozen entries start, and a sort or a solver copies them all. */
static int ask(size_t *size, uint64_t entries, bool copies_all)
{
    *size = ledger_note_workspace(CARD_SPARSE, round_up(copies_all ? entries * 16 : entries / 8 + 1, 128));
    return 0;
}

EXPORT int cusparseSpMV_bufferSize(SKIP3, const struct matrix *sparse, SKIP5, size_t *size)
{
    return ask(size, sparse->entries, false);
}

EXPORT int cusparseSpMM_bufferSize(SKIP4, const struct matrix *sparse, SKIP5, size_t *size)
{
    return ask(size, sparse->entries, false);
}

EXPORT int cusparseSDDMM_bufferSize(SKIP7, const struct matrix *sparse, SKIP2, size_t *size)
{
    return ask(size, sparse->entries, false);
}

EXPORT int cusparseSpSV_bufferSize(SKIP3, const struct matrix *sparse, SKIP5, size_t *size)
{
    return ask(size, sparse->entries, true);
}

EXPORT int cusparseSpSM_bufferSize(SKIP4, const struct matrix *sparse, SKIP5, size_t *size)
{
    return ask(size, sparse->entries, true);
}

EXPORT int cusparseXcoosort_bufferSizeExt(SKIP3, unsigned entries, SKIP2, size_t *size)
{
    return ask(size, entries, true);
}
ALSO(cusparseXcoosort_bufferSizeExt, cusparseXcsrsort_bufferSizeExt);
