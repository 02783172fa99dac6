// The calls of cuBLAS: its handles, and its products, which matmul.c computes.
#include "libraries/matmul.h"

// A product overwrites only this much of its workspace. That exposes a workspace that overlaps
// other data, without the cost of filling megabytes each time.
enum { WORKSPACE_USED = 4096, WORKSPACE_ALIGNMENT = 256 };

struct cublasContext {
    int device;
    cudaStream_t stream;
    cublasMath_t math;
    cublasPointerMode_t pointer_mode;
    void *workspace;
    size_t workspace_bytes;
};

#define CHECK_HANDLE() EMU_TRY(emu_check_blas_handle(__func__, EMU_CUBLAS, handle))

cublasStatus_t cublasCreate(cublasHandle_t *handle) {
    return emu_create_blas_handle(EMU_CUBLAS, sizeof **handle, (void **)handle);
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    EMU_EXPECT(emu_handle_destroy(handle, EMU_CUBLAS), CUBLAS_STATUS_NOT_INITIALIZED,
               "cublasDestroy: %p is not a live handle", (void *)handle);
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t streamId) {
    CHECK_HANDLE();
    handle->stream = streamId;
    // As documented, a new stream brings back the default workspace.
    handle->workspace = NULL;
    handle->workspace_bytes = 0;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void *workspace,
                                  size_t workspaceSizeInBytes) {
    CHECK_HANDLE();
    EMU_EXPECT((uintptr_t)workspace % WORKSPACE_ALIGNMENT == 0, CUBLAS_STATUS_INVALID_VALUE,
               "cublasSetWorkspace: the workspace is misaligned, at %p", workspace);
    handle->workspace = workspace;
    handle->workspace_bytes =
        workspaceSizeInBytes < WORKSPACE_USED ? workspaceSizeInBytes : WORKSPACE_USED;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t handle, cublasMath_t mode) {
    CHECK_HANDLE();
    cublasMath_t base = mode & ~CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
    EMU_EXPECT(base == CUBLAS_DEFAULT_MATH || base == CUBLAS_PEDANTIC_MATH ||
                   base == CUBLAS_TF32_TENSOR_OP_MATH,
               CUBLAS_STATUS_INVALID_VALUE, "cublasSetMathMode: mode %d is not emulated", mode);
    handle->math = base;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetPointerMode(cublasHandle_t handle, cublasPointerMode_t mode) {
    CHECK_HANDLE();
    EMU_EXPECT((unsigned)mode <= CUBLAS_POINTER_MODE_DEVICE, CUBLAS_STATUS_INVALID_VALUE,
               "cublasSetPointerMode: bad mode %d", mode);
    handle->pointer_mode = mode;
    return CUBLAS_STATUS_SUCCESS;
}

static emu_matrix stored(cudaDataType type, cublasOperation_t operation, int rows, int columns,
                         int leading_dimension, int batch_count, int64_t batch_stride) {
    bool plain = operation == CUBLAS_OP_N;
    return (emu_matrix){.type = type,
                        .rows = plain ? rows : columns,
                        .columns = plain ? columns : rows,
                        .leading_dimension = leading_dimension,
                        .batch_count = batch_count,
                        .batch_stride = batch_stride};
}

cublasStatus_t cublasGemmStridedBatchedEx(cublasHandle_t handle, cublasOperation_t transa,
                                          cublasOperation_t transb, int m, int n, int k,
                                          const void *alpha, const void *A, cudaDataType Atype,
                                          int lda, long long strideA, const void *B,
                                          cudaDataType Btype, int ldb, long long strideB,
                                          const void *beta, void *C, cudaDataType Ctype, int ldc,
                                          long long strideC, int batchCount,
                                          cublasComputeType_t computeType, cublasGemmAlgo_t algo) {
    CHECK_HANDLE();
    const char *call = batchCount == 1 ? "cublasGemmEx" : __func__;
    EMU_EXPECT(algo == CUBLAS_GEMM_DEFAULT || algo == CUBLAS_GEMM_DEFAULT_TENSOR_OP,
               CUBLAS_STATUS_NOT_SUPPORTED, "%s: algorithm %d is not emulated", call, algo);
    // The deprecated tensor-op algorithm also lets f32 inputs be converted down.
    bool may_round =
        handle->math == CUBLAS_TF32_TENSOR_OP_MATH || algo == CUBLAS_GEMM_DEFAULT_TENSOR_OP;
    if (may_round && computeType == CUBLAS_COMPUTE_32F && Atype == CUDA_R_32F)
        computeType = CUBLAS_COMPUTE_32F_FAST_TF32;
    emu_matmul product = {.call = call,
                          .compute = computeType,
                          .alpha = alpha,
                          .beta = beta,
                          .scalars_on_device = handle->pointer_mode == CUBLAS_POINTER_MODE_DEVICE,
                          .workspace = handle->workspace,
                          .workspace_bytes = handle->workspace_bytes};
    emu_matrix a = stored(Atype, transa, m, k, lda, batchCount, strideA);
    emu_matrix b = stored(Btype, transb, k, n, ldb, batchCount, strideB);
    emu_matrix c = stored(Ctype, CUBLAS_OP_N, m, n, ldc, batchCount, strideC);
    EMU_TRY(emu_describe_matrix(call, "A", a, transa, A, &product.a));
    EMU_TRY(emu_describe_matrix(call, "B", b, transb, B, &product.b));
    EMU_TRY(emu_describe_matrix(call, "C", c, CUBLAS_OP_N, C, &product.c));
    product.d = product.c;
    EMU_TRY(emu_check_matmul(&product));
    return emu_enqueue_matmul(&product, handle->stream);
}

cublasStatus_t cublasGemmEx(cublasHandle_t handle, cublasOperation_t transa,
                            cublasOperation_t transb, int m, int n, int k, const void *alpha,
                            const void *A, cudaDataType Atype, int lda, const void *B,
                            cudaDataType Btype, int ldb, const void *beta, void *C,
                            cudaDataType Ctype, int ldc, cublasComputeType_t computeType,
                            cublasGemmAlgo_t algo) {
    return cublasGemmStridedBatchedEx(handle, transa, transb, m, n, k, alpha, A, Atype, lda, 0, B,
                                      Btype, ldb, 0, beta, C, Ctype, ldc, 0, 1, computeType, algo);
}

typedef struct {
    const char *name, *text;
} status_words;

#define WORDS(status, text) [status] = {#status, text}

static status_words words_for(cublasStatus_t status) {
    static const status_words known[] = {
        WORDS(CUBLAS_STATUS_SUCCESS, "success"),
        WORDS(CUBLAS_STATUS_NOT_INITIALIZED, "the library was not initialized"),
        WORDS(CUBLAS_STATUS_ALLOC_FAILED, "an allocation failed"),
        WORDS(CUBLAS_STATUS_INVALID_VALUE, "an argument is invalid"),
        WORDS(CUBLAS_STATUS_ARCH_MISMATCH, "the device lacks a needed feature"),
        WORDS(CUBLAS_STATUS_MAPPING_ERROR, "an access to GPU memory failed"),
        WORDS(CUBLAS_STATUS_EXECUTION_FAILED, "the GPU failed to run the function"),
        WORDS(CUBLAS_STATUS_INTERNAL_ERROR, "an internal operation failed"),
        WORDS(CUBLAS_STATUS_NOT_SUPPORTED, "the request is not supported"),
    };
    if ((size_t)status < EMU_COUNT(known) && known[status].name) return known[status];
    return (status_words){"<unknown>", "<unknown>"};
}

const char *cublasGetStatusName(cublasStatus_t status) {
    return words_for(status).name;
}

const char *cublasGetStatusString(cublasStatus_t status) {
    return words_for(status).text;
}

// starpu_cublas_init also starts the legacy API, whose header cannot be included with the current
// one. No legacy computation is emulated, so there is no state to keep.
cublasStatus_t cublasInit(void);
cublasStatus_t cublasShutdown(void);
cublasStatus_t cublasSetKernelStream(cudaStream_t stream);

cublasStatus_t cublasInit(void) {
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasShutdown(void) {
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetKernelStream(cudaStream_t stream) {
    (void)stream;
    return CUBLAS_STATUS_SUCCESS;
}
