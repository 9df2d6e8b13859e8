/* cusolver.c: cuSOLVER's dense routines. The workspaces of QR, Cholesky, LU and symmetric eigenvalues
 * are fitted to an H100. The rest are assumed, as a number of copies of the routine's matrix. */
#include <stdlib.h>

#include "base/util.h"
#include "card/library/ledger.h"
#include "card/library/machine.h"

enum { CUSOLVER_ALLOC_FAILED = 2 };
/* A factorisation in place needs only a panel of this many columns. */
enum { PANEL = 256 };
enum { EIGEN_COPIES = 4, SVD_COPIES = 2 };

SHARED int create(void **out)
{
    *out = machine_object(4096);
    return 0;
}
ALSO(create, cusolverDnCreate, cusolverDnCreateParams, cusolverDnCreateGesvdjInfo, cusolverDnCreateSyevjInfo);

SHARED int destroy(void *object)
{
    free(object);
    return 0;
}
ALSO(destroy, cusolverDnDestroy, cusolverDnDestroyParams, cusolverDnDestroyGesvdjInfo, cusolverDnDestroySyevjInfo);

SHARED int change_nothing(void)
{
    return 0;
}
ALSO(change_nothing, cusolverDnSetStream, cusolverDnXgesvdjSetMaxSweeps, cusolverDnXgesvdjSetSortEig,
     cusolverDnXgesvdjSetTolerance, cusolverDnXsyevjSetMaxSweeps, cusolverDnXsyevjSetSortEig,
     cusolverDnXsyevjSetTolerance);

SHARED int compute(void)
{
    return machine_launch() ? CUSOLVER_ALLOC_FAILED : 0;
}
IN_EACH_PRECISION(compute, cusolverDn, geqrf, gesvd, gesvdaStridedBatched, gesvdj, gesvdjBatched, getrf, getrs, potrf,
                  potrfBatched, potrs, potrsBatched, sytrf);
ALSO(compute, cusolverDnSorgqr, cusolverDnDorgqr, cusolverDnCungqr, cusolverDnZungqr, cusolverDnSormqr,
     cusolverDnDormqr, cusolverDnCunmqr, cusolverDnZunmqr, cusolverDnSsyevd, cusolverDnDsyevd, cusolverDnCheevd,
     cusolverDnZheevd, cusolverDnSsyevj, cusolverDnDsyevj, cusolverDnCheevj, cusolverDnZheevj, cusolverDnSsyevjBatched,
     cusolverDnDsyevjBatched, cusolverDnCheevjBatched, cusolverDnZheevjBatched, cusolverDnXgeev, cusolverDnXgeqrf,
     cusolverDnXpotrf, cusolverDnXpotrs, cusolverDnXsyevBatched, cusolverDnXsyevd, cusolverDnXsytrs);

/* The older routines count in items. The record takes them for float32, since one stand-in serves all precisions. */
static int ask_items(int *out, uint64_t items)
{
    *out = (int)min_u64(max_u64(items, 1), INT32_MAX);
    ledger_note_workspace(CARD_SOLVER, (uint64_t)*out * sizeof(float));
    return 0;
}

static int ask_bytes(size_t *on_device, size_t *on_host, uint64_t items, int type)
{
    enum { DOUBLE = 1, COMPLEX_FLOAT = 4, COMPLEX_DOUBLE = 5 };
    uint64_t item = type == COMPLEX_DOUBLE ? 16 : type == DOUBLE || type == COMPLEX_FLOAT ? 8 : 4;
    *on_device = ledger_note_workspace(CARD_SOLVER, items * item);
    *on_host = 0;
    return 0;
}

static uint64_t panel(uint64_t rows, uint64_t columns)
{
    return max_u64(rows, columns) * min_u64(min_u64(rows, columns), PANEL);
}

SHARED int size_of_lu(SKIP1, unsigned rows, unsigned columns, SKIP2, int *out)
{
    return ask_items(out, 2 * ((uint64_t)rows + columns));
}
IN_EACH_PRECISION(size_of_lu, cusolverDn, getrf_bufferSize);

static uint64_t items_of_qr(uint64_t columns)
{
    return (512 + columns) * 1024;
}

SHARED int size_of_qr(SKIP2, unsigned columns, SKIP2, int *out)
{
    return ask_items(out, items_of_qr(columns));
}
IN_EACH_PRECISION(size_of_qr, cusolverDn, geqrf_bufferSize);

SHARED int size_of_cholesky(SKIP2, unsigned n, SKIP2, int *out)
{
    return ask_items(out, n);
}
IN_EACH_PRECISION(size_of_cholesky, cusolverDn, potrf_bufferSize);

SHARED int size_of_ldl(SKIP1, unsigned n, SKIP2, int *out)
{
    return ask_items(out, panel(n, n));
}
IN_EACH_PRECISION(size_of_ldl, cusolverDn, sytrf_bufferSize);

