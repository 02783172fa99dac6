/* Launches one product through cuBLASLt. Each worker caches the descriptors and the algorithm for
 * every problem that it has met, so a steady step only sets pointers and launches. */
#include "ops/cuda/gemm.cuh"

#include "ops/cache.h"
#include "ops/cuda/card.cuh"
#include "ops/cuda/library.cuh"
#include "ops/fast_paths.h"
#include "runtime/platform/gpu/rates.h"

#include <cublasLt.h>
#include <type_traits>

#define FUNCTIONS(X)                                                                               \
    X(cublasLtCreate)                                                                              \
    X(cublasLtDestroy)                                                                             \
    X(cublasLtGetStatusString)                                                                     \
    X(cublasLtMatmul)                                                                              \
    X(cublasLtMatmulAlgoGetHeuristic)                                                              \
    X(cublasLtMatmulDescCreate)                                                                    \
    X(cublasLtMatmulDescDestroy)                                                                   \
    X(cublasLtMatmulDescSetAttribute)                                                              \
    X(cublasLtMatmulPreferenceCreate)                                                              \
    X(cublasLtMatmulPreferenceDestroy)                                                             \
    X(cublasLtMatmulPreferenceSetAttribute)                                                        \
    X(cublasLtMatrixLayoutCreate)                                                                  \
    X(cublasLtMatrixLayoutDestroy)                                                                 \
    X(cublasLtMatrixLayoutSetAttribute)

