/* A *pack* is a few consecutive elements that one thread holds, each in a *lane* of it. A pack
 * moves in one wide access wherever its address allows, which is what brings a kernel near the
 * memory's rate. Elsewhere it moves element by element, so a kernel needs no second version for
 * tiles that are ragged, strided or misaligned. */
#ifndef TG_OPS_CUDA_PACK_CUH
#define TG_OPS_CUDA_PACK_CUH

#include "ops/cuda/walk.cuh"
#include "runtime/base/numeric.h"

#include <type_traits>

/* The usual lanes of a pack. A kernel that is limited by memory takes tg_format's `lanes` instead,
 * which make 16 bytes of any type. */
constexpr int TG_LANES = 4;

template <typename T, int N = TG_LANES>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) tg_pack {
    T at[N];
};

/* An unrolled loop. Every index is then a constant, which lets an array stay in registers. */
#define TG_FOR_EACH_LANE(lane, N) _Pragma("unroll") for (int lane = 0; lane < (N); lane++)

template <int N, typename T> TG_DEVICE bool tg_is_one_access(const T *first, tg_span span) {
    return span.step == 1 && span.count == N && (uintptr_t)first % alignof(tg_pack<T, N>) == 0;
}

template <typename To, typename From> TG_DEVICE To tg_same_bits(From from) {
    static_assert(sizeof(To) == sizeof(From));
    To to;
    memcpy(&to, &from, sizeof to);
    return to;
}

/* A pack as registers hold it. Were narrow elements moved one by one, the compiler would give each
 * a register of its own, and spend instructions on taking words apart and joining them again. */
template <typename T, int N>
using tg_registers = std::conditional_t<(sizeof(T) < 4 && sizeof(T) * N % 4 == 0),
                                        tg_pack<uint32_t, (sizeof(T) * N + 3) / 4>, tg_pack<T, N>>;

/* For a kernel whose launch has made sure that the pack is whole and aligned. */
template <int N, typename T> TG_DEVICE tg_pack<T, N> tg_load_whole(const T *first) {
    return tg_same_bits<tg_pack<T, N>>(*reinterpret_cast<const tg_registers<T, N> *>(first));
}

template <typename T, int N> TG_DEVICE void tg_store_whole(T *first, tg_pack<T, N> pack) {
    *reinterpret_cast<tg_registers<T, N> *>(first) = tg_same_bits<tg_registers<T, N>>(pack);
}

/* Lanes past the span's count are zero. */
template <int N = TG_LANES, typename T>
TG_DEVICE tg_pack<T, N> tg_load(const T *data, tg_span span) {
    data += span.offset;
    tg_registers<T, N> words;
    if (tg_is_one_access<N>(data, span)) {
        words = *reinterpret_cast<const tg_registers<T, N> *>(data);
    } else {
        tg_pack<T, N> pack;
        TG_FOR_EACH_LANE(l, N) pack.at[l] = l < span.count ? data[l * span.step] : T();
        words = tg_same_bits<tg_registers<T, N>>(pack);
    }
    return tg_same_bits<tg_pack<T, N>>(words);
}

template <typename T, int N> TG_DEVICE void tg_store(T *data, tg_span span, tg_pack<T, N> pack) {
    data += span.offset;
    if (tg_is_one_access<N>(data, span)) return tg_store_whole(data, pack);
    TG_FOR_EACH_LANE(l, N) {
        if (l < span.count) data[l * span.step] = pack.at[l];
    }
}

template <typename To, typename From, int N, typename Function>
TG_DEVICE tg_pack<To, N> tg_map(tg_pack<From, N> pack, Function function) {
    tg_pack<To, N> result;
    TG_FOR_EACH_LANE(l, N) result.at[l] = (To)function(pack.at[l]);
    return result;
}

/* A plain cast, except that a float goes to an integer as on the CPU, since C leaves that undefined
 * for values out of range. */
template <typename To, typename From> TG_INLINE To tg_convert(From value) {
    if constexpr (std::is_integral_v<To> && std::is_floating_point_v<From>)
        return (To)tg_double_to_integer(value);
    else
        return (To)value;
}

template <typename To, typename From, int N>
TG_DEVICE tg_pack<To, N> tg_convert(tg_pack<From, N> pack) {
    return tg_map<To>(pack, [](From value) { return tg_convert<To>(value); });
}

