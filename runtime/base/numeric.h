/* Conversions between element types, written once for C and CUDA and free of branches that would
 * stop a loop from vectorizing. */
#ifndef TG_RUNTIME_BASE_NUMERIC_H
#define TG_RUNTIME_BASE_NUMERIC_H

#include <math.h>
#include <stdint.h>
#include <string.h>
#include <tilegrad/tensor.h>

#ifdef __CUDACC__
#define TG_INLINE static __host__ __device__ __forceinline__
#else
#define TG_INLINE static inline __attribute__((always_inline))
#endif

TG_INLINE uint32_t tg_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

TG_INLINE float tg_bits_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

TG_INLINE float tg_bf16_to_float(uint16_t half) {
    return tg_bits_float((uint32_t)half << 16);
}

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800

/* A GPU rounds two values in one instruction, which is also its quickest way to round one. It gives
 * every NaN the same bits. */
TG_INLINE uint32_t tg_floats_to_bf16(float low, float high) {
    uint32_t pair;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

TG_INLINE uint32_t tg_floats_to_f16(float low, float high) {
    uint32_t pair;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
    return pair;
}

TG_INLINE uint16_t tg_float_to_bf16(float value) {
    return (uint16_t)tg_floats_to_bf16(value, 0);
}

TG_INLINE uint16_t tg_float_to_f16(float value) {
    return (uint16_t)tg_floats_to_f16(value, 0);
}

TG_INLINE float tg_f16_to_float(uint16_t half) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(half));
    return value;
}

#else

/* To nearest, ties to even. A NaN is kept apart, since the carry could turn it into infinity. */
TG_INLINE uint16_t tg_float_to_bf16(float value) {
    uint32_t bits = tg_float_bits(value);
    uint32_t rounded = bits + 0x7FFFU + ((bits >> 16) & 1U);
    return (uint16_t)((value != value ? bits | 0x400000U : rounded) >> 16);
}

TG_INLINE float tg_f16_to_float(uint16_t half) {
    uint32_t magnitude = half & 0x7FFFU;
    float normal =
        tg_bits_float((magnitude << 13) + (magnitude >= 0x7C00U ? 224U << 23 : 112U << 23));
    float value = magnitude < 0x400U ? (float)(int32_t)magnitude * 0x1p-24F : normal;
    return tg_bits_float(tg_float_bits(value) | (uint32_t)(half & 0x8000U) << 16);
}

TG_INLINE uint16_t tg_float_to_f16(float value) {
    uint32_t bits = tg_float_bits(value) & 0x7FFFFFFFU;
    float magnitude = tg_bits_float(bits);
    uint32_t normal = (bits - (112U << 23) + 0xFFFU + ((bits >> 13) & 1U)) >> 13;
    /* Beside 0.5 the last place of a float is 2^-24, which is the step between subnormal halves. */
    uint32_t subnormal = tg_float_bits(magnitude + 0.5F) - tg_float_bits(0.5F);
    uint32_t half = magnitude < 0x1p-14F ? subnormal : magnitude < 65520.0F ? normal : 0x7C00U;
    return (uint16_t)((value != value ? 0x7E00U : half) | ((tg_float_bits(value) >> 16) & 0x8000U));
}

/* Two values in one word, as they lie in memory: `low` comes first. */
TG_INLINE uint32_t tg_floats_to_bf16(float low, float high) {
    return tg_float_to_bf16(low) | (uint32_t)tg_float_to_bf16(high) << 16;
}

TG_INLINE uint32_t tg_floats_to_f16(float low, float high) {
    return tg_float_to_f16(low) | (uint32_t)tg_float_to_f16(high) << 16;
}

#endif

/* Toward zero and saturating, where a plain cast would be undefined. */
TG_INLINE int64_t tg_double_to_integer(double value) {
    if (value != value) return 0;
    if (value >= 0x1p63) return INT64_MAX;
    return value <= -0x1p63 ? INT64_MIN : (int64_t)value;
}

/* The type in which kernels hold a type's values, in blocks or in registers. */
TG_INLINE tg_dtype tg_block_dtype(tg_dtype dtype) {
    if (dtype == TG_I32 || dtype == TG_I64 || dtype == TG_U8) return TG_I64;
    return dtype == TG_F64 ? TG_F64 : TG_F32;
}

/* The value that survives being stored as `dtype`, one of the types that compute in f32. */
TG_INLINE float tg_round_float_to(tg_dtype dtype, float value) {
    if (dtype == TG_BF16) return tg_bits_float(tg_floats_to_bf16(0, value));
    if (dtype == TG_F16) return tg_f16_to_float(tg_float_to_f16(value));
    return dtype == TG_BOOL ? (float)(value != 0) : value;
}

TG_INLINE int64_t tg_wrap_integer_to(tg_dtype dtype, int64_t value) {
    if (dtype == TG_I32) return (int32_t)value;
    return dtype == TG_U8 ? (uint8_t)value : value;
}

/* Element `index` of an array of an integer type or bool. */
TG_INLINE int64_t tg_load_integer(const void *data, tg_dtype dtype, int64_t index) {
    if (dtype == TG_I64) return ((const int64_t *)data)[index];
    if (dtype == TG_I32) return ((const int32_t *)data)[index];
    uint8_t byte = ((const uint8_t *)data)[index];
    return dtype == TG_BOOL ? byte != 0 : byte;
}

TG_INLINE double tg_load_double(const void *data, tg_dtype dtype, int64_t index) {
    switch (dtype) {
    case TG_F32: return ((const float *)data)[index];
    case TG_F64: return ((const double *)data)[index];
    case TG_BF16: return tg_bf16_to_float(((const uint16_t *)data)[index]);
    case TG_F16: return tg_f16_to_float(((const uint16_t *)data)[index]);
    default: return (double)tg_load_integer(data, dtype, index);
    }
}

TG_INLINE void tg_store_integer(void *data, tg_dtype dtype, int64_t index, int64_t value) {
    if (dtype == TG_I64)
        ((int64_t *)data)[index] = value;
    else if (dtype == TG_I32)
        ((int32_t *)data)[index] = (int32_t)value;
    else
        ((uint8_t *)data)[index] = (uint8_t)(dtype == TG_BOOL ? value != 0 : value);
}

TG_INLINE void tg_store_double(void *data, tg_dtype dtype, int64_t index, double value) {
    switch (dtype) {
    case TG_F32: ((float *)data)[index] = (float)value; break;
    case TG_F64: ((double *)data)[index] = value; break;
    case TG_BF16: ((uint16_t *)data)[index] = tg_float_to_bf16((float)value); break;
    case TG_F16: ((uint16_t *)data)[index] = tg_float_to_f16((float)value); break;
    case TG_BOOL: ((uint8_t *)data)[index] = value != 0; break;
    default: tg_store_integer(data, dtype, index, tg_double_to_integer(value));
    }
}

#endif
