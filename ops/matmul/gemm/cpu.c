/* One matrix product on the CPU. oneDNN or packed.h does those of f32 and bf16, and plain loops
 * those of f64 and i64. Operands that must change type are cast a panel at a time, so that the copy
 * stays in the cache. */
#include "ops/blocks.h"
#include "ops/matmul/gemm/packed.h"
#include "ops/onednn/onednn.h"

/* A panel of this many elements stays in the L2 cache between its cast and its product. One with
 * fewer lines than the least would make a poor product. */
enum { PANEL = 1 << 18, LEAST_LINES = 256, LINE_GRAIN = 64 };

enum { ROWS_TO_TRANSPOSE = 512, PACKED_SIDE = 1024 };

enum { FEWEST_ROWS_TO_PACK = 48, MOST_ROWS_TO_PACK = 512 };

/* For the types that oneDNN lacks. Integers are unsigned, to wrap. */
#define DEFINE_MULTIPLY(name, type)                                                                \
    static void name(const tg_gemm *g) {                                                           \
        const type *a = g->a.data, *b = g->b.data, *bias = g->bias;                                \
        const tg_matrix left = g->a.shape, right = g->b.shape;                                     \
        for (int64_t i = 0; i < left.rows; i++) {                                                  \
            type *restrict c = (type *)g->c.data + i * g->c.shape.row_stride;                      \
            for (int64_t j = 0; j < right.columns; j++)                                            \
                c[j] = (g->accumulates ? c[j] : 0) + (bias ? bias[j] : 0);                         \
            for (int64_t k = 0; k < left.columns; k++) {                                           \
                type factor = a[i * left.row_stride + k * left.column_stride];                     \
                for (int64_t j = 0; j < right.columns; j++)                                        \
                    c[j] += factor * b[k * right.row_stride + j * right.column_stride];            \
            }                                                                                      \
        }                                                                                          \
    }
DEFINE_MULTIPLY(multiply_f64, double)
DEFINE_MULTIPLY(multiply_i64, uint64_t)

static void multiply_nothing(const tg_gemm *g) {
    tg_dtype wide = tg_block_dtype(g->dtype);
    for (int64_t i = 0; i < g->c.shape.rows; i++) {
        for (int64_t j = 0; j < g->c.shape.columns; j++) {
            int64_t at = i * g->c.shape.row_stride + j;
            double sum = (g->accumulates ? tg_load_double(g->c.data, g->c.dtype, at) : 0) +
                         (g->bias ? tg_load_double(g->bias, wide, j) : 0);
            tg_store_double(g->c.data, g->c.dtype, at, g->applies_relu && sum < 0 ? 0 : sum);
        }
    }
}

static void add_bias_and_relu(const tg_gemm *g) {
    const float *bias = g->bias;
    int64_t columns = g->c.shape.columns;
    for (int64_t i = 0; i < g->c.shape.rows; i++) {
        float *restrict c = (float *)g->c.data + i * g->c.shape.row_stride;
        if (bias)
            for (int64_t j = 0; j < columns; j++) c[j] += bias[j];
        if (g->applies_relu)
            for (int64_t j = 0; j < columns; j++) c[j] = c[j] < 0 ? 0 : c[j];
    }
}

/* oneDNN packs only large factors. It reads a smaller B where it lies, a fifth more slowly if that
 * is column-major, as a layer's weight is in the forward pass. Many rows repay a transposition. */
static bool repays_transposing(const tg_gemm *g) {
    tg_matrix b = g->b.shape;
    return !tg_is_row_major(&g->b) && g->c.shape.rows >= ROWS_TO_TRANSPOSE &&
           tg_min64(b.rows, b.columns) >= TG_LANES && tg_max64(b.rows, b.columns) < PACKED_SIDE;
}

/* Whether packed.h takes a product that is to be made in f32. oneDNN waits for B to come from
 * memory, which only many rows make up for, and it needs a bf16 B to be cast first. But it is the
 * quicker for a few rows, and on a processor without wide vectors. */
static bool suits_packing(const tg_gemm *g) {
    if (TG_VECTOR_BYTES < 32) return false;
    int64_t rows = g->c.shape.rows;
    return tg_is_row_major(&g->a) &&
           (g->b.dtype == TG_BF16 || (rows >= FEWEST_ROWS_TO_PACK && rows <= MOST_ROWS_TO_PACK &&
                                      g->c.shape.columns >= TG_LANES));
}

