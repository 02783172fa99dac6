/* The products of registers.h at twice the rate, on a CPU with AVX-512's bf16 instructions. Those
 * multiply pairs of bf16 that are neighbours along the depth, so blocks of the f32 factors are
 * first rounded into words of one pair each. Included after registers.h. */
#ifndef TG_OPS_MATMUL_BF16_PAIRS_H
#define TG_OPS_MATMUL_BF16_PAIRS_H

enum { TG_PAIRED_SIDE = 64, TG_PAIRED_ROWS = 48 };

static inline __m512 tg_load_some(const float *from, int64_t count) {
    if (count <= 0) return _mm512_setzero_ps();
    return _mm512_maskz_loadu_ps(count < 16 ? (__mmask16)((1U << count) - 1) : 0xFFFF, from);
}

static inline __m512i tg_round_both(__m512 low, __m512 high) {
    __m512i rounded;
    __asm__("vcvtne2ps2bf16 %1, %2, %0" : "=v"(rounded) : "v"(low), "v"(high));
    return rounded;
}

/* Rounds and pairs a factor whose depth (the summed dimension) is contiguous. The lines of `to` are
 * TG_PAIRED_SIDE words apart. */
static inline void tg_pair_along(float *to, const float *from, int64_t pitch, int64_t lines,
                                 int64_t depth) {
    for (int64_t line = 0; line < lines; line++, from += pitch, to += TG_PAIRED_SIDE)
        for (int64_t k = 0; k < depth; k += 32)
            _mm512_store_si512(to + k / 2,
                               tg_round_both(tg_load_some(from + k, depth - k),
                                             tg_load_some(from + k + 16, depth - k - 16)));
}

/* The same for a factor whose depth goes from line to line, so two lines are interleaved. */
static inline void tg_pair_across(float *to, const float *from, int64_t pitch, int64_t length,
                                  int64_t depth) {
    const __m512i lanes = _mm512_set_epi32(15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0);
    const __m512i interleave = _mm512_add_epi32(
        _mm512_mullo_epi32(lanes, _mm512_set1_epi32(0x10001)), _mm512_set1_epi32(16 << 16));
    for (int64_t k = 0; k < depth; k += 2, from += 2 * pitch, to += TG_PAIRED_SIDE) {
        for (int64_t i = 0; i < length; i += 16) {
            __m512 second = tg_load_some(from + pitch + i, k + 1 < depth ? length - i : 0);
            __m512i rounded = tg_round_both(tg_load_some(from + i, length - i), second);
            _mm512_store_si512(to + i, _mm512_permutexvar_epi16(interleave, rounded));
        }
    }
}

/* One of A's strides is 1. */
static void tg_multiply_in_pairs(const block_product_f32 *whole) {
    _Alignas(64) float a[TG_PAIRED_SIDE * TG_PAIRED_SIDE];
    _Alignas(64) float b[TG_PAIRED_SIDE * TG_PAIRED_SIDE];
    bool a_has_rows = whole->a_column == 1;
    for (int64_t k = 0; k == 0 || k < whole->depth; k += 2 * TG_PAIRED_SIDE) {
        int64_t depth = tg_min64(2 * TG_PAIRED_SIDE, whole->depth - k);
        for (int64_t column = 0; column < whole->columns; column += TG_PAIRED_SIDE) {
            block_product_f32 p = {.c_row = whole->c_row,
                                   .a = a,
                                   .a_row = a_has_rows ? TG_PAIRED_SIDE : 1,
                                   .a_column = a_has_rows ? 1 : TG_PAIRED_SIDE,
                                   .b = b,
                                   .b_row = TG_PAIRED_SIDE,
                                   .columns = tg_min64(TG_PAIRED_SIDE, whole->columns - column),
                                   .depth = tg_ceil_div(depth, 2),
                                   .accumulates = whole->accumulates || k > 0};
            tg_pair_across(b, whole->b + k * whole->b_row + column, whole->b_row, p.columns, depth);
            for (int64_t row = 0; row < whole->rows; row += TG_PAIRED_ROWS) {
                const float *from = whole->a + row * whole->a_row + k * whole->a_column;
                p.rows = tg_min64(TG_PAIRED_ROWS, whole->rows - row);
                p.c = whole->c + row * whole->c_row + column;
                if (a_has_rows)
                    tg_pair_along(a, from, whole->a_row, p.rows, depth);
                else
                    tg_pair_across(a, from, whole->a_column, p.rows, depth);
                multiply_any_panel_f32(p, true);
            }
        }
    }
}

#endif
