/* How the interpreter and compiled chains alike hold and convert a program's values. */
#ifndef TG_OPS_ELEMENTWISE_VALUES_CUH
#define TG_OPS_ELEMENTWISE_VALUES_CUH

#include "ops/cuda/pack.cuh"

/* What of each value survives being stored as `dtype`. */
template <typename T, int N> TG_DEVICE tg_pack<T, N> tg_rounded(tg_pack<T, N> x, tg_dtype dtype) {
    if constexpr (std::is_same_v<T, float>) {
        if (dtype != TG_F32) return tg_map<T>(x, [=](T v) { return tg_round_float_to(dtype, v); });
    } else if constexpr (std::is_integral_v<T>) {
        return tg_map<T>(x, [=](T v) { return tg_wrap_integer_to(dtype, v); });
    }
    return x;
}

/* Converts doubles for an instruction of `dtype`. For bool it compares first, since a double too
 * small for a float would otherwise become false. */
template <typename T, int N>
TG_DEVICE tg_pack<T, N> tg_from_doubles(tg_pack<double, N> x, int dtype) {
    return dtype == TG_BOOL ? tg_map<T>(x, [](double v) { return v != 0; }) : tg_convert<T>(x);
}

#endif
