/* Products in f32 that read A where it lies, and *pack* B a block at a time into the order in which
 * the micro-kernel reads it. This suits a layer whose weight B comes from memory and meets only a
 * few hundred rows. Each block is prefetched during the product of the one before, and bf16 is
 * widened as it is packed, so a weight needs no second copy. Included by cpu.c. */
#ifndef TG_OPS_MATMUL_GEMM_PACKED_H
#define TG_OPS_MATMUL_GEMM_PACKED_H

#include "ops/matmul/float_registers.h"
#include "ops/matmul/gemm.h"

#include <string.h>

/* A block is made of *strips*, each as wide as the micro-kernel's patch. Two blocks fit in the L2
 * cache with room to spare, since the rows of A and C pass through it too. */
enum { STRIP = TG_PATCH_VECTORS * TG_LANES, BLOCK_DEPTH = 384, BLOCK_COLUMNS = 128 };

/* The micro-kernel sums a *burst* of terms, which takes a cache line from each row of A, and then
 * prefetches a few lines. More at once would stall it, as a core has few misses in flight. */
enum { CACHE_LINE = 64, BURST = CACHE_LINE / sizeof(float) };

typedef uint16_t narrow_vector
    __attribute__((vector_size(TG_VECTOR_BYTES / 2), aligned(2), may_alias));
typedef uint32_t word_vector __attribute__((vector_size(TG_VECTOR_BYTES)));

TG_INLINE float element_at(const void *data, bool is_bf16, int64_t at) {
    return is_bf16 ? tg_bf16_to_float(((const uint16_t *)data)[at]) : ((const float *)data)[at];
}

TG_INLINE vector vector_at(const void *data, bool is_bf16, int64_t at) {
    if (!is_bf16) return *(const vector *)((const float *)data + at);
    narrow_vector halves = *(const narrow_vector *)((const uint16_t *)data + at);
    return (vector)(__builtin_convertvector(halves, word_vector) << 16);
}

/* Packs TG_LANES terms of as many columns of B, each of which is contiguous. */
TG_INLINE void pack_square(float *to, int64_t pitch, tg_matrices b, bool is_bf16, int64_t at) {
    vector square[TG_LANES];
    TG_UNROLLED for (int j = 0; j < TG_LANES; j++) square[j] =
        vector_at(b.data, is_bf16, at + j * b.shape.column_stride);
    transpose_square(to, pitch, (const float *)square, TG_LANES);
}

/* Packs at most STRIP columns, and pads them with zeros to whole vectors. */
TG_INLINE void pack_strip(float *restrict to, tg_matrices b, bool is_bf16) {
    tg_matrix m = b.shape;
    int64_t k = 0, pitch = tg_round_up(m.columns, TG_LANES);
    if (m.column_stride == 1 && m.columns == pitch) {
        for (; k < m.rows; k++) {
            TG_UNROLLED for (int64_t j = 0; j < STRIP; j += TG_LANES) {
                if (j == pitch) break;
                *(vector *)(to + k * pitch + j) = vector_at(b.data, is_bf16, k * m.row_stride + j);
            }
        }
    } else if (m.row_stride == 1 && m.columns == pitch) {
        k = m.rows / TG_LANES * TG_LANES;
        for (int64_t j = 0; j < m.columns; j += TG_LANES)
            for (int64_t i = 0; i < k; i += TG_LANES)
                pack_square(to + i * pitch + j, pitch, b, is_bf16, j * m.column_stride + i);
    }
    for (; k < m.rows; k++) {
        for (int64_t j = 0; j < m.columns; j++)
            to[k * pitch + j] = element_at(b.data, is_bf16, k * m.row_stride + j * m.column_stride);
        for (int64_t j = m.columns; j < pitch; j++) to[k * pitch + j] = 0;
    }
}

static void pack_block(float *to, tg_matrices b) {
    for (int64_t j = 0; j < b.shape.columns; j += STRIP, to += STRIP * b.shape.rows) {
        tg_matrices strip = tg_some_columns(b, j, tg_min64(STRIP, b.shape.columns - j));
        if (b.dtype == TG_BF16)
            pack_strip(to, strip, true);
        else
            pack_strip(to, strip, false);
    }
}

