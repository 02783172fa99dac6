/* CPU kernels that take any element type work on short blocks of f32, f64 or i64. These functions
 * fill and drain such blocks, and are inline so that each instruction set gets its own. */
#ifndef TG_OPS_BLOCKS_H
#define TG_OPS_BLOCKS_H

#include "runtime/base/numeric.h"
#include "runtime/ir/kernel.h"

/* The elements in a block: enough to hide the cost of switching on types and formulas, and few
 * enough that several blocks stay in the L1 cache. */
#define TG_BLOCK 512

/* The extra cache line keeps neighbouring blocks out of each other's cache sets. */
typedef union {
    _Alignas(64) float f32[TG_BLOCK];
    double f64[TG_BLOCK + 8];
    int64_t i64[TG_BLOCK];
} tg_block;

/* Runs a statement for each i below `count`, with `at` as i * `step`. A step of 1 has a loop of its
 * own, which the compiler can vectorize. */
#define TG_STRIDED(statement)                                                                      \
    if (step == 1)                                                                                 \
        for (int64_t i = 0, at = 0; i < count; i++, at++) statement;                               \
    else                                                                                           \
        for (int64_t i = 0, at = 0; i < count; i++, at += step) statement

#define TG_LOAD_AS(target, convert)                                                                \
    switch (from) {                                                                                \
    case TG_F32: TG_STRIDED(target[i] = convert(((const float *)data)[at])); break;                \
    case TG_F64: TG_STRIDED(target[i] = convert(((const double *)data)[at])); break;               \
    case TG_BF16:                                                                                  \
        TG_STRIDED(target[i] = convert(tg_bf16_to_float(((const uint16_t *)data)[at])));           \
        break;                                                                                     \
    case TG_F16:                                                                                   \
        TG_STRIDED(target[i] = convert(tg_f16_to_float(((const uint16_t *)data)[at])));            \
        break;                                                                                     \
    case TG_I32: TG_STRIDED(target[i] = convert(((const int32_t *)data)[at])); break;              \
    case TG_I64: TG_STRIDED(target[i] = convert(((const int64_t *)data)[at])); break;              \
    case TG_U8:                                                                                    \
    case TG_BOOL: TG_STRIDED(target[i] = convert(((const uint8_t *)data)[at])); break;             \
    }

#define TG_NOT_ZERO(value) (float)((value) != 0)

/* Rounds or wraps a block's values to what `dtype` can hold. */
static inline void tg_block_narrow(tg_block *block, tg_dtype dtype, int64_t count) {
#define TG_NARROW(type, member, function)                                                          \
    if (dtype == (type))                                                                           \
        for (int64_t i = 0; i < count; i++) block->member[i] = function(type, block->member[i])
    TG_NARROW(TG_BF16, f32, tg_round_float_to);
    TG_NARROW(TG_F16, f32, tg_round_float_to);
    TG_NARROW(TG_BOOL, f32, tg_round_float_to);
    TG_NARROW(TG_I32, i64, tg_wrap_integer_to);
    TG_NARROW(TG_U8, i64, tg_wrap_integer_to);
}

/* Casts `count` elements, `step` apart, from the type `from` to the type `to`. Returns them as a
 * block, which is `data` itself if that already is one. */
static inline const void *tg_block_load(tg_block *restrict block, tg_dtype to,
                                        const void *restrict data, tg_dtype from, int64_t step,
                                        int64_t count) {
    if (to == from && to == tg_block_dtype(to) && step == 1) return data;
    if (to == TG_BOOL) {
        TG_LOAD_AS(block->f32, TG_NOT_ZERO)
        return block;
    }
    if (tg_block_dtype(to) == TG_F32) {
        TG_LOAD_AS(block->f32, (float))
    } else if (to == TG_F64) {
        TG_LOAD_AS(block->f64, (double))
    } else if (tg_dtype_is_float(from)) {
        TG_STRIDED(block->i64[i] = tg_double_to_integer(tg_load_double(data, from, at)));
    } else {
        TG_LOAD_AS(block->i64, (int64_t))
    }
    if (to != from) tg_block_narrow(block, to, count);
    return block;
}

/* Stores `count` values, `step` apart, as `dtype`. They are given in tg_block_dtype(dtype). */
static inline void tg_block_store(void *restrict data, tg_dtype dtype, int64_t step,
                                  const void *restrict values, int64_t count) {
    const float *f32 = values;
    const int64_t *i64 = values;
    switch (dtype) {
    case TG_F32: TG_STRIDED(((float *)data)[at] = f32[i]); break;
    case TG_F64: TG_STRIDED(((double *)data)[at] = ((const double *)values)[i]); break;
    case TG_BF16: TG_STRIDED(((uint16_t *)data)[at] = tg_float_to_bf16(f32[i])); break;
    case TG_F16: TG_STRIDED(((uint16_t *)data)[at] = tg_float_to_f16(f32[i])); break;
    case TG_I32: TG_STRIDED(((int32_t *)data)[at] = (int32_t)i64[i]); break;
    case TG_I64: TG_STRIDED(((int64_t *)data)[at] = i64[i]); break;
    case TG_U8: TG_STRIDED(((uint8_t *)data)[at] = (uint8_t)i64[i]); break;
    case TG_BOOL: TG_STRIDED(((uint8_t *)data)[at] = f32[i] != 0); break;
    }
}

static inline void *tg_element(const tg_view *view, int64_t offset) {
    return (char *)view->data + offset * (int64_t)tg_dtype_size(view->dtype);
}

#endif