namespace {

struct blas {
    FUNCTIONS(TG_FUNCTION_MEMBER)
    cublasLtHandle_t handle;
};

bool succeeded(const tg_call *call, const blas &lt, cublasStatus_t status) {
    return status == CUBLAS_STATUS_SUCCESS ||
           tg_call_fail(call,
                        status == CUBLAS_STATUS_ALLOC_FAILED ? TG_ERROR_MEMORY : TG_ERROR_DEVICE,
                        "cuBLASLt failed: %s", lt.cublasLtGetStatusString(status));
}

bool open_blas(const tg_call *call, void *library) {
    const char *file = "libcublasLt.so." TG_QUOTE(CUBLAS_VER_MAJOR);
    blas *functions = (blas *)library;
    return TG_LOAD_FUNCTIONS(FUNCTIONS) &&
           succeeded(call, *functions, functions->cublasLtCreate(&functions->handle));
}

void close_blas(void *library) {
    blas *lt = (blas *)library;
    if (lt->handle) lt->cublasLtDestroy(lt->handle);
}

/* cuBLAS is column-major, so it is given the transpose of everything: C' = B' A'. */
enum { LEFT, RIGHT, RESULT, OPERANDS };

/* A matrix as it is stored. */
struct operand {
    int64_t rows, columns, leading_dimension, batch_stride;
    cudaDataType_t type;
    int32_t operation;
    uint64_t alignment;
};

struct problem {
    operand operands[OPERANDS];
    int64_t batches;
    uint64_t bias_alignment;
    uint64_t most_workspace;
    cublasComputeType_t compute;
    uint32_t epilogue;
};

struct prepared {
    const blas *lt;
    cublasLtMatmulDesc_t operation;
    cublasLtMatrixLayout_t layouts[OPERANDS];
    cublasLtMatmulHeuristicResult_t choice;
    int choices;
};

cudaDataType_t type_of(tg_dtype dtype) {
    return dtype == TG_F64    ? CUDA_R_64F
           : dtype == TG_BF16 ? CUDA_R_16BF
           : dtype == TG_F16  ? CUDA_R_16F
                              : CUDA_R_32F;
}

uint64_t alignment_of(uintptr_t bits) {
    bits |= TG_VECTOR_BYTES;
    return bits & -bits;
}

operand transpose_of(const tg_matrices &matrices) {
    tg_dtype dtype = matrices.dtype;
    const tg_matrix &m = matrices.shape;
    uint64_t alignment = alignment_of((uintptr_t)matrices.data |
                                      (uintptr_t)matrices.batch_stride * tg_dtype_size(dtype));
    if (tg_is_row_major(&matrices))
        return {m.columns,      m.rows,      m.row_stride, matrices.batch_stride,
                type_of(dtype), CUBLAS_OP_N, alignment};
    return {m.rows,         m.columns,   m.column_stride, matrices.batch_stride,
            type_of(dtype), CUBLAS_OP_T, alignment};
}

/* cuBLASLt gets our factors in the other order, so the bias gradient that sums our A is its
 * BGRADB. */
uint32_t epilogue_of(const tg_gemm &gemm) {
    uint32_t bias = gemm.bias ? CUBLASLT_EPILOGUE_BIAS : 0;
    switch (gemm.epilogue) {
    case TG_EPILOGUE_GELU:
        return bias | (gemm.extra ? CUBLASLT_EPILOGUE_GELU_AUX : CUBLASLT_EPILOGUE_GELU);
    case TG_EPILOGUE_GELU_GRADIENT: return CUBLASLT_EPILOGUE_DGELU;
    case TG_EPILOGUE_BIAS_GRADIENT: return CUBLASLT_EPILOGUE_BGRADB;
    default: return bias ? bias : (uint32_t)CUBLASLT_EPILOGUE_DEFAULT;
    }
}

/* A bias is read, and a bias's gradient is written, through the same attribute. */
const void *bias_of(const tg_gemm &gemm) {
    return gemm.epilogue == TG_EPILOGUE_BIAS_GRADIENT ? gemm.extra : gemm.bias;
}

constexpr uint32_t WITH_BIAS = CUBLASLT_EPILOGUE_BIAS | CUBLASLT_EPILOGUE_BGRADB;
constexpr uint32_t WITH_MATRIX = CUBLASLT_EPILOGUE_GELU_AUX & CUBLASLT_EPILOGUE_DGELU;

problem problem_of(const tg_call *call, const tg_gemm &gemm) {
    operand result = transpose_of(gemm.c);
    result.alignment = alignment_of(result.alignment | (uintptr_t)gemm.addend);
    return {{transpose_of(gemm.b), transpose_of(gemm.a), result},
            gemm.batches,
            alignment_of((uintptr_t)bias_of(gemm)),
            (uint64_t)tg_most_gemm_workspace(&gemm),
            gemm.dtype == TG_F64                 ? CUBLAS_COMPUTE_64F
            : gemm.dtype == TG_F32 && call->tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                 : CUBLAS_COMPUTE_32F,
            epilogue_of(gemm)};
}

#define TRY(expression)                                                                            \
    if (cublasStatus_t status = (expression); status != CUBLAS_STATUS_SUCCESS) return status

/* Each attribute has one size, which must be that of `value`. */
template <typename Object, typename Name, typename Value>
cublasStatus_t set(cublasStatus_t (*setter)(Object, Name, const void *, size_t), Object object,
                   Name name, Value value) {
    return setter(object, name, &value, sizeof value);
}

cublasStatus_t describe(const blas &lt, const problem &p, prepared &made) {
    TRY(lt.cublasLtMatmulDescCreate(&made.operation, p.compute,
                                    p.compute == CUBLAS_COMPUTE_64F ? CUDA_R_64F : CUDA_R_32F));
    auto of_operation = lt.cublasLtMatmulDescSetAttribute;
    TRY(set(of_operation, made.operation, CUBLASLT_MATMUL_DESC_TRANSA, p.operands[LEFT].operation));
    TRY(set(of_operation, made.operation, CUBLASLT_MATMUL_DESC_TRANSB,
            p.operands[RIGHT].operation));
    TRY(set(of_operation, made.operation, CUBLASLT_MATMUL_DESC_EPILOGUE, p.epilogue));
    /* The heuristic sees only how these pointers are aligned. Each launch sets the real ones. */
    if (p.epilogue & WITH_BIAS)
        TRY(set(of_operation, made.operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
                (const void *)p.bias_alignment));
    if (p.epilogue & WITH_MATRIX) {
        TRY(set(of_operation, made.operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER,
                (const void *)TG_VECTOR_BYTES));
        TRY(set(of_operation, made.operation, CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD,
                p.operands[RESULT].leading_dimension));
    }
    auto of_layout = lt.cublasLtMatrixLayoutSetAttribute;
    for (int i = 0; i < OPERANDS; i++) {
        const operand &m = p.operands[i];
        TRY(lt.cublasLtMatrixLayoutCreate(&made.layouts[i], m.type, (uint64_t)m.rows,
                                          (uint64_t)m.columns, m.leading_dimension));
        TRY(set(of_layout, made.layouts[i], CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                (int32_t)p.batches));
        TRY(set(of_layout, made.layouts[i], CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
                m.batch_stride));
    }
    return CUBLAS_STATUS_SUCCESS;
}

/* Chooses the algorithm by cuBLASLt's heuristic and not by timing, so that every process gets the
 * same algorithm and the same bits. */
cublasStatus_t choose(const blas &lt, const problem &p, cublasLtMatmulPreference_t preference,
                      prepared &made) {
    auto prefer = [&](cublasLtMatmulPreferenceAttributes_t name, auto value) {
        return set(lt.cublasLtMatmulPreferenceSetAttribute, preference, name, value);
    };
    uint32_t of_result = (uint32_t)alignment_of(p.operands[RESULT].alignment | p.bias_alignment);
    TRY(prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, p.most_workspace));
    /* A sum that is split along k is put together at full precision. */
    TRY(prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK,
               (uint32_t)CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE));
    TRY(prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, (uint32_t)p.operands[LEFT].alignment));
    TRY(prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, (uint32_t)p.operands[RIGHT].alignment));
    TRY(prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, of_result));
    TRY(prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, of_result));
    cublasStatus_t found = lt.cublasLtMatmulAlgoGetHeuristic(
        lt.handle, made.operation, made.layouts[LEFT], made.layouts[RIGHT], made.layouts[RESULT],
        made.layouts[RESULT], preference, 1, &made.choice, &made.choices);
    if (found != CUBLAS_STATUS_NOT_SUPPORTED) return found;
    made.choices = 0;
    return CUBLAS_STATUS_SUCCESS;
}