/* Walks over the cache lines of a block of B, which lie in `runs` stretches of memory. */
typedef struct {
    const char *run;
    int64_t runs, run_bytes, pitch, at;
    int64_t lines_per_burst;
} prefetcher;

static prefetcher prefetcher_of(tg_matrices b, int64_t bursts) {
    if (!tg_is_row_major(&b)) b = tg_transposed(b);
    int64_t size = (int64_t)tg_dtype_size(b.dtype);
    prefetcher self = {b.data, b.shape.rows, b.shape.columns * size, b.shape.row_stride * size, 0,
                       0};
    self.lines_per_burst =
        tg_ceil_div(self.runs * tg_ceil_div(self.run_bytes, CACHE_LINE), tg_max64(bursts, 1));
    return self;
}

TG_INLINE void prefetch_some(prefetcher *self) {
    for (int64_t line = 0; line < self->lines_per_burst && self->runs > 0; line++) {
        __builtin_prefetch(self->run + self->at, 0, 2);
        self->at += CACHE_LINE;
        if (self->at < self->run_bytes) continue;
        self->at = 0;
        if (--self->runs > 0) self->run += self->pitch;
    }
}

/* The last columns of C, where they do not fill whole vectors, go through a patch on the stack. */
static void multiply_ragged(block_product p) {
    float patch[(TG_PATCH_ROWS + 2) * STRIP] = {0};
    block_product padded = p;
    padded.c = patch;
    padded.c_row = STRIP;
    padded.columns = tg_round_up(p.columns, TG_LANES);
    size_t bytes = (size_t)p.columns * sizeof(float);
    for (int64_t i = 0; i < p.rows && p.accumulates; i++)
        memcpy(patch + i * STRIP, p.c + i * p.c_row, bytes);
    multiply_any_panel(padded, false);
    for (int64_t i = 0; i < p.rows; i++) memcpy(p.c + i * p.c_row, patch + i * STRIP, bytes);
}

TG_INLINE void add_term(vector sums[][TG_PATCH_VECTORS], const float *const *a, int64_t k,
                        const vector *b, int vectors) {
    TG_UNROLLED for (int i = 0; i < TG_PATCH_ROWS; i++) {
        TG_UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] += a[i][k] * b[j];
    }
}

/* A patch of TG_PATCH_ROWS rows. The first of those in its rows prefetches the next rows of A. */
TG_INLINE void multiply_full_rows(const block_product *p, int vectors, bool is_first_strip,
                                  prefetcher *ahead) {
    vector sums[TG_PATCH_ROWS][TG_PATCH_VECTORS];
    const float *a[TG_PATCH_ROWS];
    TG_UNROLLED for (int i = 0; i < TG_PATCH_ROWS; i++) {
        a[i] = p->a + i * p->a_row;
        TG_UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = (vector){0};
    }
    const vector *b = (const vector *)p->b;
    prefetcher own = *ahead;
    int64_t k = 0, depth = p->depth;
    while (k + BURST <= depth) {
        prefetch_some(&own);
        if (is_first_strip) {
            TG_UNROLLED for (int i = 0; i < TG_PATCH_ROWS; i++)
                __builtin_prefetch(a[i] + k + TG_PATCH_ROWS * p->a_row, 0, 2);
        }
        _Pragma("GCC unroll 2") for (int t = 0; t < BURST; t++, k++, b += vectors)
            add_term(sums, a, k, b, vectors);
    }
    for (; k < depth; k++, b += vectors) add_term(sums, a, k, b, vectors);
    *ahead = own;
    float *c = p->c;
    int64_t c_row = p->c_row;
    bool accumulates = p->accumulates;
    TG_UNROLLED for (int i = 0; i < TG_PATCH_ROWS; i++) {
        vector *row = (vector *)(c + i * c_row);
        TG_UNROLLED for (int j = 0; j < vectors; j++) {
            if (accumulates) sums[i][j] += row[j];
            row[j] = sums[i][j];
        }
    }
}

/* The common cases are functions of their own, so that the compiler keeps all of the inner loop's
 * addresses in registers. */
