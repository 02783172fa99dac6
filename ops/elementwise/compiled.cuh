/* The device code from which NVRTC builds a chain (chain.h). chain.c writes one line for each load,
 * instruction and store, and each line works on all of a thread's elements. The kernel is fast
 * because types, rank and kinds of access are template arguments: values stay in registers, and all
 * of a thread's loads are in flight before it computes. */
#ifndef TG_OPS_ELEMENTWISE_COMPILED_CUH
#define TG_OPS_ELEMENTWISE_COMPILED_CUH

#include "ops/elementwise/formulas.h"
#include "ops/elementwise/values.cuh"

template <int Views, int Constants> struct tg_chain_arguments {
    tg_walk<Views> walk;
    void *data[Views];
    double constants[Constants];
};

/* A type's elements as they lie in memory, and as instructions compute with them. */
template <tg_dtype dtype> struct tg_element_types {
    static constexpr bool is_byte = dtype == TG_U8 || dtype == TG_BOOL;
    static constexpr bool is_integer = dtype == TG_U8 || dtype == TG_I32 || dtype == TG_I64;
    using integer =
        std::conditional_t<is_byte, uint8_t, std::conditional_t<dtype == TG_I32, int32_t, int64_t>>;
    using stored =
        std::conditional_t<is_byte || is_integer, integer, typename tg_format<dtype>::stored>;
    using held = std::conditional_t<is_integer, int64_t, typename tg_format<dtype>::real>;
};

template <tg_dtype dtype, int N> struct tg_loaded {
    tg_pack<typename tg_element_types<dtype>::stored, N> pack;
};

/* An instruction's values, before and after they are rounded to its type. A store to that type
 * rounds them itself, two at a time, and the compiler drops whichever is not used. */
template <tg_dtype dtype, int N> struct tg_values {
    using held = typename tg_element_types<dtype>::held;
    tg_pack<held, N> exact;
    tg_pack<held, N> rounded;
};

template <tg_dtype dtype, int N> TG_DEVICE tg_values<dtype, N> tg_unpack(tg_loaded<dtype, N> x) {
    tg_pack<typename tg_values<dtype, N>::held, N> wide;
    if constexpr (tg_format<dtype>::is_half)
        wide = tg_format<dtype>::widen(x.pack);
    else if constexpr (dtype == TG_BOOL)
        wide = tg_map<float>(x.pack, [](uint8_t byte) { return byte ? 1.0F : 0.0F; });
    else
        wide = tg_convert<typename tg_values<dtype, N>::held>(x.pack);
    return {wide, wide};
}

template <tg_dtype to, tg_dtype from, int N>
TG_DEVICE tg_values<to, N> tg_cast_to(const tg_values<from, N> &x) {
    using held = typename tg_values<to, N>::held;
    tg_pack<held, N> exact;
    if constexpr (from == TG_F64)
        exact = tg_from_doubles<held>(x.rounded, to);
    else
        exact = tg_convert<held>(x.rounded);
    bool always_fits = to == from || from == TG_BOOL || (from == TG_U8 && to != TG_BOOL);
    return {exact, always_fits ? exact : tg_rounded(exact, to)};
}

#define TG_DEFINE_FORMULA(formula, for_reals, for_integers)                                        \
    struct formula {                                                                               \
        template <typename real>                                                                   \
        TG_DEVICE real of([[maybe_unused]] real a, [[maybe_unused]] real b,                        \
                          [[maybe_unused]] real c) {                                               \
            if constexpr (std::is_integral_v<real>)                                                \
                return (for_integers);                                                             \
            else                                                                                   \
                return (for_reals);                                                                \
        }                                                                                          \
    };
