/* Any reduction of any layout on a GPU; sums.cu has quicker kernels for the commonest. There is one
 * kernel for contiguous terms and one for contiguous results, so that loads coalesce either way.
 * Floats are accumulated in doubles, as on the CPU. Where there are too few results to occupy the
 * card, the terms are first cut into parts, whose totals a second launch combines from the
 * workspace. */
#include "ops/cuda/pack.cuh"
#include "ops/cuda/row_group.cuh"
#include "ops/reduce/formulas.h"
#include "ops/reduce/method.h"
#include "ops/reduce/reduce.h"

namespace {

constexpr int INPUT = TG_FOLDED, RESULT = TG_FOLD_RESULT, VIEWS = TG_FOLD_VIEWS;
static_assert(TG_FOLD_THREADS == TG_THREADS && TG_FOLD_LANES == TG_LANES);

struct kernel_params {
    tg_walk<VIEWS> kept;
    tg_walk<1> terms;
    tg_elements input;
    tg_elements result;
    int64_t part_stride; /* in the result; blockIdx.y is the part */
    bool accumulates;
    bool squares;
};

template <tg_reduction kind, typename Total> struct folder {
    using total = Total;

    TG_DEVICE Total identity() {
        if constexpr (std::is_integral_v<Total>)
            return TG_INTEGER_IDENTITY(kind);
        else
            return TG_REAL_IDENTITY(kind);
    }

    __device__ Total operator()(Total sum, Total x) const {
        if constexpr (std::is_integral_v<Total>)
            return TG_INTEGER_STEP(sum, x);
        else
            return TG_REAL_STEP(sum, x);
    }
};

template <typename Total>
TG_DEVICE tg_pack<Total> load_terms(const kernel_params &params, tg_span span) {
    tg_pack<Total> terms = tg_load_as<Total>(params.input, span);
    if (params.squares) {
        TG_FOR_EACH_LANE(l, TG_LANES)
        terms.at[l] = (Total)((float)terms.at[l] * (float)terms.at[l]);
    }
    return terms;
}

template <typename Fold, int N>
TG_DEVICE void write(const kernel_params &params, tg_item_place place,
                     tg_pack<typename Fold::total, N> totals) {
    tg_span span = tg_span_in(params.kept, RESULT, place);
    span.offset += blockIdx.y * params.part_stride;
    if (params.accumulates) {
        auto earlier = tg_load_as<typename Fold::total, N>(params.result, span);
        TG_FOR_EACH_LANE(l, N) totals.at[l] = Fold()(earlier.at[l], totals.at[l]);
    }
    tg_store_as(params.result, span, totals);
}

/* For terms that lie side by side: a row group reduces each result. */
template <typename Fold> __global__ void fold_rows(TG_PARAMETER kernel_params params) {
    using Total = typename Fold::total;
    TG_FOR_EACH_ROW(row, params.kept.items) {
        tg_item_place place = tg_locate(params.kept, row);
        int64_t start = tg_span_in(params.kept, INPUT, place).offset;
        int64_t items = row < params.kept.items ? params.terms.items : 0;
        Total total = Fold::identity();
        for (int64_t item = blockIdx.y * blockDim.x + threadIdx.x; item < items;
             item += gridDim.y * blockDim.x) {
            tg_span span = tg_span_in(params.terms, INPUT, tg_locate(params.terms, item));
            span.offset += start;
            tg_pack<Total> terms = load_terms<Total>(params, span);
            TG_FOR_EACH_LANE(l, TG_LANES) {
                if (l < span.count) total = Fold()(total, terms.at[l]);
            }
        }
        total = tg_row_group_reduce(total, Fold());
        if (row < params.kept.items && threadIdx.x == 0) write<Fold, 1>(params, place, {total});
    }
}

/* For results that lie side by side: the threads with the same threadIdx.x share the terms of one
 * pack of results. */
template <typename Fold> __global__ void fold_columns(TG_PARAMETER kernel_params params) {
    using Total = typename Fold::total;
    __shared__ tg_pack<Total> of_threads[TG_THREADS];
    tg_pack<Total> *own = &of_threads[threadIdx.y * blockDim.x + threadIdx.x];
    for (int64_t item = (int64_t)blockIdx.x * blockDim.x + threadIdx.x;
         item - threadIdx.x < params.kept.items; item += (int64_t)gridDim.x * blockDim.x) {
        tg_item_place place = tg_locate(params.kept, item);
        tg_span first = tg_span_in(params.kept, INPUT, place);
        int64_t count = item < params.kept.items ? params.terms.items : 0;
        tg_pack<Total> totals;
        auto gather = [&](tg_pack<Total> terms) {
            TG_FOR_EACH_LANE(l, TG_LANES) totals.at[l] = Fold()(totals.at[l], terms.at[l]);
        };
        TG_FOR_EACH_LANE(l, TG_LANES) totals.at[l] = Fold::identity();
        for (int64_t term = blockIdx.y * blockDim.y + threadIdx.y; term < count;
             term += gridDim.y * blockDim.y) {
            tg_span span = first;
            span.offset += tg_span_in(params.terms, INPUT, tg_locate(params.terms, term)).offset;
            gather(load_terms<Total>(params, span));
        }
        for (unsigned half = blockDim.y / 2; half > 0; half /= 2) {
            if (threadIdx.y >= half && threadIdx.y < 2 * half) *own = totals;
            __syncthreads();
            if (threadIdx.y < half) gather(own[half * blockDim.x]);
        }
        if (item < params.kept.items && threadIdx.y == 0) write<Fold>(params, place, totals);
        __syncthreads();
    }
}

/* Sets the walks in `params`, and returns the grid for one part. */
tg_grid arrange(const tg_nest &n, kernel_params &params) {
    params.kept = tg_walk_of<VIEWS>(n.kept, n.has_terms_innermost ? 1 : TG_LANES);
    params.terms = tg_walk_of<1>(n.terms, n.has_terms_innermost ? TG_LANES : 1);
    if (n.has_terms_innermost) return tg_row_groups_for(params.kept.items, params.terms.items);
    unsigned depth =
        tg_power_of_two(params.terms.items / 4, TG_THREADS / tg_power_of_two(params.kept.items, 8));
    unsigned width = tg_power_of_two(params.kept.items, TG_THREADS / depth);
    return {tg_blocks_for(params.kept.items, width), dim3(width, depth), 0};
}

template <typename Fold> bool fold(const tg_call *call, bool squares) {
    tg_nest n = tg_nest_of(call);
    kernel_params params = {{},
                            {},
                            tg_elements_of(call->inputs[0]),
                            tg_elements_of(call->outputs[0]),
                            0,
                            call->accumulate[0],
                            squares};
    tg_grid grid = arrange(n, params);
    auto kernel = n.has_terms_innermost ? fold_rows<Fold> : fold_columns<Fold>;
    int64_t parts = tg_parts_of_fold(&n);
    if (parts == 1) return tg_launch(call, kernel, grid, params);

    kernel_params first = params;
    first.accumulates = false;
    first.part_stride = tg_product(n.kept.dims, n.kept.rank);
    first.result = {tg_call_workspace(call, parts * first.part_stride * (int64_t)sizeof(double)),
                    std::is_integral_v<typename Fold::total> ? TG_I64 : TG_F64};
    tg_nest of_parts = {n.kept, {}, false};
    tg_nest_append(&of_parts.terms, parts, first.part_stride, 0);
    for (int d = 0; d < n.kept.rank; d++)
        n.kept.strides[RESULT][d] = of_parts.kept.strides[INPUT][d] =
            tg_product(n.kept.dims + d + 1, n.kept.rank - d - 1);
    arrange(n, first);
    grid.blocks.y = (unsigned)parts;
    params.input = first.result;
    params.squares = false;
    tg_grid last = arrange(of_parts, params);
    return first.result.data && tg_launch(call, kernel, grid, first) &&
           tg_launch(call, fold_columns<Fold>, last, params);
}

template <tg_reduction kind> bool reduce(const tg_call *call) {
    bool squares = kind == TG_SUM && static_cast<const tg_reduce_attrs *>(call->attrs)->squares;
    return call->outputs[0].dtype == TG_I64 ? fold<folder<kind, int64_t>>(call, false)
                                            : fold<folder<kind, double>>(call, squares);
}

} // namespace

bool tg_sum_cuda(const tg_call *call) {
    if (tg_sum_sharing_limit(call) > 0) return tg_sum_cuda_shared_launch(call, 1);
    tg_column_sum columns;
    if (tg_is_column_sum(call, &columns)) return tg_sum_columns_cuda(call, &columns);
    return reduce<TG_SUM>(call);
}

bool tg_max_cuda(const tg_call *call) {
    return reduce<TG_MAX>(call);
}

bool tg_min_cuda(const tg_call *call) {
    return reduce<TG_MIN>(call);
}