__attribute__((noinline)) static void multiply_whole_patch(const block_product *p,
                                                           bool is_first_strip, prefetcher *ahead) {
    multiply_full_rows(p, TG_PATCH_VECTORS, is_first_strip, ahead);
}

__attribute__((noinline)) static void multiply_thin_patch(const block_product *p,
                                                          bool is_first_strip, prefetcher *ahead) {
    multiply_full_rows(p, 1, is_first_strip, ahead);
}

__attribute__((noinline)) static void multiply_other_patch(const block_product *p) {
    if (p->columns % TG_LANES == 0)
        multiply_any_panel(*p, false);
    else
        multiply_ragged(*p);
}

/* `block` has B packed, and `next` is the part of B that will be packed next. */
static void multiply_block(const block_product *block, tg_matrices next) {
    int64_t patches = block->rows / TG_PATCH_ROWS * tg_ceil_div(block->columns, STRIP);
    prefetcher ahead = prefetcher_of(next, patches * tg_ceil_div(block->depth, BURST));
    block_product p = *block;
    for (int64_t row = 0; row < block->rows; row += p.rows) {
        int64_t left = block->rows - row;
        p.rows = left <= TG_PATCH_ROWS + 2 ? left : TG_PATCH_ROWS;
        p.a = block->a + row * p.a_row;
        for (int64_t j = 0; j < block->columns; j += STRIP) {
            p.b = block->b + j * p.depth;
            p.c = block->c + row * p.c_row + j;
            p.columns = tg_min64(STRIP, block->columns - j);
            p.b_row = tg_round_up(p.columns, TG_LANES);
            for (int64_t i = 0; i < p.rows; i++) {
                TG_UNROLLED for (int64_t at = 0; at < STRIP; at += BURST)
                    __builtin_prefetch(p.c + i * p.c_row + at, 1, 2);
            }
            if (p.rows == TG_PATCH_ROWS && p.columns == STRIP)
                multiply_whole_patch(&p, j == 0, &ahead);
            else if (p.rows == TG_PATCH_ROWS && p.columns == TG_LANES)
                multiply_thin_patch(&p, j == 0, &ahead);
            else
                multiply_other_patch(&p);
        }
    }
}

static tg_matrices block_of(tg_matrices b, int64_t k, int64_t depth, int64_t j, int64_t columns) {
    if (j >= b.shape.columns) {
        j = 0;
        k += depth;
    }
    if (k >= b.shape.rows) return tg_some_rows(b, 0, 0);
    return tg_some_columns(tg_some_rows(b, k, tg_min64(depth, b.shape.rows - k)), j,
                           tg_min64(columns, b.shape.columns - j));
}

static int64_t packed_bytes(const tg_gemm *g) {
    int64_t all = g->b.shape.rows * tg_round_up(g->b.shape.columns, STRIP);
    return tg_min64(all, (int64_t)BLOCK_DEPTH * BLOCK_COLUMNS) * (int64_t)sizeof(float);
}

/* A is row-major and f32, as C is. Leaves out the bias and the ReLU. */
static void multiply_packed(const tg_gemm *g, float *packed) {
    tg_matrix a = g->a.shape, c = g->c.shape;
    int64_t depth = tg_round_up(tg_ceil_div(a.columns, tg_ceil_div(a.columns, BLOCK_DEPTH)), BURST);
    int64_t columns = BLOCK_DEPTH / depth * BLOCK_COLUMNS;
    for (int64_t k = 0; k < a.columns; k += depth) {
        for (int64_t j = 0; j < c.columns; j += columns) {
            tg_matrices b = block_of(g->b, k, depth, j, columns);
            pack_block(packed, b);
            multiply_block(&(block_product){.c = (float *)g->c.data + j,
                                            .c_row = c.row_stride,
                                            .a = (const float *)g->a.data + k,
                                            .a_row = a.row_stride,
                                            .a_column = 1,
                                            .b = packed,
                                            .rows = c.rows,
                                            .columns = b.shape.columns,
                                            .depth = b.shape.rows,
                                            .accumulates = g->accumulates || k > 0},
                           block_of(g->b, k, depth, j + columns, columns));
        }
    }
}

#endif