static bool multiply_by_packing(const tg_call *call, const tg_gemm *g) {
    float *packed = tg_call_workspace_for(call, TG_FOR_LIBRARY, packed_bytes(g));
    if (!packed) return false;
    /* Each block of B meets all the rows, so more of them than the cache holds go in turns. */
    int64_t all = g->c.shape.rows, rows = tg_ceil_div(all, tg_ceil_div(all, MOST_ROWS_TO_PACK));
    for (int64_t first = 0; first < all; first += rows) {
        tg_gemm part = *g;
        part.a = tg_some_rows(g->a, first, tg_min64(rows, all - first));
        part.c = tg_some_rows(g->c, first, part.a.shape.rows);
        multiply_packed(&part, packed);
        add_bias_and_relu(&part);
    }
    return true;
}

static bool multiply(const tg_call *call, const tg_gemm *g) {
    if (g->a.dtype == TG_BF16) return tg_dnn_multiply_bf16(call, g);
    if (suits_packing(g)) return multiply_by_packing(call, g);
    tg_gemm plain = *g;
    if (repays_transposing(g)) {
        tg_matrix b = g->b.shape;
        /* An odd number of cache lines, so that a column is spread over the cache's sets. */
        int64_t pitch = (tg_ceil_div(b.columns, 16) | 1) * 16;
        float *rows =
            tg_call_workspace_for(call, TG_FOR_LIBRARY, b.rows * pitch * (int64_t)sizeof(float));
        if (!rows) return false;
        transpose(rows, pitch, g->b.data, b.column_stride, b.rows, b.columns);
        plain.b = tg_row_major(rows, TG_F32, b.rows, b.columns, pitch);
    }
    if (!tg_dnn_multiply_f32(call, &plain)) return false;
    add_bias_and_relu(g);
    return true;
}

static int64_t count_of(const tg_matrices *m) {
    return m->shape.rows * m->shape.columns;
}

/* A dense matrix of m's shape, which runs the same way. */
static tg_matrices dense_like(const tg_matrices *m, void *data, tg_dtype dtype) {
    int64_t rows = m->shape.rows;
    int64_t columns = m->shape.columns;
    return tg_is_row_major(m) ? tg_row_major(data, dtype, rows, columns, columns)
                              : tg_transposed(tg_row_major(data, dtype, columns, rows, rows));
}

/* From f32 to bf16, or back. */
static void cast(tg_matrices to, tg_matrices from) {
    if (!tg_is_row_major(&from)) {
        to = tg_transposed(to);
        from = tg_transposed(from);
    }
    for (int64_t r = 0; r < from.shape.rows; r++) {
        if (to.dtype == TG_BF16) {
            uint16_t *restrict out = (uint16_t *)to.data + r * to.shape.row_stride;
            const float *in = (const float *)from.data + r * from.shape.row_stride;
            for (int64_t i = 0; i < from.shape.columns; i++) out[i] = tg_float_to_bf16(in[i]);
        } else {
            float *restrict out = (float *)to.data + r * to.shape.row_stride;
            const uint16_t *in = (const uint16_t *)from.data + r * from.shape.row_stride;
            for (int64_t i = 0; i < from.shape.columns; i++) out[i] = tg_bf16_to_float(in[i]);
        }
    }
}

/* Whether B must be cast for a product in this type. */
static bool casts_b(const tg_gemm *g, tg_dtype dtype) {
    return g->b.dtype != dtype && !(dtype == TG_F32 && suits_packing(g));
}

typedef enum { ALONG_M, ALONG_N, ALONG_K } direction;

/* Panels follow the lines in memory of the largest factor that must be cast. */
static direction direction_of_panels(const tg_gemm *g, tg_dtype dtype, int64_t *lines) {
    bool by_b = casts_b(g, dtype) && (g->a.dtype == dtype || count_of(&g->b) >= count_of(&g->a));
    const tg_matrices *m = by_b ? &g->b : &g->a;
    bool by_rows = tg_is_row_major(m);
    int64_t all = by_rows ? m->shape.rows : m->shape.columns;
    int64_t panels = tg_max64(tg_min64(count_of(m) / PANEL, all / LEAST_LINES), 1);
    *lines = tg_min64(tg_round_up(tg_ceil_div(all, panels), LINE_GRAIN), all);
    return by_b == by_rows ? ALONG_K : by_b ? ALONG_N : ALONG_M;
}

