#include "libraries/matmul.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

cublasStatus_t emu_create_blas_handle(emu_handle_kind kind, size_t bytes, void **handle) {
    EMU_LOCK();
    EMU_EXPECT(handle, CUBLAS_STATUS_INVALID_VALUE, "a cuBLAS handle needs somewhere to go");
    if (emu_device_status(emu_current_device) != cudaSuccess) return CUBLAS_STATUS_NOT_INITIALIZED;
    *handle = emu_handle_create(kind, bytes);
    *(int *)*handle = emu_current_device;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t emu_check_blas_handle(const char *call, emu_handle_kind kind, const void *handle) {
    EMU_EXPECT(emu_handle_is(handle, kind), CUBLAS_STATUS_NOT_INITIALIZED,
               "%s: %p is not a live handle", call, handle);
    EMU_EXPECT(*(const int *)handle == emu_current_device, CUBLAS_STATUS_EXECUTION_FAILED,
               "%s: the handle belongs to another device, number %d", call, *(const int *)handle);
    return CUBLAS_STATUS_SUCCESS;
}

emu_type emu_type_of(cudaDataType type) {
    switch (type) {
    case CUDA_R_16F: return EMU_F16;
    case CUDA_R_16BF: return EMU_BF16;
    case CUDA_R_32F: return EMU_F32;
    case CUDA_R_64F: return EMU_F64;
    default: return EMU_UNSUPPORTED;
    }
}

emu_type emu_scale_type(cublasComputeType_t compute) {
    switch (compute) {
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
    case CUBLAS_COMPUTE_32F_FAST_TF32: return EMU_F32;
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC: return EMU_F64;
    default: return EMU_UNSUPPORTED;
    }
}

cublasStatus_t emu_describe_matrix(const char *call, const char *name, emu_matrix matrix,
                                   cublasOperation_t operation, const void *data,
                                   emu_array *array) {
    EMU_EXPECT((unsigned)operation <= CUBLAS_OP_C, CUBLAS_STATUS_INVALID_VALUE,
               "%s: bad operation %d for %s", call, operation, name);
    EMU_EXPECT(matrix.rows >= 0 && matrix.columns >= 0 && matrix.batch_count >= 0,
               CUBLAS_STATUS_INVALID_VALUE, "%s: %s has a negative size", call, name);
    int64_t leading = matrix.leading_dimension;
    int64_t least = matrix.row_major ? matrix.columns : matrix.rows;
    EMU_EXPECT(leading >= least && leading >= 1, CUBLAS_STATUS_INVALID_VALUE,
               "%s: bad leading dimension %ld for %s, which is stored %ld by %ld", call, leading,
               name, matrix.rows, matrix.columns);
    EMU_EXPECT(matrix.rows <= INT_MAX && matrix.columns <= INT_MAX && leading <= INT_MAX,
               CUBLAS_STATUS_NOT_SUPPORTED, "%s: a size of %s does not fit 32 bits", call, name);

    *array = (emu_array){.data = data,
                         .type = emu_type_of(matrix.type),
                         .size = {1, matrix.batch_count},
                         .stride = {0, matrix.batch_stride}};
    int row = operation == CUBLAS_OP_N ? EMU_ROW : EMU_COLUMN, column = EMU_ROW + EMU_COLUMN - row;
    array->size[row] = matrix.rows;
    array->size[column] = matrix.columns;
    array->stride[row] = matrix.row_major ? leading : 1;
    array->stride[column] = matrix.row_major ? 1 : leading;
    return CUBLAS_STATUS_SUCCESS;
}

// The rows of the documentation's table for cublasGemmEx and cublasLtMatmul that are emulated.
static bool types_are_supported(const emu_matmul *p) {
    emu_type in = p->a.type, out = p->d.type, scale = emu_scale_type(p->compute);
    if (p->b.type != in || p->c.type != out || scale == EMU_UNSUPPORTED) return false;
    if (in == EMU_F16 || in == EMU_BF16)
        return scale == EMU_F32 && p->compute != CUBLAS_COMPUTE_32F_FAST_TF32 &&
               (out == in || out == EMU_F32);
    return in == scale && out == scale;
}

// Whether some element of D belongs to two products of the batch. Interleaving is allowed.
static bool batches_overlap(const emu_array *d) {
    int inner =
        d->stride[EMU_ROW] == 1 && d->size[EMU_ROW] <= d->stride[EMU_COLUMN] ? EMU_ROW : EMU_COLUMN;
    int outer = EMU_ROW + EMU_COLUMN - inner;
    int64_t leading = d->stride[outer];
    for (int64_t batch = 1; batch < d->size[EMU_BATCH] && emu_element_count(d) > 0; batch++) {
        int64_t apart = batch * llabs(d->stride[EMU_BATCH]);
        int64_t lines = apart / leading, rest = apart % leading;
        if (lines < d->size[outer] && rest < d->size[inner]) return true;
        if (lines + 1 < d->size[outer] && leading - rest < d->size[inner]) return true;
    }
    return false;
}

cublasStatus_t emu_check_matmul(const emu_matmul *p) {
    const int64_t *a = p->a.size, *b = p->b.size, *c = p->c.size, *d = p->d.size;
    EMU_EXPECT(a[EMU_COLUMN] == b[EMU_ROW] && a[EMU_ROW] == d[EMU_ROW] &&
                   b[EMU_COLUMN] == d[EMU_COLUMN] && c[EMU_ROW] == d[EMU_ROW] &&
                   c[EMU_COLUMN] == d[EMU_COLUMN],
               CUBLAS_STATUS_INVALID_VALUE,
               "%s: the shapes do not match: %ldx%ld times %ldx%ld plus %ldx%ld into %ldx%ld",
               p->call, a[EMU_ROW], a[EMU_COLUMN], b[EMU_ROW], b[EMU_COLUMN], c[EMU_ROW],
               c[EMU_COLUMN], d[EMU_ROW], d[EMU_COLUMN]);
    EMU_EXPECT(a[EMU_BATCH] == d[EMU_BATCH] && b[EMU_BATCH] == d[EMU_BATCH] &&
                   c[EMU_BATCH] == d[EMU_BATCH],
               CUBLAS_STATUS_INVALID_VALUE, "%s: the batch counts differ", p->call);
    EMU_EXPECT(!batches_overlap(&p->d), CUBLAS_STATUS_INVALID_VALUE,
               "%s: the batch's results overlap", p->call);
    EMU_EXPECT(types_are_supported(p), CUBLAS_STATUS_NOT_SUPPORTED,
               "%s: these data types are not supported with compute type %d", p->call, p->compute);
    return CUBLAS_STATUS_SUCCESS;
}

typedef struct {
    emu_matmul product;
    double alpha, beta;
} queued_matmul;

static bool read_device_scalar(const emu_matmul *p, const void *scalar, int device, double *value) {
    emu_array array = {scalar, emu_scale_type(p->compute), {1, 1, 1, 1}, {0}};
    if (!emu_open_array(&array, device, p->call, "alpha or beta")) return false;
    *value = emu_load(scalar, array.type);
    return true;
}

// cuBLASLt's GELU is the approximation by tanh.
static double gelu(double x) {
    return x / 2 * (1 + tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x)));
}

