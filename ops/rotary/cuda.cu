#include "ops/cuda/pack.cuh"
#include "ops/rotary/rotary.h"

namespace {

struct job {
    tg_walk<TG_ROTARY_VIEWS> rows;
    tg_divisor items_in_row;
    int64_t half;
    int sign;
    tg_elements result, x;
    const void *cosines, *sines;
};

/* The result may be x's own memory: a thread reads both ends of its pairs before it writes. */
template <typename real> __global__ void turn(TG_PARAMETER job j) {
    TG_FOR_EACH_ITEM(item, j.rows.items * j.items_in_row.value) {
        int64_t row = item;
        int64_t column = tg_divide(row, j.items_in_row) * TG_LANES;
        tg_item_place place = tg_locate(j.rows, row);
        auto span = [&](int view, int64_t skipped) {
            return tg_span{tg_span_in(j.rows, view, place).offset + skipped + column, 1,
                           (int)min(j.half - column, (int64_t)TG_LANES)};
        };
        tg_pack<real> a = tg_load_as<real>(j.x, span(TG_ROTARY_X, 0));
        tg_pack<real> b = tg_load_as<real>(j.x, span(TG_ROTARY_X, j.half));
        tg_pack<real> cosines = tg_load((const real *)j.cosines, span(TG_ROTARY_COSINES, 0));
        tg_pack<real> sines = tg_load((const real *)j.sines, span(TG_ROTARY_SINES, 0));
        TG_FOR_EACH_LANE(l, TG_LANES) {
            real first = a.at[l], sine = (real)j.sign * sines.at[l];
            a.at[l] = first * cosines.at[l] - b.at[l] * sine;
            b.at[l] = b.at[l] * cosines.at[l] + first * sine;
        }
        tg_store_as(j.result, span(TG_ROTARY_RESULT, 0), a);
        tg_store_as(j.result, span(TG_ROTARY_RESULT, j.half), b);
    }
}

} // namespace

bool tg_rotary_cuda(const tg_call *call) {
    tg_loop rows;
    tg_rotary_rows(call, &rows);
    int64_t half = call->inputs[1].dims[1];
    job j = {tg_walk_of<TG_ROTARY_VIEWS>(rows),
             tg_divisor_of(tg_ceil_div(half, TG_LANES)),
             half,
             ((const tg_rotary_attrs *)call->attrs)->turns_back ? -1 : 1,
             tg_elements_of(call->outputs[0]),
             tg_elements_of(call->inputs[0]),
             call->inputs[1].data,
             call->inputs[2].data};
    return tg_launch(call, j.x.dtype == TG_F64 ? turn<double> : turn<float>,
                     tg_grid_for(j.rows.items * j.items_in_row.value), j);
}