#define TG_ANY_TYPE_FORMULA(code, name, arity, for_reals, for_integers)                            \
    TG_DEFINE_FORMULA(tg_formula_##name, for_reals, for_integers)
#define TG_REAL_FORMULA(code, name, arity, formula) TG_DEFINE_FORMULA(tg_formula_##name, formula, a)
TG_FORMULAS_FOR_ANY_TYPE(TG_ANY_TYPE_FORMULA)
TG_FORMULAS_FOR_REALS(TG_REAL_FORMULA)

template <typename Formula, tg_dtype dtype, int N>
TG_DEVICE tg_values<dtype, N> tg_compute(const tg_values<dtype, N> &a, const tg_values<dtype, N> &b,
                                         const tg_values<dtype, N> &c) {
    tg_pack<typename tg_values<dtype, N>::held, N> exact;
    TG_FOR_EACH_LANE(l, N) {
        exact.at[l] = Formula::of(a.rounded.at[l], b.rounded.at[l], c.rounded.at[l]);
    }
    return {exact, tg_rounded(exact, dtype)};
}

/* As tg_chain_access. */
enum tg_access { tg_packed, tg_broadcast, tg_any_access };

/* A thread has `Packs` items, a block's width apart. The grid covers the walk, so none loops. */
template <typename Arguments, int Packs, int Lanes, int OuterRank> struct tg_chain_thread {
    static constexpr int N = Packs * Lanes;

    const Arguments &given;
    struct {
        bool exists;
        int64_t index[OuterRank + 1]; /* of its first element, in each dimension of the walk */
    } items[Packs];

    /* An item past the end is loaded as the last one, which spares the loads a branch. */
    __device__ __forceinline__ explicit tg_chain_thread(const Arguments &arguments)
        : given(arguments) {
        TG_FOR_EACH_LANE(p, Packs) {
            int64_t item =
                (int64_t)blockIdx.x * (Packs * blockDim.x) + (p * blockDim.x + threadIdx.x);
            items[p].exists = item < given.walk.items;
            if (!items[p].exists) item = given.walk.items - 1;
            int64_t *index = items[p].index;
            index[OuterRank] =
                (OuterRank > 0 ? tg_divide(item, given.walk.items_in_row) : item) * Lanes;
            if constexpr (OuterRank > 0) {
#pragma unroll
                for (int d = OuterRank - 1; d > 0; d--)
                    index[d] = tg_divide(item, given.walk.outer_dims[d]);
                index[0] = item;
            }
        }
    }

    template <tg_access access> __device__ __forceinline__ tg_span span(int view, int p) const {
        int64_t step = access == tg_packed      ? 1
                       : access == tg_broadcast ? 0
                                                : given.walk.steps[view];
        int64_t column = items[p].index[OuterRank], rest = given.walk.length - column;
        int64_t offset = column * step;
        TG_FOR_EACH_LANE(d, OuterRank) {
            offset += items[p].index[d] * given.walk.outer_strides[view][d];
        }
        return {offset, step, rest < Lanes ? (int)rest : Lanes};
    }

    template <tg_dtype dtype, tg_access access>
    __device__ __forceinline__ tg_loaded<dtype, N> load(int view) const {
        using stored = typename tg_element_types<dtype>::stored;
        const stored *data = (const stored *)given.data[view];
        tg_pack<stored, Lanes> packs[Packs];
        TG_FOR_EACH_LANE(p, Packs) {
            tg_span at = span<access>(view, p);
            if constexpr (access == tg_packed) {
                packs[p] = tg_load_whole<Lanes>(data + at.offset);
            } else if constexpr (access == tg_broadcast) {
                stored element = data[at.offset];
                TG_FOR_EACH_LANE(l, Lanes) packs[p].at[l] = element;
            } else {
                packs[p] = tg_load<Lanes>(data, at);
            }
        }
        tg_loaded<dtype, N> loaded;
        memcpy(&loaded, packs, sizeof loaded);
        return loaded;
    }

    __device__ __forceinline__ tg_values<TG_F64, N> constant(int arg) const {
        tg_pack<double, N> copies;
        TG_FOR_EACH_LANE(l, N) copies.at[l] = given.constants[arg];
        return {copies, copies};
    }

    template <tg_dtype dtype, tg_access access, tg_dtype from>
    __device__ __forceinline__ void store(int view, const tg_values<from, N> &x) const {
        using stored = typename tg_element_types<dtype>::stored;
        stored *data = (stored *)given.data[view];
        TG_FOR_EACH_LANE(p, Packs) {
            tg_pack<typename tg_values<from, N>::held, Lanes> own;
            TG_FOR_EACH_LANE(l, Lanes) {
                own.at[l] = (dtype == from ? x.exact : x.rounded).at[p * Lanes + l];
            }
            tg_pack<stored, Lanes> pack;
            if constexpr (tg_format<dtype>::is_half)
                pack = tg_format<dtype>::narrow(tg_convert<float>(own));
            else if constexpr (dtype == TG_BOOL)
                pack = tg_map<stored>(own, [](auto value) { return value != 0; });
            else
                pack = tg_convert<stored>(own);
            if (!items[p].exists) continue;
            if constexpr (access == tg_packed)
                tg_store_whole(data + span<access>(view, p).offset, pack);
            else
                tg_store(data, span<access>(view, p), pack);
        }
    }
};

#endif