static double gelu_slope(double x) {
    double bend = tanh(sqrt(2 / M_PI) * (x + 0.044715 * x * x * x));
    return (1 + bend) / 2 + x / 2 * (1 - bend * bend) * sqrt(2 / M_PI) * (1 + 3 * 0.044715 * x * x);
}

static void activate(const emu_matmul *p, double *result, size_t count) {
    double *inputs = p->activation == EMU_GELU_GRADIENT ? emu_gather(&p->auxiliary, false) : NULL;
    if (p->has_auxiliary && !inputs) emu_scatter(&p->auxiliary, result);
    bool is_wrong = emu_is_wrong(inputs ? "gelu-gradient" : "gelu");
    for (size_t i = 0; i < count; i++) {
        if (p->activation == EMU_RELU) result[i] = fmax(result[i], 0);
        if (p->activation == EMU_GELU) result[i] = is_wrong ? fmax(result[i], 0) : gelu(result[i]);
        if (inputs) result[i] *= is_wrong ? inputs[i] > 0 : gelu_slope(inputs[i]);
    }
    free(inputs);
}

static void sum_b(const emu_matmul *p) {
    int64_t columns = p->b.size[EMU_COLUMN];
    double *b = emu_gather(&p->b, false), *sums = emu_allocate((size_t)columns * sizeof *sums);
    for (int64_t i = emu_is_wrong("bias-gradient"); i < p->b.size[EMU_ROW]; i++)
        for (int64_t j = 0; j < columns; j++) sums[j] += b[i * columns + j];
    emu_scatter(&p->bias, sums);
    free(b);
    free(sums);
}

