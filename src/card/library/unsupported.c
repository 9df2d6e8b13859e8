/* unsupported.c: what PyTorch may call and the card refuses by name. errors.c catches the calls of other programs. */
#include "card/library/errors.h"

enum { CUBLAS_NOT_SUPPORTED = 15, CUSPARSE_NOT_SUPPORTED = 10, NCCL_NOT_SUPPORTED = 5 };

/* Memory that another process would have to map. */
UNSUPPORTED(cudaIpcGetMemHandle, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cudaIpcOpenMemHandle, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cudaIpcCloseMemHandle, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cudaIpcGetEventHandle, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cudaIpcOpenEventHandle, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuMemExportToShareableHandle, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuMemImportFromShareableHandle, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuMemRetainAllocationHandle, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuMemGetAllocationPropertiesFromHandle, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuMulticastCreate, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuMulticastAddDevice, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuMulticastBindMem, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuMulticastUnbind, CUDA_NOT_SUPPORTED);

/* Graphs that are edited, or whose course depends on values. */
UNSUPPORTED(cudaGraphAddNode, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cudaGraphConditionalHandleCreate, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cudaGraphNodeGetDependencies, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cudaGraphDebugDotPrint, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cudaStreamBeginCaptureToGraph, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cudaStreamUpdateCaptureDependencies, CUDA_NOT_SUPPORTED);

/* What is inside compiled code, which is never read. */
UNSUPPORTED(cudaLibraryGetGlobal, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cudaLibraryGetKernelCount, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cudaLibraryGetManaged, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cudaLibraryGetUnifiedFunction, CUDA_NOT_SUPPORTED);

/* Parts of a card, contexts beside the primary one, and linking. */
UNSUPPORTED(cuCtxCreate_v2, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuCtxFromGreenCtx, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuGreenCtxCreate, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuGreenCtxDestroy, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuGreenCtxStreamCreate, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuDeviceGetDevResource, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuDevSmResourceSplitByCount, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuDevResourceGenerateDesc, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuLinkCreate_v2, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuLinkAddData_v2, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuStreamGetCtx, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuOccupancyMaxPotentialClusterSize, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuLinkCreate, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuLinkAddData, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuLinkDestroy, CUDA_NOT_SUPPORTED);
UNSUPPORTED(cuLinkComplete, CUDA_NOT_SUPPORTED);

/* Tuning of matrix products. */
UNSUPPORTED(cublasLtMatmulAlgoInit, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasLtMatmulAlgoCheck, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasLtMatmulAlgoConfigGetAttribute, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasLtMatmulAlgoConfigSetAttribute, CUBLAS_NOT_SUPPORTED);

/* Results that steer MAGMA's code on the host. */
UNSUPPORTED(cublasSasum_v2, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasDasum_v2, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasScasum_v2, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasDzasum_v2, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasSnrm2_v2, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasDnrm2_v2, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasScnrm2_v2, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasDznrm2_v2, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasIsamax_v2, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasIdamax_v2, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasIcamax_v2, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasIzamax_v2, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasIsamin_v2, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasIdamin_v2, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasIcamin_v2, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasIzamin_v2, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasSrotg_v2, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasDrotg_v2, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasCrotg_v2, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasZrotg_v2, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasSrotmg_v2, CUBLAS_NOT_SUPPORTED);
UNSUPPORTED(cublasDrotmg_v2, CUBLAS_NOT_SUPPORTED);

/* Sparse results whose size depends on the values, solvers for blocks, and 2:4 sparsity. Each is its routine's first
 * call. */
UNSUPPORTED(cusparseSpGEMM_workEstimation, CUSPARSE_NOT_SUPPORTED);
UNSUPPORTED(cusparseScsrgeam2_bufferSizeExt, CUSPARSE_NOT_SUPPORTED);
UNSUPPORTED(cusparseDcsrgeam2_bufferSizeExt, CUSPARSE_NOT_SUPPORTED);
UNSUPPORTED(cusparseCcsrgeam2_bufferSizeExt, CUSPARSE_NOT_SUPPORTED);
UNSUPPORTED(cusparseZcsrgeam2_bufferSizeExt, CUSPARSE_NOT_SUPPORTED);
UNSUPPORTED(cusparseSbsrsv2_bufferSize, CUSPARSE_NOT_SUPPORTED);
UNSUPPORTED(cusparseDbsrsv2_bufferSize, CUSPARSE_NOT_SUPPORTED);
UNSUPPORTED(cusparseCbsrsv2_bufferSize, CUSPARSE_NOT_SUPPORTED);
UNSUPPORTED(cusparseZbsrsv2_bufferSize, CUSPARSE_NOT_SUPPORTED);
UNSUPPORTED(cusparseSbsrsm2_bufferSize, CUSPARSE_NOT_SUPPORTED);
UNSUPPORTED(cusparseDbsrsm2_bufferSize, CUSPARSE_NOT_SUPPORTED);
UNSUPPORTED(cusparseCbsrsm2_bufferSize, CUSPARSE_NOT_SUPPORTED);
UNSUPPORTED(cusparseZbsrsm2_bufferSize, CUSPARSE_NOT_SUPPORTED);
UNSUPPORTED(cusparseLtInit, CUSPARSE_NOT_SUPPORTED);

/* Groups that change, and one-sided communication. */
UNSUPPORTED(ncclCommShrink, NCCL_NOT_SUPPORTED);
UNSUPPORTED(ncclCommGrow, NCCL_NOT_SUPPORTED);
UNSUPPORTED(ncclCommRevoke, NCCL_NOT_SUPPORTED);
UNSUPPORTED(ncclCommSuspend, NCCL_NOT_SUPPORTED);
UNSUPPORTED(ncclCommResume, NCCL_NOT_SUPPORTED);
UNSUPPORTED(ncclCommMemStats, NCCL_NOT_SUPPORTED);
UNSUPPORTED(ncclCommGetUniqueId, NCCL_NOT_SUPPORTED);
UNSUPPORTED(ncclGroupSimulateEnd, NCCL_NOT_SUPPORTED);
UNSUPPORTED(ncclDevCommCreate, NCCL_NOT_SUPPORTED);
UNSUPPORTED(ncclDevCommDestroy, NCCL_NOT_SUPPORTED);
UNSUPPORTED(ncclWinGetUserPtr, NCCL_NOT_SUPPORTED);
UNSUPPORTED(ncclGetPeerDevicePointer, NCCL_NOT_SUPPORTED);
UNSUPPORTED(ncclGetLsaMultimemDevicePointer, NCCL_NOT_SUPPORTED);
UNSUPPORTED(ncclPutSignal, NCCL_NOT_SUPPORTED);
UNSUPPORTED(ncclSignal, NCCL_NOT_SUPPORTED);
UNSUPPORTED(ncclWaitSignal, NCCL_NOT_SUPPORTED);
UNSUPPORTED(ncclGetMultimemDeviceLeInfo, NCCL_NOT_SUPPORTED);
UNSUPPORTED(ncclGetPeerDeviceLeInfo, NCCL_NOT_SUPPORTED);
UNSUPPORTED(ncclSetEncryption, NCCL_NOT_SUPPORTED);