static tg_gemm panel_of(tg_gemm g, direction along, int64_t first, int64_t count) {
    if (along == ALONG_M) {
        g.a = tg_some_rows(g.a, first, count);
        g.c = tg_some_rows(g.c, first, count);
    } else if (along == ALONG_N) {
        g.b = tg_some_columns(g.b, first, count);
        g.c = tg_some_columns(g.c, first, count);
        if (g.bias) g.bias = (const float *)g.bias + first;
    } else {
        g.applies_relu &= first + count == g.a.shape.columns;
        g.accumulates |= first > 0;
        if (first > 0) g.bias = NULL;
        g.a = tg_some_columns(g.a, first, count);
        g.b = tg_some_rows(g.b, first, count);
    }
    return g;
}

/* If `wanted`, points m at a dense matrix of `dtype` in `memory`. Its values are cast into that
 * only if `fills`. */
static void stage(tg_matrices *m, bool wanted, char *memory, tg_dtype dtype, bool fills) {
    if (!wanted) return;
    tg_matrices staged = dense_like(m, memory, dtype);
    if (fills) cast(staged, *m);
    *m = staged;
}

/* oneDNN wants both factors in one type, and can give bf16 only from bf16. */
static bool multiply_in_panels(const tg_call *call, const tg_gemm *g, tg_dtype dtype) {
    int64_t lines = 0;
    direction along = direction_of_panels(g, dtype, &lines);
    const int64_t extents[] = {g->c.shape.rows, g->c.shape.columns, g->a.shape.columns};
    int64_t all = extents[along];
    bool stages_a = g->a.dtype != dtype;
    bool stages_b = casts_b(g, dtype);
    bool stages_c = g->c.dtype == TG_BF16 && (dtype == TG_F32 || (along == ALONG_K && lines < all));

    tg_gemm largest = panel_of(*g, along, 0, lines);
    int64_t size = (int64_t)tg_dtype_size(dtype);
    int64_t b_at = tg_round_up(stages_a * count_of(&largest.a) * size, 256);
    int64_t c_at = b_at + tg_round_up(stages_b * count_of(&largest.b) * size, 256);
    char *memory = tg_call_workspace_for(
        call, TG_FOR_CASTS, c_at + stages_c * count_of(&largest.c) * (int64_t)sizeof(float));
    if (!memory) return false;

    /* The operand that the panels do not divide is cast only once. */
    for (int64_t first = 0; first < all; first += lines) {
        tg_gemm panel = panel_of(*g, along, first, tg_min64(lines, all - first));
        tg_matrices result = panel.c;
        stage(&panel.a, stages_a, memory, dtype, first == 0 || along != ALONG_N);
        stage(&panel.b, stages_b, memory + b_at, dtype, first == 0 || along != ALONG_M);
        stage(&panel.c, stages_c, memory + c_at, TG_F32,
              g->accumulates && (first == 0 || along != ALONG_K));
        if (!multiply(call, &panel)) return false;
        if (stages_c && (first + lines >= all || along != ALONG_K)) cast(result, panel.c);
    }
    return true;
}

bool tg_cpu_gemm(const tg_call *call, const tg_gemm *gemm) {
    if (gemm->dtype == TG_F64) {
        multiply_f64(gemm);
    } else if (gemm->dtype == TG_I64) {
        multiply_i64(gemm);
    } else if (gemm->a.shape.columns == 0) {
        multiply_nothing(gemm);
    } else {
        tg_dtype dtype = tg_dnn_factor_dtype(call, gemm->dtype);
        bool is_ready = gemm->a.dtype == dtype && !casts_b(gemm, dtype) &&
                        (gemm->c.dtype == dtype || gemm->c.dtype == TG_F32);
        return is_ready ? multiply(call, gemm) : multiply_in_panels(call, gemm, dtype);
    }
    return true;
}
