// The calls of cuBLASLt that choose an algorithm and launch a product, which matmul.c computes.
#include "libraries/cublaslt_descriptors.h"

#include <string.h>

enum { OPERANDS = 5, VECTOR_BYTES = 16, WORKSPACE_WANTED = 4096, WORKSPACE_ALIGNMENT = 256 };

// The one algorithm on offer. Like a card's fast ones, it takes the alignment and the workspace
// that the heuristic was promised, and suits only the kind of product that it was chosen for.
typedef struct {
    emu_tag tag;
    emu_type input, output;
    cublasComputeType_t compute;
    uint32_t alignment[OPERANDS]; // Of A, B, C, D and the bias.
    uint32_t workspace_bytes;
} algorithm;

_Static_assert(sizeof(algorithm) <= sizeof(cublasLtMatmulAlgo_t), "an algorithm must fit");

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle) {
    return emu_create_blas_handle(EMU_CUBLASLT, sizeof(int), (void **)lightHandle);
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle) {
    EMU_EXPECT(emu_handle_destroy(lightHandle, EMU_CUBLASLT), CUBLAS_STATUS_NOT_INITIALIZED,
               "cublasLtDestroy: %p is not a live handle", (void *)lightHandle);
    return CUBLAS_STATUS_SUCCESS;
}

size_t cublasLtGetVersion(void) {
    return CUBLAS_VERSION;
}

const char *cublasLtGetStatusName(cublasStatus_t status) {
    return cublasGetStatusName(status);
}

const char *cublasLtGetStatusString(cublasStatus_t status) {
    return cublasGetStatusString(status);
}

static cublasStatus_t describe(const char *call, const char *name, const emu_layout *layout,
                               int32_t operation, emu_array *array) {
    EMU_EXPECT(layout->order == CUBLASLT_ORDER_COL || layout->order == CUBLASLT_ORDER_ROW,
               CUBLAS_STATUS_NOT_SUPPORTED, "%s: order %d of %s is not emulated", call,
               layout->order, name);
    emu_matrix matrix = {.type = layout->type,
                         .rows = layout->rows,
                         .columns = layout->columns,
                         .leading_dimension = layout->leading_dimension,
                         .batch_count = layout->batch_count,
                         .batch_stride = layout->batch_stride,
                         .row_major = layout->order == CUBLASLT_ORDER_ROW};
    return emu_describe_matrix(call, name, matrix, operation, NULL, array);
}