static void add_products(const emu_matmul *p, double *result) {
    bool tf32 = p->compute == CUBLAS_COMPUTE_32F_FAST_TF32;
    double *a = emu_gather(&p->a, tf32), *b = emu_gather(&p->b, tf32);
    int64_t m = p->d.size[EMU_ROW], n = p->d.size[EMU_COLUMN], k = p->a.size[EMU_COLUMN];
    for (int64_t i = 0; i < p->d.size[EMU_BATCH]; i++)
        emu_multiply_add(m, n, k, a + i * m * k, k, 1, b + i * k * n, result + i * m * n);
    free(a);
    free(b);
}

static void run_matmul(const void *arguments, int device) {
    const queued_matmul *queued = arguments;
    const emu_matmul *p = &queued->product;
    double alpha = queued->alpha, beta = queued->beta;
    if (p->scalars_on_device && !(read_device_scalar(p, p->alpha, device, &alpha) &&
                                  read_device_scalar(p, p->beta, device, &beta)))
        return;
    if (!emu_open_array(&p->a, device, p->call, "A") ||
        !emu_open_array(&p->b, device, p->call, "B") ||
        (beta != 0 && !emu_open_array(&p->c, device, p->call, "C")) ||
        (p->has_auxiliary &&
         !emu_open_array(&p->auxiliary, device, p->call, "the auxiliary matrix")) ||
        ((p->has_bias || p->sums_b) && !emu_open_array(&p->bias, device, p->call, "the bias")) ||
        !emu_open_array(&p->d, device, p->call, "the result") ||
        !emu_use_workspace(p->workspace, p->workspace_bytes, device, p->call))
        return;

    size_t count = emu_element_count(&p->d);
    double *result = emu_allocate(count * sizeof *result);
    if (alpha != 0) add_products(p, result);
    emu_blend(result, alpha, beta, &p->c);
    if (p->has_bias) emu_blend(result, 1, 1, &p->bias);
    activate(p, result, count);
    if (p->sums_b) sum_b(p);
    emu_scatter(&p->d, result);
    free(result);
}

cublasStatus_t emu_enqueue_matmul(const emu_matmul *p, cudaStream_t stream) {
    EMU_LOCK();
    EMU_EXPECT(p->alpha && p->beta, CUBLAS_STATUS_INVALID_VALUE, "%s: alpha or beta is NULL",
               p->call);
    if (emu_element_count(&p->d) == 0) return CUBLAS_STATUS_SUCCESS;
    EMU_EXPECT(p->d.data != p->a.data && p->d.data != p->b.data, CUBLAS_STATUS_INVALID_VALUE,
               "%s: the result is also a factor", p->call);
    queued_matmul queued = {.product = *p};
    if (!p->scalars_on_device) {
        queued.alpha = emu_load(p->alpha, emu_scale_type(p->compute));
        queued.beta = emu_load(p->beta, emu_scale_type(p->compute));
    }
    void *room;
    if (emu_enqueue_launch(stream, p->call, run_matmul, sizeof queued, &room) != cudaSuccess)
        return CUBLAS_STATUS_EXECUTION_FAILED;
    *(queued_matmul *)room = queued;
    emu_tell_of_matmul(p, stream, p->scalars_on_device || queued.beta != 0);
    return CUBLAS_STATUS_SUCCESS;
}