bool prepare(const tg_call *call, void *library, const void *key, void *value) {
    const problem &p = *(const problem *)key;
    prepared &made = *(prepared *)value;
    const blas &lt = *(const blas *)library;
    made.lt = &lt;
    cublasLtMatmulPreference_t preference = nullptr;
    bool is_made = succeeded(call, lt, describe(lt, p, made)) &&
                   succeeded(call, lt, lt.cublasLtMatmulPreferenceCreate(&preference)) &&
                   succeeded(call, lt, choose(lt, p, preference, made));
    if (preference) lt.cublasLtMatmulPreferenceDestroy(preference);
    return is_made;
}

void release(void *value) {
    prepared &made = *(prepared *)value;
    for (cublasLtMatrixLayout_t layout : made.layouts)
        if (layout) made.lt->cublasLtMatrixLayoutDestroy(layout);
    if (made.operation) made.lt->cublasLtMatmulDescDestroy(made.operation);
}

static_assert(std::has_unique_object_representations_v<problem>);
const tg_cache_kind products = {sizeof(blas),     open_blas, close_blas, sizeof(problem),
                                sizeof(prepared), prepare,   release};

cublasStatus_t multiply(const prepared &made, const tg_gemm &gemm, void *workspace,
                        cudaStream_t stream) {
    static const float narrow[] = {0, 1};
    static const double wide[] = {0, 1};
    auto scalar = [&](bool is_one) {
        return gemm.dtype == TG_F64 ? (const void *)&wide[is_one] : &narrow[is_one];
    };
    const blas &lt = *made.lt;
    if (bias_of(gemm))
        TRY(set(lt.cublasLtMatmulDescSetAttribute, made.operation,
                CUBLASLT_MATMUL_DESC_BIAS_POINTER, bias_of(gemm)));
    if (epilogue_of(gemm) & WITH_MATRIX)
        TRY(set(lt.cublasLtMatmulDescSetAttribute, made.operation,
                CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, gemm.extra));
    return lt.cublasLtMatmul(
        lt.handle, made.operation, scalar(true), gemm.b.data, made.layouts[LEFT], gemm.a.data,
        made.layouts[RIGHT], scalar(gemm.accumulates || gemm.addend),
        gemm.addend ? gemm.addend : gemm.c.data, made.layouts[RESULT], gemm.c.data,
        made.layouts[RESULT], &made.choice.algo, workspace, made.choice.workspaceSize, stream);
}

} // namespace

tg_gemm_result tg_cuda_gemm(const tg_call *call, const tg_gemm &gemm) {
    /* On an RTX 4090 and an RTX 5090, llm.c and SGLang measured the library's GELU epilogue to be
     * slower than a kernel of its own. */
    if (gemm.epilogue != TG_NO_EPILOGUE) {
        int capability = 0;
        if (!tg_card_capability(call, &capability)) return TG_GEMM_FAILED;
        if (tg_is_consumer_card(capability)) return TG_GEMM_REFUSED;
    }
    problem key = problem_of(call, gemm);
    const prepared *made = (const prepared *)tg_call_cached(call, &products, &key);
    if (!made) return TG_GEMM_FAILED;
    if (made->choices == 0 || made->choice.state != CUBLAS_STATUS_SUCCESS) return TG_GEMM_REFUSED;
    if (gemm.epilogue != TG_NO_EPILOGUE) tg_note_taken(TG_PRODUCT_EPILOGUES);
    void *workspace =
        tg_call_workspace_for(call, TG_FOR_LIBRARY, (int64_t)made->choice.workspaceSize);
    return workspace &&
                   succeeded(call, *made->lt, multiply(*made, gemm, workspace, tg_stream_of(call)))
               ? TG_GEMM_LAUNCHED
               : TG_GEMM_FAILED;
}
