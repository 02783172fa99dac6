/* Every element-wise formula, once, for the CPU and the CUDA kernel. The operands are a, b and
 * c. */
#ifndef TG_OPS_ELEMENTWISE_FORMULAS_H
#define TG_OPS_ELEMENTWISE_FORMULAS_H

#include "ops/real_math.h"

/* clang-format off */

/* X(code, name, operands, in the type `real`, in int64_t) */
#define TG_FORMULAS_FOR_ANY_TYPE(X)                                                                \
    X(ADD, add, 2, a + b, TG_WRAP(a, +, b))                                                        \
    X(SUB, sub, 2, a - b, TG_WRAP(a, -, b))                                                        \
    X(MUL, mul, 2, a * b, TG_WRAP(a, *, b))                                                        \
    X(POW, pow, 2, real_pow(a, b), tg_integer_power(a, b))                                         \
    X(MAXIMUM, maximum, 2, tg_larger(a, b), a > b ? a : b)                                         \
    X(MINIMUM, minimum, 2, tg_smaller(a, b), a < b ? a : b)                                        \
    X(CLAMP, clamp, 3, TG_CLAMP(a, b, c), TG_CLAMP(a, b, c))                                       \
    X(WHERE, where, 3, a != 0 ? b : c, a != 0 ? b : c)                                             \
    X(EQUAL, equal, 2, (real)(a == b), a == b)                                                     \
    X(NOT_EQUAL, not_equal, 2, (real)(a != b), a != b)                                             \
    X(LESS, less, 2, (real)(a < b), a < b)                                                         \
    X(LESS_EQUAL, less_equal, 2, (real)(a <= b), a <= b)                                           \
    X(IS_FINITE, is_finite, 1, (real)(real_call(fabs, a) < INFINITY), 1)                           \
    X(IS_ZERO, logical_not, 1, (real)(a == 0), a == 0)                                             \
    X(NEG, neg, 1, -a, TG_WRAP(0, -, a))                                                           \
    X(ABS, abs, 1, real_call(fabs, a), a < 0 ? TG_WRAP(0, -, a) : a)                               \
    X(SIGN, sign, 1, (real)(a > 0) - (real)(a < 0), (a > 0) - (a < 0))                             \
    X(SQUARE, square, 1, a * a, TG_WRAP(a, *, a))                                                  \
    X(FLOOR, floor, 1, real_call(floor, a), a)                                                     \
    X(CEIL, ceil, 1, real_call(ceil, a), a)                                                        \
    X(ROUND, round, 1, real_call(rint, a), a)                                                      \
    X(RELU, relu, 1, a < 0 ? 0 : a, a < 0 ? 0 : a)

/* X(code, name, operands, in the type `real`) */
#define TG_FORMULAS_FOR_REALS(X)                                                                   \
    X(DIV, div, 2, a / b)                                                                          \
    X(RECIPROCAL, reciprocal, 1, 1 / a)                                                            \
    X(SQRT, sqrt, 1, real_call(sqrt, a))                                                           \
    X(RSQRT, rsqrt, 1, 1 / real_call(sqrt, a))                                                     \
    X(EXP, exp, 1, real_exp(a))                                                                    \
    X(LOG, log, 1, real_log(a))                                                                    \
    X(LOG1P, log1p, 1, real_call(log1p, a))                                                        \
    X(SIN, sin, 1, real_call(sin, a))                                                              \
    X(COS, cos, 1, real_call(cos, a))                                                              \
    X(ERF, erf, 1, real_erf(a))                                                                    \
    X(TANH, tanh, 1, real_tanh(a))                                                                 \
    X(SIGMOID, sigmoid, 1, TG_SIGMOID(a))                                                          \
    X(SILU, silu, 1, a * TG_SIGMOID(a))                                                            \
    X(GELU, gelu, 1, a * TG_NORMAL_CDF(a))                                                         \
    X(GELU_TANH, gelu_tanh, 1, a * TG_SIGMOID(TG_GELU_GATE(a)))                                    \
    X(RELU_GRADIENT, relu_gradient, 2, b <= 0 ? 0 : a)                                             \
    X(SILU_SLOPE, silu_slope, 1, TG_GATED_SLOPE(a, a, 1))                                          \
    X(GELU_SLOPE, gelu_slope, 1, TG_NORMAL_CDF(a) + a * TG_NORMAL_PDF(a))                          \
    X(GELU_TANH_SLOPE, gelu_tanh_slope, 1, TG_GATED_SLOPE(a, TG_GELU_GATE(a), TG_GELU_GATE_SLOPE(a)))

/* clang-format on */

#define TG_WRAP(a, operator, b) (int64_t)((uint64_t)(a) operator(uint64_t)(b))
#define TG_CLAMP(x, lower, upper)                                                                  \
    ((x) > (upper) || (lower) > (upper) ? (upper) : (x) < (lower) ? (lower) : (x))

#ifdef __CUDA_ARCH__
/* An exact division takes a GPU ten instructions and a branch, whereas this reciprocal is one
 * instruction, and within one unit in the last place. It flushes subnormal results to zero, so it
 * computes four times the sigmoid, which is then scaled back. */
TG_INLINE float tg_sigmoid_f32(float x) {
    float fourfold;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(fourfold) : "f"(fmaf(expf(-x), 0.25F, 0.25F)));
    return 0.25F * fourfold;
}
#define TG_SIGMOID(x) TG_BY_REAL(tg_sigmoid_f32, tg_sigmoid_f64, x)
#define tg_sigmoid_f64(x) (1 / (1 + exp(-(x))))
#else
#define TG_SIGMOID(x) (1 / (1 + real_exp(-(x))))
#endif

#define TG_INVERSE_SQRT_2PI 0.3989422804014327
#define TG_NORMAL_CDF(x) ((real)0.5 + (real)0.5 * real_erf((x) * (real)0.7071067811865476))
#define TG_NORMAL_PDF(x) ((real)TG_INVERSE_SQRT_2PI * real_exp((real)-0.5 * (x) * (x)))

/* (1 + tanh u) / 2 is the sigmoid of 2u, so GPT-2's GELU is x gated by a cubic, as SiLU is by x. */
#define TG_GELU_LINEAR (4 * TG_INVERSE_SQRT_2PI)
#define TG_GELU_CUBIC (TG_GELU_LINEAR * 0.044715)
#define TG_GELU_GATE(x) ((x) * ((real)TG_GELU_LINEAR + (real)TG_GELU_CUBIC * (x) * (x)))
#define TG_GELU_GATE_SLOPE(x) ((real)TG_GELU_LINEAR + (real)(3 * TG_GELU_CUBIC) * (x) * (x))
#define TG_GATED_SLOPE(x, gate, gate_slope)                                                        \
    (TG_SIGMOID(gate) * (1 + (1 - TG_SIGMOID(gate)) * (x) * (gate_slope)))

/* A negative exponent gives the quotient rounded toward zero. */
TG_INLINE int64_t tg_integer_power(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    int64_t result = 1;
    for (uint64_t rest = (uint64_t)exponent; rest != 0; rest >>= 1) {
        if (rest & 1) result = TG_WRAP(result, *, base);
        base = TG_WRAP(base, *, base);
    }
    return result;
}

#endif