SHARED int size_of_forming_q(SKIP2, unsigned columns, SKIP4, int *out)
{
    return ask_items(out, 384 * (uint64_t)columns + 16640);
}
ALSO(size_of_forming_q, cusolverDnSorgqr_bufferSize, cusolverDnDorgqr_bufferSize, cusolverDnCungqr_bufferSize,
     cusolverDnZungqr_bufferSize);

SHARED int size_of_applying_q(SKIP3, unsigned rows, unsigned columns, SKIP6, int *out)
{
    return ask_items(out, panel(rows, columns));
}
ALSO(size_of_applying_q, cusolverDnSormqr_bufferSize, cusolverDnDormqr_bufferSize, cusolverDnCunmqr_bufferSize,
     cusolverDnZunmqr_bufferSize);

SHARED int size_of_svd(SKIP1, unsigned rows, unsigned columns, int *out)
{
    return ask_items(out, (uint64_t)SVD_COPIES * rows * columns);
}
IN_EACH_PRECISION(size_of_svd, cusolverDn, gesvd_bufferSize);

SHARED int size_of_jacobi_svd(SKIP3, unsigned rows, unsigned columns, SKIP7, int *out)
{
    return size_of_svd(0, rows, columns, out);
}
IN_EACH_PRECISION(size_of_jacobi_svd, cusolverDn, gesvdj_bufferSize);

SHARED int size_of_jacobi_svds(SKIP2, unsigned rows, unsigned columns, SKIP7, int *out, SKIP1, unsigned batch)
{
    return ask_items(out, (uint64_t)SVD_COPIES * rows * columns * batch);
}
IN_EACH_PRECISION(size_of_jacobi_svds, cusolverDn, gesvdjBatched_bufferSize);

SHARED int size_of_approximate_svds(SKIP3, unsigned rows, unsigned columns, SKIP8, SKIP3, int *out, unsigned batch)
{
    return ask_items(out, (uint64_t)SVD_COPIES * rows * columns * batch);
}
IN_EACH_PRECISION(size_of_approximate_svds, cusolverDn, gesvdaStridedBatched_bufferSize);

SHARED int size_of_eigen(SKIP3, unsigned n, SKIP3, int *out)
{
    return ask_items(out, (uint64_t)EIGEN_COPIES * n * n);
}
ALSO(size_of_eigen, cusolverDnSsyevd_bufferSize, cusolverDnDsyevd_bufferSize, cusolverDnCheevd_bufferSize,
     cusolverDnZheevd_bufferSize);

SHARED int size_of_jacobi_eigen(SKIP3, unsigned n, SKIP3, int *out)
{
    return ask_items(out, ((uint64_t)n + 40) * n);
}
ALSO(size_of_jacobi_eigen, cusolverDnSsyevj_bufferSize, cusolverDnDsyevj_bufferSize, cusolverDnCheevj_bufferSize,
     cusolverDnZheevj_bufferSize);

SHARED int size_of_eigens(SKIP3, unsigned n, SKIP3, int *out, SKIP1, unsigned batch)
{
    return ask_items(out, (uint64_t)EIGEN_COPIES * n * n * batch);
}
ALSO(size_of_eigens, cusolverDnSsyevjBatched_bufferSize, cusolverDnDsyevjBatched_bufferSize,
     cusolverDnCheevjBatched_bufferSize, cusolverDnZheevjBatched_bufferSize);

EXPORT int cusolverDnXpotrf_bufferSize(SKIP3, uint64_t n, int type, SKIP3, size_t *on_device, size_t *on_host)
{
    return ask_bytes(on_device, on_host, n, type);
}

EXPORT int cusolverDnXgeqrf_bufferSize(SKIP3, uint64_t columns, int type, SKIP5, size_t *on_device, size_t *on_host)
{
    return ask_bytes(on_device, on_host, items_of_qr(columns), type);
}

EXPORT int cusolverDnXsytrs_bufferSize(SKIP2, uint64_t n, uint64_t columns, int type, SKIP6, size_t *on_device,
                                       size_t *on_host)
{
    return ask_bytes(on_device, on_host, n * columns, type);
}

EXPORT int cusolverDnXsyevBatched_bufferSize(SKIP4, uint64_t n, int type, SKIP5, size_t *on_device, size_t *on_host,
                                             uint64_t batch)
{
    return ask_bytes(on_device, on_host, EIGEN_COPIES * n * n * batch, type);
}

EXPORT int cusolverDnXsyevd_bufferSize(SKIP4, uint64_t n, int type, SKIP5, size_t *on_device, size_t *on_host)
{
    return ask_bytes(on_device, on_host, EIGEN_COPIES * n * n, type);
}

EXPORT int cusolverDnXgeev_bufferSize(SKIP4, uint64_t n, int type, SKIP8, SKIP3, size_t *on_device, size_t *on_host)
{
    return ask_bytes(on_device, on_host, EIGEN_COPIES * n * n, type);
}
