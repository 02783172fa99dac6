/* Matrix products as kernels ask for them, on a CPU or a GPU. */
#ifndef TG_OPS_MATMUL_GEMM_H
#define TG_OPS_MATMUL_GEMM_H

#include "ops/matmul/matmul.h"

/* One matrix for each product of a batch. A stride of 0 repeats a factor. */
typedef struct {
    void *data;
    tg_dtype dtype;
    tg_matrix shape;
    int64_t batch_stride;
} tg_matrices;

/* C = A B, plus the old C and a bias along the columns if asked, and then perhaps a ReLU. C is
 * row-major.
 *
 * `dtype` is f32, f64 or i64 and that of all the operands, or it is bf16. Then each matrix may be
 * f32 or bf16, the bias and the sums are f32, and a device with bf16 products rounds the factors,
 * and perhaps the bias. A product in f32 may also have a bf16 factor, which it widens. */
typedef struct {
    tg_matrices a, b, c;
    int64_t batches;
    tg_dtype dtype;
    const void *bias;
    bool accumulates;
    bool applies_relu;

    /* Only a GPU takes these. */
    bool has_bf16_bias;
    const void *addend; /* added in place of the old C, whose type and strides it has */
    tg_epilogue epilogue;
    void *extra; /* the epilogue's own input or result: a matrix that lies as C does, or the sums */
} tg_gemm;

static inline tg_matrices tg_row_major(void *data, tg_dtype dtype, int64_t rows, int64_t columns,
                                       int64_t pitch) {
    tg_matrices m = {data, dtype, {rows, columns, rows > 1 ? pitch : columns, 1}, 0};
    return m;
}

/* The most workspace that cuBLASLt may choose an algorithm for. NVIDIA advises 32 MiB for Hopper,
 * which is more than earlier cards ask for. A small product gets an eighth of what its operands
 * take in f32, so that a small model still fits in a small limit. */
static inline int64_t tg_most_gemm_workspace(const tg_gemm *gemm) {
    double rows = (double)gemm->c.shape.rows, columns = (double)gemm->c.shape.columns;
    double elements = rows * columns + (rows + columns) * (double)gemm->a.shape.columns;
    double bytes = elements * (double)gemm->batches * sizeof(float) / 8;
    return bytes < (32 << 20) ? tg_max64((int64_t)bytes, 4096) : 32 << 20;
}

/* If not, it is column-major. */
static inline bool tg_is_row_major(const tg_matrices *m) {
    return m->shape.column_stride == 1 && m->shape.row_stride >= m->shape.columns;
}

static inline tg_matrices tg_transposed(tg_matrices m) {
    tg_matrix shape = {m.shape.columns, m.shape.rows, m.shape.column_stride, m.shape.row_stride};
    m.shape = shape;
    return m;
}

/* `count` rows from `first` on. */
static inline tg_matrices tg_some_rows(tg_matrices m, int64_t first, int64_t count) {
    m.data = (char *)m.data + first * m.shape.row_stride * (int64_t)tg_dtype_size(m.dtype);
    m.shape.rows = count;
    return m;
}

static inline tg_matrices tg_some_columns(tg_matrices m, int64_t first, int64_t count) {
    return tg_transposed(tg_some_rows(tg_transposed(m), first, count));
}

#ifdef __cplusplus
extern "C" {
#endif

/* A view of two dimensions, with TG_STRIDES_MATRIX. */
tg_matrices tg_matrices_of(const tg_view *view);

/* The single product that a matmul's call has at one position in its loop over batches. */
tg_gemm tg_gemm_at(const tg_call *call, const tg_products *products, const tg_loop_row *row);

#ifdef __cplusplus
}
#endif

#if defined(TG_ISA)
#define tg_cpu_gemm TG_PASTE(tg, cpu_gemm, TG_ISA)
/* One batch on a CPU, with a C that is not empty. */
bool tg_cpu_gemm(const tg_call *call, const tg_gemm *gemm);
#endif

#endif