/* A float type that is known when compiling, so that no branch on it comes between two loads. */
template <tg_dtype Dtype> struct tg_format {
    static constexpr tg_dtype dtype = Dtype;
    static constexpr bool is_half = dtype == TG_BF16 || dtype == TG_F16;
    using real = std::conditional_t<dtype == TG_F64, double, float>;
    using stored = std::conditional_t<is_half, uint16_t, real>;

    /* The elements in the widest access, which has 16 bytes. */
    static constexpr int lanes = 16 / sizeof(stored);

    TG_DEVICE real widen(stored x) {
        if constexpr (dtype == TG_BF16)
            return tg_bf16_to_float(x);
        else if constexpr (dtype == TG_F16)
            return tg_f16_to_float(x);
        else
            return x;
    }

    TG_DEVICE stored narrow(real x) {
        if constexpr (dtype == TG_BF16)
            return tg_float_to_bf16(x);
        else if constexpr (dtype == TG_F16)
            return tg_float_to_f16(x);
        else
            return x;
    }

    template <int N> TG_DEVICE tg_pack<real, N> widen(tg_pack<stored, N> pack) {
        if constexpr (dtype == TG_BF16 && N % 2 == 0) {
            auto pairs = tg_same_bits<tg_registers<stored, N>>(pack);
            tg_pack<real, N> wide;
            TG_FOR_EACH_LANE(p, N / 2) {
                wide.at[2 * p] = tg_bits_float(pairs.at[p] << 16);
                wide.at[2 * p + 1] = tg_bits_float(pairs.at[p] & 0xFFFF0000U);
            }
            return wide;
        } else {
            return tg_map<real>(pack, [](stored x) { return widen(x); });
        }
    }

    template <int N> TG_DEVICE tg_pack<stored, N> narrow(tg_pack<real, N> pack) {
        if constexpr (is_half && N % 2 == 0) {
            tg_registers<stored, N> pairs;
            TG_FOR_EACH_LANE(p, N / 2) {
                real low = pack.at[2 * p], high = pack.at[2 * p + 1];
                pairs.at[p] =
                    dtype == TG_BF16 ? tg_floats_to_bf16(low, high) : tg_floats_to_f16(low, high);
            }
            return tg_same_bits<tg_pack<stored, N>>(pairs);
        } else {
            return tg_map<stored>(pack, [](real x) { return narrow(x); });
        }
    }
};

/* Calls `function` with the tg_format of a float type. */
template <typename Function> static bool tg_with_format(tg_dtype dtype, Function function) {
    switch (dtype) {
    case TG_F64: return function(tg_format<TG_F64>());
    case TG_BF16: return function(tg_format<TG_BF16>());
    case TG_F16: return function(tg_format<TG_F16>());
    default: return function(tg_format<TG_F32>());
    }
}

/* A tensor's elements, whose type is known only at run time. */
struct tg_elements {
    void *data;
    tg_dtype dtype;
};

#ifndef __CUDACC_RTC__
static inline tg_elements tg_elements_of(const tg_view &view) {
    return {view.data, view.dtype};
}
#endif

template <typename To, int N = TG_LANES>
TG_DEVICE tg_pack<To, N> tg_load_as(tg_elements from, tg_span span) {
    switch (from.dtype) {
    case TG_F32: return tg_convert<To>(tg_load<N>((const float *)from.data, span));
    case TG_F64: return tg_convert<To>(tg_load<N>((const double *)from.data, span));
    case TG_I32: return tg_convert<To>(tg_load<N>((const int32_t *)from.data, span));
    case TG_I64: return tg_convert<To>(tg_load<N>((const int64_t *)from.data, span));
    case TG_BF16:
        return tg_convert<To>(
            tg_format<TG_BF16>::widen(tg_load<N>((const uint16_t *)from.data, span)));
    case TG_F16:
        return tg_convert<To>(
            tg_format<TG_F16>::widen(tg_load<N>((const uint16_t *)from.data, span)));
    default: return tg_convert<To>(tg_load<N>((const uint8_t *)from.data, span));
    }
}

template <typename From, int N>
TG_DEVICE void tg_store_as(tg_elements to, tg_span span, tg_pack<From, N> pack) {
    switch (to.dtype) {
    case TG_F32: return tg_store((float *)to.data, span, tg_convert<float>(pack));
    case TG_F64: return tg_store((double *)to.data, span, tg_convert<double>(pack));
    case TG_I32: return tg_store((int32_t *)to.data, span, tg_convert<int32_t>(pack));
    case TG_I64: return tg_store((int64_t *)to.data, span, tg_convert<int64_t>(pack));
    case TG_U8: return tg_store((uint8_t *)to.data, span, tg_convert<uint8_t>(pack));
    case TG_BF16:
        return tg_store((uint16_t *)to.data, span,
                        tg_format<TG_BF16>::narrow(tg_convert<float>(pack)));
    case TG_F16:
        return tg_store((uint16_t *)to.data, span,
                        tg_format<TG_F16>::narrow(tg_convert<float>(pack)));
    case TG_BOOL:
        return tg_store((uint8_t *)to.data, span,
                        tg_map<uint8_t>(pack, [](From x) { return x != 0; }));
    }
}

#endif
