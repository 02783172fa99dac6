/* Products of blocks that are already in the cache, summed in vector registers. A library's calls
 * and packing would cost as much as the work. Included once for each `real`, as by each_real.h. */
#ifndef TG_OPS_MATMUL_REGISTERS_H
#define TG_OPS_MATMUL_REGISTERS_H

#include "runtime/base/numeric.h"
#include "runtime/base/shape.h"

/* The micro-kernel keeps a *patch* of C, TG_PATCH_ROWS by TG_PATCH_VECTORS vectors, in three
 * quarters of the registers, and leaves the rest to the factors. */
#ifdef __AVX512F__
#include <immintrin.h>

enum { TG_VECTOR_BYTES = 64, TG_PATCH_VECTORS = 4 };

/* For bf16_pairs.h. It is in assembly because the intrinsic would need a compiler flag, which would
 * let the compiler use these instructions anywhere, and only some CPUs with AVX-512 have them. */
#define TG_ADD_PAIRS(sum, word, words)                                                             \
    __asm__("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(_mm512_set1_ps((float)(word))), "v"(words))
#elif defined(__AVX2__)
enum { TG_VECTOR_BYTES = 32, TG_PATCH_VECTORS = 2 };
#else
enum { TG_VECTOR_BYTES = 16, TG_PATCH_VECTORS = 2 };
#endif
enum { TG_PATCH_ROWS = 6 };

#ifndef TG_ADD_PAIRS
#define TG_ADD_PAIRS(sum, word, words) ((void)0)
#endif

#define TG_LANES ((int64_t)(TG_VECTOR_BYTES / sizeof(real)))
#define TG_UNROLLED _Pragma("GCC unroll 16")

#endif

typedef real TYPED(vector) __attribute__((vector_size(TG_VECTOR_BYTES), aligned(4), may_alias));

/* C = A B, or C += A B. A may have any strides. The rows of B and C are contiguous, and `columns`
 * is a multiple of TG_LANES. */
typedef struct {
    real *c;
    int64_t c_row;
    const real *a;
    int64_t a_row, a_column;
    const real *b;
    int64_t b_row;
    int64_t rows, columns, depth;
    bool accumulates;
} TYPED(block_product);

TG_INLINE void TYPED(multiply_patch)(const TYPED(block_product) * p, int64_t row, int rows,
                                     int vectors, bool in_pairs) {
    TYPED(vector) sums[TG_PATCH_ROWS][TG_PATCH_VECTORS];
    TG_UNROLLED for (int i = 0; i < rows; i++) {
        TG_UNROLLED for (int j = 0; j < vectors; j++) sums[i][j] = (TYPED(vector)){0};
    }
    const real *a = p->a + row * p->a_row;
    for (int64_t k = 0; k < p->depth; k++) {
        const TYPED(vector) *b = (const TYPED(vector) *)(p->b + k * p->b_row);
        TG_UNROLLED for (int i = 0; i < rows; i++) {
            real factor = a[i * p->a_row + k * p->a_column];
            TG_UNROLLED for (int j = 0; j < vectors; j++) {
                if (in_pairs)
                    TG_ADD_PAIRS(sums[i][j], factor, b[j]);
                else
                    sums[i][j] += factor * b[j];
            }
        }
    }
    TG_UNROLLED for (int i = 0; i < rows; i++) {
        TYPED(vector) *c = (TYPED(vector) *)(p->c + (row + i) * p->c_row);
        TG_UNROLLED for (int j = 0; j < vectors; j++) {
            if (p->accumulates) sums[i][j] += c[j];
            c[j] = sums[i][j];
        }
    }
}

TG_INLINE void TYPED(multiply_panel)(TYPED(block_product) p, int vectors, bool in_pairs) {
    int64_t row = 0;
    /* Two patches of four keep more sums in flight than one of six and one of two. */
    for (; p.rows - row >= TG_PATCH_ROWS && p.rows - row != 8; row += TG_PATCH_ROWS)
        TYPED(multiply_patch)(&p, row, TG_PATCH_ROWS, vectors, in_pairs);
    for (; p.rows - row >= 4; row += 4) TYPED(multiply_patch)(&p, row, 4, vectors, in_pairs);
    for (; row < p.rows; row++) TYPED(multiply_patch)(&p, row, 1, vectors, in_pairs);
}

/* Takes as many of the columns as a patch holds. */
TG_INLINE void TYPED(multiply_any_panel)(TYPED(block_product) p, bool in_pairs) {
    int64_t vectors = p.columns / TG_LANES;
    if (vectors >= TG_PATCH_VECTORS)
        TYPED(multiply_panel)(p, TG_PATCH_VECTORS, in_pairs);
    else if (vectors == 1)
        TYPED(multiply_panel)(p, 1, in_pairs);
    else if (vectors == 2)
        TYPED(multiply_panel)(p, 2, in_pairs);
    else
        TYPED(multiply_panel)(p, TG_PATCH_VECTORS - 1, in_pairs);
}

static inline void TYPED(multiply_blocks)(const TYPED(block_product) * whole) {
    /* So that a panel of B stays in the L1 cache while the rows of A go by. */
    const int64_t most_depth = 16384 / (TG_PATCH_VECTORS * TG_VECTOR_BYTES);
    for (int64_t k = 0; k == 0 || k < whole->depth; k += most_depth) {
        for (int64_t column = 0; column < whole->columns; column += TG_PATCH_VECTORS * TG_LANES) {
            TYPED(block_product) p = *whole;
            p.a += k * p.a_column;
            p.b += k * p.b_row + column;
            p.c += column;
            p.columns -= column;
            p.depth = tg_min64(most_depth, p.depth - k);
            p.accumulates |= k > 0;
            TYPED(multiply_any_panel)(p, false);
        }
    }
}

/* Transposes a square of TG_LANES rows. Each round interleaves the two halves of the square, which
 * compiles to shuffles on any instruction set. */
TG_INLINE void TYPED(transpose_square)(real *to, int64_t to_row, const real *from,
                                       int64_t from_row) {
    enum { HALF = TG_LANES * TG_LANES / 2 };
    _Alignas(TG_VECTOR_BYTES) real squares[2][2 * HALF];
    int now = 0;
    TG_UNROLLED for (int64_t i = 0; i < TG_LANES; i++) {
        ((TYPED(vector) *)squares[now])[i] = *(const TYPED(vector) *)(from + i * from_row);
    }
    TG_UNROLLED for (int64_t span = 1; span < TG_LANES; span *= 2) {
        for (int i = 0; i < HALF; i++) {
            squares[!now][2 * i] = squares[now][i];
            squares[!now][2 * i + 1] = squares[now][HALF + i];
        }
        now = !now;
    }
    TG_UNROLLED for (int64_t i = 0; i < TG_LANES; i++) {
        *(TYPED(vector) *)(to + i * to_row) = ((TYPED(vector) *)squares[now])[i];
    }
}

/* Transposes into `rows` by `columns`, both at least TG_LANES. The last squares overlap their
 * neighbours. */
static inline void TYPED(transpose)(real *to, int64_t to_row, const real *from, int64_t from_row,
                                    int64_t rows, int64_t columns) {
    for (int64_t left = 0; left < columns; left += TG_LANES) {
        for (int64_t top = 0; top < rows; top += TG_LANES) {
            int64_t r = tg_min64(top, rows - TG_LANES);
            int64_t c = tg_min64(left, columns - TG_LANES);
            TYPED(transpose_square)(to + r * to_row + c, to_row, from + c * from_row + r, from_row);
        }
    }
}
