// The functions of CUDA's math API that the C library lacks. The fast ones are exact here.
#ifndef TILEGRAD_EMULATED_MATH_CUH
#define TILEGRAD_EMULATED_MATH_CUH

#include <math.h>
#include <stdint.h>
#include <stdlib.h>
#include <type_traits>

// Macros, because one version or another of the C library declares each of these names.
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __tanhf tanhf
#define __sincosf sincosf
#define rsqrtf emu_rsqrt<float>
#define rsqrt emu_rsqrt<double>
#define sincospif emu_sincospi<float>
#define sincospi emu_sincospi<double>
#define sinpif emu_sinpi<float>
#define sinpi emu_sinpi<double>
#define cospif emu_cospi<float>
#define cospi emu_cospi<double>

template <typename T> T emu_rsqrt(T x) {
    return static_cast<T>(1 / sqrt(static_cast<double>(x)));
}

// Reduced to the nearest quarter turn first, so that multiples of 1/2 give exact zeros and ones.
template <typename T> void emu_sincospi(T x, T *sine, T *cosine) {
    int quarters = 0;
    double angle = M_PI * remquo(static_cast<double>(x), 0.5, &quarters);
    const double wave[] = {sin(angle), cos(angle), -sin(angle), -cos(angle)};
    *sine = static_cast<T>(wave[quarters & 3]);
    *cosine = static_cast<T>(wave[(quarters + 1) & 3]);
}
template <typename T> T emu_sinpi(T x) {
    T sine, cosine;
    emu_sincospi(x, &sine, &cosine);
    return sine;
}
template <typename T> T emu_cospi(T x) {
    T sine, cosine;
    emu_sincospi(x, &sine, &cosine);
    return cosine;
}
inline double normcdf(double x) {
    return erfc(-x * M_SQRT1_2) / 2;
}
inline float normcdff(float x) {
    return static_cast<float>(normcdf(x));
}

// Hides a value from the optimizer, which then cannot fuse across it.
template <typename T> T emu_rounded(T x) {
    __asm__("" : "+x"(x));
    return x;
}

#define EMU_ROUNDED_ARITHMETIC(T, letter)                                                          \
    inline T __##letter##add_rn(T a, T b) {                                                        \
        return emu_rounded(a) + emu_rounded(b);                                                    \
    }                                                                                              \
    inline T __##letter##sub_rn(T a, T b) {                                                        \
        return emu_rounded(a) - emu_rounded(b);                                                    \
    }                                                                                              \
    inline T __##letter##mul_rn(T a, T b) {                                                        \
        return emu_rounded(a * b);                                                                 \
    }                                                                                              \
    inline T __##letter##div_rn(T a, T b) {                                                        \
        return a / b;                                                                              \
    }                                                                                              \
    inline T __##letter##rcp_rn(T a) {                                                             \
        return 1 / a;                                                                              \
    }                                                                                              \
    inline T __##letter##sqrt_rn(T a) {                                                            \
        return sqrt(a);                                                                            \
    }

EMU_ROUNDED_ARITHMETIC(float, f)
EMU_ROUNDED_ARITHMETIC(double, d)
#define __fmaf_rn fmaf
#define __fma_rn fma
#define __frsqrt_rn rsqrtf

inline float __fdividef(float a, float b) {
    return fabsf(b) > 0x1p126f ? a * copysignf(0, b) : a / b;
}
inline float __saturatef(float x) {
    return fminf(fmaxf(x, 0), 1);
}

#define EMU_REINTERPRET(name, To, From)                                                            \
    inline To name(From x) {                                                                       \
        return __builtin_bit_cast(To, x);                                                          \
    }

EMU_REINTERPRET(__float_as_uint, unsigned, float)
EMU_REINTERPRET(__float_as_int, int, float)
EMU_REINTERPRET(__uint_as_float, float, unsigned)
EMU_REINTERPRET(__int_as_float, float, int)
EMU_REINTERPRET(__double_as_longlong, long long, double)
EMU_REINTERPRET(__longlong_as_double, double, long long)

#define EMU_CONVERT(name, To, From)                                                                \
    inline To name(From x) {                                                                       \
        return static_cast<To>(x);                                                                 \
    }

EMU_CONVERT(__int2float_rn, float, int)
EMU_CONVERT(__uint2float_rn, float, unsigned)
EMU_CONVERT(__ll2float_rn, float, long long)
EMU_CONVERT(__ull2float_rn, float, unsigned long long)
EMU_CONVERT(__double2float_rn, float, double)

inline unsigned __umulhi(unsigned a, unsigned b) {
    return static_cast<unsigned>(static_cast<uint64_t>(a) * b >> 32);
}
inline int __mulhi(int a, int b) {
    return static_cast<int>(static_cast<int64_t>(a) * b >> 32);
}
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
    return static_cast<unsigned long long>(static_cast<unsigned __int128>(a) * b >> 64);
}
inline int __clz(int x) {
    return x ? __builtin_clz(x) : 32;
}
inline int __clzll(long long x) {
    return x ? __builtin_clzll(x) : 64;
}
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
#define __ffs __builtin_ffs
#define __ffsll __builtin_ffsll

#define EMU_EXTREME(name, comparison)                                                              \
    template <typename A, typename B, typename T = std::common_type_t<A, B>>                       \
    std::enable_if_t<std::is_arithmetic_v<T>, T> name(A a, B b) {                                  \
        if constexpr (std::is_floating_point_v<T>)                                                 \
            return f##name(T(a), T(b));                                                            \
        else                                                                                       \
            return T(a) comparison T(b) ? T(a) : T(b);                                             \
    }

EMU_EXTREME(min, <)
EMU_EXTREME(max, >)

#endif
