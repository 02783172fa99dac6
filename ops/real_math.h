/* Elementary functions for kernels that compute in a type named `real`.
 *
 * The C library's cannot be vectorized, so the f32 ones that training leans on are written out here
 * without branches, to within a few units in the last place. A GPU has fast ones of its own. */
#ifndef TG_OPS_REAL_MATH_H
#define TG_OPS_REAL_MATH_H

#include "runtime/base/numeric.h"

#ifdef __CUDA_ARCH__
#define tg_exp_f32 expf
#define tg_log_f32 logf
#define tg_tanh_f32 tanhf
#define tg_erf_f32 erff
#else

/* ln 2 in two parts. The first has so few bits that its product with an exponent is exact. */
#define TG_LN2_HIGH 0.693359375F
#define TG_LN2_LOW (-2.12194440e-4F)

/* x = n ln 2 + r, and Taylor's series for |r| <= ln(2) / 2. */
TG_INLINE float tg_exp_f32(float x) {
    x = x > 89.0F ? 89.0F : x;
    x = x < -104.0F ? -104.0F : x;
    float shifted = x * 1.44269504F + 0x1.8p23F; /* leaves n in the low bits */
    float n = shifted - 0x1.8p23F;
    float r = x - n * TG_LN2_HIGH - n * TG_LN2_LOW;
    float tail = 1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720 + r * (1.0F / 5040)));
    float series = 1 + r * (1 + r * (0.5F + r * (1.0F / 6 + r * tail)));
    /* 2^n in two factors, so that overflow and underflow come about by themselves. */
    uint32_t biased = tg_float_bits(shifted) - tg_float_bits(0x1.8p23F) + 254;
    return series * tg_bits_float(biased / 2 << 23) * tg_bits_float((biased - biased / 2) << 23);
}

/* x = 2^n m with m near 1, and ln m = 2 atanh((m - 1) / (m + 1)). */
TG_INLINE float tg_log_f32(float x) {
    int32_t is_subnormal = x < 0x1p-126F;
    uint32_t bits = tg_float_bits(is_subnormal ? x * 0x1p24F : x);
    int32_t n = (int32_t)(bits - tg_float_bits(0.70710678F)) >> 23;
    float m = tg_bits_float(bits - ((uint32_t)n << 23));
    float s = (m - 1) / (m + 1);
    float z = s * s;
    float series = 2 * s + s * z * (2.0F / 3 + z * (2.0F / 5 + z * (2.0F / 7 + z * (2.0F / 9))));
    float exponent = (float)(n - (is_subnormal ? 24 : 0));
    float result = exponent * TG_LN2_HIGH + (series + exponent * TG_LN2_LOW);
    result = x < INFINITY ? result : x;
    result = x == 0 ? -INFINITY : result;
    return x < 0 ? NAN : result;
}

/* Near zero the closed form cancels, and Taylor's series takes over. */
TG_INLINE float tg_tanh_f32(float x) {
    float z = x * x;
    float tail =
        -17.0F / 315 + z * (62.0F / 2835 + z * (-1382.0F / 155925 + z * (21844.0F / 6081075)));
    float series = x + x * z * (-1.0F / 3 + z * (2.0F / 15 + z * tail));
    float closed = copysignf(1 - 2 / (tg_exp_f32(2 * fabsf(x)) + 1), x);
    return z < 0.16F ? series : closed;
}

/* Taylor's series near zero, and elsewhere formula 7.1.26 of Abramowitz and Stegun. */
TG_INLINE float tg_erf_f32(float x) {
    float z = x * x;
    float tail = 1.0F / 216 + z * (-1.0F / 1320 + z * (1.0F / 9360 + z * (-1.0F / 75600)));
    float series =
        1.12837917F * x * (1 + z * (-1.0F / 3 + z * (0.1F + z * (-1.0F / 42 + z * tail))));
    float t = 1 / (1 + 0.3275911F * fabsf(x));
    float fit =
        t * (0.254829592F +
             t * (-0.284496736F + t * (1.421413741F + t * (-1.453152027F + t * 1.061405429F))));
    float closed = copysignf(1 - fit * tg_exp_f32(-z), x);
    return z < 0.5F ? series : closed;
}

#endif

#define TG_BY_REAL(for_f32, for_f64, x)                                                            \
    (sizeof(real) == sizeof(float) ? (real)for_f32((float)(x)) : (real)for_f64((double)(x)))

#define real_exp(x) TG_BY_REAL(tg_exp_f32, exp, x)
#define real_log(x) TG_BY_REAL(tg_log_f32, log, x)
#define real_tanh(x) TG_BY_REAL(tg_tanh_f32, tanh, x)
#define real_erf(x) TG_BY_REAL(tg_erf_f32, erf, x)

/* Those that the C library or an instruction does well enough. */
#define real_call(name, x) TG_BY_REAL(name##f, name, x)
#define real_pow(x, y)                                                                             \
    (sizeof(real) == sizeof(float) ? (real)powf((float)(x), (float)(y))                            \
                                   : (real)pow((double)(x), (double)(y)))

/* The larger or smaller of two, or NaN if either is. */
#define tg_larger(a, b) ((a) > (b) || (a) != (a) ? (a) : (b))
#define tg_smaller(a, b) ((a) < (b) || (a) != (a) ? (a) : (b))

#endif
