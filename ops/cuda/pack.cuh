/* A thread's few consecutive elements. They move in one wide access wherever their address allows,
 * so a kernel needs no second version for tiles that are ragged, strided or misaligned. */
#ifndef TG_OPS_CUDA_PACK_CUH
#define TG_OPS_CUDA_PACK_CUH

#include "ops/cuda/walk.cuh"
#include "runtime/numeric.h"

#include <type_traits>

constexpr int TG_LANES = 4;

template <typename T, int N = TG_LANES>
struct alignas(sizeof(T) * N < 16 ? sizeof(T) * N : 16) tg_pack {
    T at[N];
};

/* Unrolled, which keeps a pack in registers. */
#define TG_FOR_EACH_LANE(lane, N) _Pragma("unroll") for (int lane = 0; lane < (N); lane++)

template <int N, typename T> TG_DEVICE bool tg_is_one_access(const T *first, tg_span span) {
    return span.step == 1 && span.count == N && (uintptr_t)first % alignof(tg_pack<T, N>) == 0;
}

/* Lanes past the span's count are zero. */
template <int N = TG_LANES, typename T>
TG_DEVICE tg_pack<T, N> tg_load(const T *data, tg_span span) {
    data += span.offset;
    if (tg_is_one_access<N>(data, span)) return *reinterpret_cast<const tg_pack<T, N> *>(data);
    tg_pack<T, N> pack;
    TG_FOR_EACH_LANE(l, N) pack.at[l] = l < span.count ? data[l * span.step] : T();
    return pack;
}

template <typename T, int N> TG_DEVICE void tg_store(T *data, tg_span span, tg_pack<T, N> pack) {
    data += span.offset;
    if (tg_is_one_access<N>(data, span)) {
        *reinterpret_cast<tg_pack<T, N> *>(data) = pack;
        return;
    }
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

/* A plain cast, but for a float that no integer can hold. */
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

/* A tensor's elements, whose type is known only at run time. */
struct tg_elements {
    void *data;
    tg_dtype dtype;
};

static inline tg_elements tg_elements_of(const tg_view &view) {
    return {view.data, view.dtype};
}

template <typename To, int N = TG_LANES>
TG_DEVICE tg_pack<To, N> tg_load_as(tg_elements from, tg_span span) {
    switch (from.dtype) {
    case TG_F32: return tg_convert<To>(tg_load<N>((const float *)from.data, span));
    case TG_F64: return tg_convert<To>(tg_load<N>((const double *)from.data, span));
    case TG_I32: return tg_convert<To>(tg_load<N>((const int32_t *)from.data, span));
    case TG_I64: return tg_convert<To>(tg_load<N>((const int64_t *)from.data, span));
    case TG_BF16:
        return tg_map<To>(tg_load<N>((const uint16_t *)from.data, span),
                          [](uint16_t half) { return tg_convert<To>(tg_bf16_to_float(half)); });
    case TG_F16:
        return tg_map<To>(tg_load<N>((const uint16_t *)from.data, span),
                          [](uint16_t half) { return tg_convert<To>(tg_f16_to_float(half)); });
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
                        tg_map<uint16_t>(pack, [](From x) { return tg_float_to_bf16((float)x); }));
    case TG_F16:
        return tg_store((uint16_t *)to.data, span,
                        tg_map<uint16_t>(pack, [](From x) { return tg_float_to_f16((float)x); }));
    case TG_BOOL:
        return tg_store((uint8_t *)to.data, span,
                        tg_map<uint8_t>(pack, [](From x) { return x != 0; }));
    }
}

#endif