static cublasStatus_t describe_epilogue(const emu_operation *operation, const emu_layout *d,
                                        emu_matmul *p) {
    if (operation->epilogue == CUBLASLT_EPILOGUE_DEFAULT) return CUBLAS_STATUS_SUCCESS;
    int32_t rest = operation->epilogue & ~CUBLASLT_EPILOGUE_BIAS;
    p->has_bias = operation->epilogue & CUBLASLT_EPILOGUE_BIAS;
    p->sums_b = operation->epilogue == CUBLASLT_EPILOGUE_BGRADB;
    if (rest == CUBLASLT_EPILOGUE_RELU) p->activation = EMU_RELU;
    if (rest == CUBLASLT_EPILOGUE_GELU || rest == CUBLASLT_EPILOGUE_GELU_AUX)
        p->activation = EMU_GELU;
    if (operation->epilogue == CUBLASLT_EPILOGUE_DGELU) p->activation = EMU_GELU_GRADIENT;
    EMU_EXPECT(p->activation != EMU_LINEAR || p->sums_b || rest == 0, CUBLAS_STATUS_NOT_SUPPORTED,
               "%s: epilogue %d is not emulated", p->call, operation->epilogue);
    EMU_EXPECT(d->order == CUBLASLT_ORDER_COL, CUBLAS_STATUS_NOT_SUPPORTED,
               "%s: an epilogue needs D in column order", p->call);
    p->has_auxiliary = rest == CUBLASLT_EPILOGUE_GELU_AUX || rest == CUBLASLT_EPILOGUE_DGELU;
    EMU_EXPECT(d->batch_count == 1 || !(p->has_auxiliary || p->sums_b), CUBLAS_STATUS_NOT_SUPPORTED,
               "%s: batches of epilogue %d are not emulated", p->call, operation->epilogue);
    if (p->has_auxiliary) {
        int64_t leading = operation->auxiliary_leading_dimension;
        EMU_EXPECT(operation->auxiliary && leading >= d->rows && leading % 8 == 0,
                   CUBLAS_STATUS_INVALID_VALUE,
                   "%s: the auxiliary matrix is NULL, or has the bad leading dimension %ld",
                   p->call, leading);
        p->auxiliary = p->d;
        p->auxiliary.data = operation->auxiliary;
        p->auxiliary.stride[EMU_COLUMN] = leading;
    }
    if (!p->has_bias && !p->sums_b) return CUBLAS_STATUS_SUCCESS;
    EMU_EXPECT(operation->bias_type == -1 || operation->bias_type == d->type,
               CUBLAS_STATUS_NOT_SUPPORTED, "%s: the bias must have the type of D", p->call);
    p->bias = p->d;
    p->bias.data = operation->bias;
    p->bias.stride[EMU_BATCH] = operation->bias_batch_stride;
    p->bias.stride[EMU_COLUMN] = p->sums_b;
    if (p->sums_b) p->bias.size[EMU_ROW] = 1;
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t describe_product(cublasLtHandle_t handle, cublasLtMatmulDesc_t descriptor,
                                       const cublasLtMatrixLayout_t matrices[4], emu_matmul *p) {
    EMU_TRY(emu_check_blas_handle(p->call, EMU_CUBLASLT, handle));
    emu_operation operation;
    emu_layout layouts[4];
    EMU_TRY(emu_read_descriptor(descriptor, EMU_OPERATION_TAG, &operation, sizeof operation));
    for (int i = 0; i < 4; i++)
        EMU_TRY(emu_read_descriptor(matrices[i], EMU_LAYOUT_TAG, &layouts[i], sizeof *layouts));

    EMU_TRY(describe(p->call, "A", &layouts[0], operation.transpose_a, &p->a));
    EMU_TRY(describe(p->call, "B", &layouts[1], operation.transpose_b, &p->b));
    EMU_TRY(describe(p->call, "C", &layouts[2], CUBLAS_OP_N, &p->c));
    EMU_TRY(describe(p->call, "D", &layouts[3], CUBLAS_OP_N, &p->d));
    EMU_EXPECT(layouts[2].order == layouts[3].order, CUBLAS_STATUS_NOT_SUPPORTED,
               "%s: C and D must have one order", p->call);
    EMU_EXPECT((unsigned)operation.pointer_mode <= CUBLASLT_POINTER_MODE_DEVICE,
               CUBLAS_STATUS_NOT_SUPPORTED, "%s: pointer mode %d is not emulated", p->call,
               operation.pointer_mode);
    p->scalars_on_device = operation.pointer_mode == CUBLASLT_POINTER_MODE_DEVICE;
    p->compute = operation.compute;
    EMU_TRY(emu_check_matmul(p));
    EMU_EXPECT(emu_type_of(operation.scale) == emu_scale_type(p->compute),
               CUBLAS_STATUS_NOT_SUPPORTED, "%s: scale type %d does not suit compute type %d",
               p->call, operation.scale, p->compute);
    return describe_epilogue(&operation, &layouts[3], p);
}

// The largest power of two, up to a vector's size, that divides the value.
static uint32_t vector_alignment(uintptr_t value) {
    value |= VECTOR_BYTES;
    return (uint32_t)(value & -value);
}

static bool is_refused(const emu_matmul *p, const emu_preference *wishes) {
    bool is_awkward = p->has_bias || p->sums_b || p->activation != EMU_LINEAR ||
                      emu_is_misaligned(&p->a) || emu_is_misaligned(&p->b) ||
                      emu_is_misaligned(&p->d);
    for (int i = 0; i < 4; i++) is_awkward |= wishes->alignment[i] < VECTOR_BYTES;
    return emu_machine.refused_products > !is_awkward;
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t operationDesc, cublasLtMatrixLayout_t Adesc,
    cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc, cublasLtMatrixLayout_t Ddesc,
    cublasLtMatmulPreference_t preference, int requestedAlgoCount,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int *returnAlgoCount) {
    EMU_EXPECT(requestedAlgoCount > 0 && heuristicResultsArray && returnAlgoCount,
               CUBLAS_STATUS_INVALID_VALUE, "%s: there is no room for a result", __func__);
    *returnAlgoCount = 0;
    emu_matmul product = {.call = __func__};
    emu_preference wishes;
    EMU_TRY(describe_product(lightHandle, operationDesc,
                             (cublasLtMatrixLayout_t[]){Adesc, Bdesc, Cdesc, Ddesc}, &product));
    EMU_TRY(emu_read_descriptor(preference, EMU_PREFERENCE_TAG, &wishes, sizeof wishes));
    if (is_refused(&product, &wishes)) return CUBLAS_STATUS_NOT_SUPPORTED;

    algorithm chosen = {
        .tag = EMU_ALGORITHM_TAG,
        .input = product.a.type,
        .output = product.d.type,
        .compute = product.compute,
        .workspace_bytes = wishes.workspace_bytes >= WORKSPACE_WANTED ? WORKSPACE_WANTED : 0,
    };
    for (int i = 0; i < 4; i++) {
        uint32_t promised = wishes.alignment[i];
        EMU_EXPECT(promised > 0 && !(promised & (promised - 1)), CUBLAS_STATUS_INVALID_VALUE,
                   "%s: the alignment %u is not a power of two", __func__, promised);
        chosen.alignment[i] = vector_alignment(promised);
    }
    chosen.alignment[4] = vector_alignment((uintptr_t)product.bias.data);

    for (int i = 0; i < requestedAlgoCount; i++)
        heuristicResultsArray[i] = (cublasLtMatmulHeuristicResult_t){
            .state = i == 0 ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_INITIALIZED};
    memcpy(&heuristicResultsArray->algo, &chosen, sizeof chosen);
    heuristicResultsArray->workspaceSize = chosen.workspace_bytes;
    heuristicResultsArray->wavesCount = 1;
    *returnAlgoCount = 1;
    return CUBLAS_STATUS_SUCCESS;
}

static cublasStatus_t fit_algorithm(const cublasLtMatmulAlgo_t *opaque, size_t workspace_bytes,
                                    emu_matmul *p) {
    // If the caller names no algorithm, the real library chooses one that assumes fully aligned
    // operands.
    algorithm chosen = {.alignment = {VECTOR_BYTES, VECTOR_BYTES, VECTOR_BYTES, VECTOR_BYTES, 1}};
    if (opaque) {
        EMU_TRY(emu_read_descriptor(opaque, EMU_ALGORITHM_TAG, &chosen, sizeof chosen));
        EMU_EXPECT(
            chosen.input == p->a.type && chosen.output == p->d.type && chosen.compute == p->compute,
            CUBLAS_STATUS_NOT_SUPPORTED, "%s: the algorithm was chosen for other types", p->call);
    }
    const void *operands[OPERANDS] = {p->a.data, p->b.data, p->c.data, p->d.data, p->bias.data};
    const char *names[OPERANDS] = {"A", "B", "C", "D", "the bias"};
    for (int i = 0; i < OPERANDS; i++)
        EMU_EXPECT((uintptr_t)operands[i] % chosen.alignment[i] == 0, CUBLAS_STATUS_NOT_SUPPORTED,
                   "%s: %s is misaligned, at %p, for an algorithm that was promised %u bytes",
                   p->call, names[i], operands[i], chosen.alignment[i]);
    EMU_EXPECT((uintptr_t)p->auxiliary.data % VECTOR_BYTES == 0, CUBLAS_STATUS_NOT_SUPPORTED,
               "%s: the auxiliary matrix is misaligned, at %p", p->call, p->auxiliary.data);
    EMU_EXPECT(workspace_bytes >= chosen.workspace_bytes, CUBLAS_STATUS_INVALID_VALUE,
               "%s: the algorithm needs a workspace of %u bytes, and has %zu", p->call,
               chosen.workspace_bytes, workspace_bytes);
    p->workspace_bytes = chosen.workspace_bytes;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void *alpha, const void *A, cublasLtMatrixLayout_t Adesc,
                              const void *B, cublasLtMatrixLayout_t Bdesc, const void *beta,
                              const void *C, cublasLtMatrixLayout_t Cdesc, void *D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t *algo,
                              void *workspace, size_t workspaceSizeInBytes, cudaStream_t stream) {
    emu_matmul p = {.call = __func__, .alpha = alpha, .beta = beta, .workspace = workspace};
    EMU_TRY(describe_product(lightHandle, computeDesc,
                             (cublasLtMatrixLayout_t[]){Adesc, Bdesc, Cdesc, Ddesc}, &p));
    p.a.data = A;
    p.b.data = B;
    p.c.data = C;
    p.d.data = D;
    EMU_EXPECT(A && B && D && (p.bias.data || !(p.has_bias || p.sums_b)),
               CUBLAS_STATUS_INVALID_VALUE, "%s: A, B, D or the bias is NULL", __func__);
    EMU_EXPECT(p.d.size[EMU_BATCH] <= UINT16_MAX, CUBLAS_STATUS_EXECUTION_FAILED,
               "%s: not every algorithm can launch more than 65535 batches", __func__);
    EMU_EXPECT(C != D || memcmp(p.c.stride, p.d.stride, sizeof p.c.stride) == 0,
               CUBLAS_STATUS_INVALID_VALUE, "%s: in place, C and D must have one layout", __func__);
    EMU_EXPECT((workspace || workspaceSizeInBytes == 0) &&
                   (uintptr_t)workspace % WORKSPACE_ALIGNMENT == 0,
               CUBLAS_STATUS_INVALID_VALUE, "%s: the workspace is NULL or misaligned, at %p",
               __func__, workspace);
    EMU_TRY(fit_algorithm(algo, workspaceSizeInBytes, &p));
    return emu_enqueue_matmul(&p, stream);
}
