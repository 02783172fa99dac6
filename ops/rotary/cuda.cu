/* Rotary position embedding on a GPU, in one pass. A thread loads 16 bytes from each half of a row
 * and rotates those pairs. The sines and cosines come from small tables that all heads share, so
 * the kernel computes none. Further threads copy any part of the row that does not turn. */
#include "ops/cuda/pack.cuh"
#include "ops/rotary/rotary.h"

namespace {

struct kernel_params {
    tg_walk<TG_ROTARY_VIEWS> rows;
    tg_divisor items_in_row;
    int64_t half, rest;
    int64_t padded_half; /* a multiple of the lanes; the items from here on copy the rest */
    int sign;
    void *result;
    const void *x, *cosines, *sines;
};

/* As tg_span_in, but it divides only once for all the views. */
template <int Views>
TG_DEVICE tg_pack<int64_t, Views> offsets_in(const tg_walk<Views> &walk, tg_item_place place) {
    tg_pack<int64_t, Views> offsets;
    TG_FOR_EACH_LANE(v, Views) offsets.at[v] = place.column * walk.steps[v];
#pragma unroll 1
    for (int d = walk.outer_rank - 1; d >= 0; d--) {
        int64_t index = d > 0 ? tg_divide(place.row, walk.outer_dims[d]) : place.row;
        TG_FOR_EACH_LANE(v, Views) offsets.at[v] += index * walk.outer_strides[v][d];
    }
    return offsets;
}

/* The result may be x's own memory: a thread reads both ends of its pairs before it writes. */
template <typename Format> __global__ void turn(TG_PARAMETER kernel_params params) {
    using real = typename Format::real;
    using stored = typename Format::stored;
    constexpr int N = Format::lanes;
    TG_FOR_EACH_ITEM(item, params.rows.items * params.items_in_row.value) {
        int64_t row = item;
        int64_t column = tg_divide(row, params.items_in_row) * N;
        tg_pack<int64_t, TG_ROTARY_VIEWS> starts =
            offsets_in(params.rows, tg_locate(params.rows, row));
        if (column >= params.padded_half) {
            int64_t done = column - params.padded_half, first = 2 * params.half + done;
            int count = (int)min(params.rest - done, (int64_t)N);
            tg_store(
                (stored *)params.result, {starts.at[TG_ROTARY_RESULT] + first, 1, count},
                tg_load<N>((const stored *)params.x, {starts.at[TG_ROTARY_X] + first, 1, count}));
            continue;
        }
        auto span = [&](int view, int64_t skipped) {
            return tg_span{starts.at[view] + skipped + column, 1,
                           (int)min(params.half - column, (int64_t)N)};
        };
        auto firsts = tg_load<N>((const stored *)params.x, span(TG_ROTARY_X, 0));
        auto seconds = tg_load<N>((const stored *)params.x, span(TG_ROTARY_X, params.half));
        auto cosines = tg_load<N>((const real *)params.cosines, span(TG_ROTARY_COSINES, 0));
        auto sines = tg_load<N>((const real *)params.sines, span(TG_ROTARY_SINES, 0));
        tg_pack<real, N> a = Format::widen(firsts), b = Format::widen(seconds);
        TG_FOR_EACH_LANE(l, N) {
            real first = a.at[l], sine = (real)params.sign * sines.at[l];
            a.at[l] = first * cosines.at[l] - b.at[l] * sine;
            b.at[l] = b.at[l] * cosines.at[l] + first * sine;
        }
        tg_store((stored *)params.result, span(TG_ROTARY_RESULT, 0), Format::narrow(a));
        tg_store((stored *)params.result, span(TG_ROTARY_RESULT, params.half), Format::narrow(b));
    }
}

} // namespace

bool tg_rotary_cuda(const tg_call *call) {
    tg_loop rows;
    tg_rotary_rows(call, &rows);
    int64_t half = tg_rotary_pairs(call), rest = tg_rotary_rest(call);
    return tg_with_format(call->inputs[0].dtype, [&](auto format) {
        int64_t padded_half = tg_round_up(half, format.lanes);
        kernel_params params = {tg_walk_of<TG_ROTARY_VIEWS>(rows),
                                tg_divisor_of(tg_ceil_div(padded_half + rest, format.lanes)),
                                half,
                                rest,
                                padded_half,
                                ((const tg_rotary_attrs *)call->attrs)->turns_back ? -1 : 1,
                                call->outputs[0].data,
                                call->inputs[0].data,
                                call->inputs[1].data,
                                call->inputs[2].data};
        return tg_launch(call, turn<decltype(format)>,
                         tg_grid_for(params.rows.items * params.items_in_row.value), params);
    });
}
