/* The norms for any rows; aligned.cu has quicker kernels for the usual ones.
 *
 * A row group takes each row, and keeps it in registers between its passes (ops/cuda/row.cuh). In
 * the gradient a thread meets the same columns in every row, so it sums dweight and dbias for them
 * by itself, without atomics. A second launch adds up the groups' sums, in order. */
#include "ops/cuda/row.cuh"
#include "ops/norm/launch.h"
#include "ops/real_math.h"

namespace {

enum { DWEIGHT, DBIAS, SUMS };

/* The columns that a block of the second launch takes. One sector of memory is the fewest that
 * waste no bytes, and so gives that launch the most blocks. */
constexpr int COLUMNS = TG_NORM_SECTOR;

template <typename real> struct settings {
    const real *weight;
    const real *bias;
    real eps;
    bool centres;
    bool adds;
};

template <typename real>
TG_DEVICE tg_pack<real> load_or(const real *row, tg_span span, real filler) {
    return row ? tg_load(row, span) : tg_pack<real>{{filler, filler, filler, filler}};
}

template <typename real> struct statistics {
    real mean;
    real scale;

    __device__ real normed(real x) const {
        return (x - mean) * scale;
    }
};

template <typename Format, typename real>
TG_DEVICE statistics<real> measure(const tg_held_row<Format> &x, int64_t length,
                                   const settings<real> &use) {
    real mean = 0;
    if (use.centres) {
        tg_for_each_share(length, [&](tg_share s) {
            tg_pack<real> values = x[s];
            TG_FOR_EACH_LANE(l, TG_LANES) mean += values.at[l];
        });
        mean = tg_row_group_sum(mean) / (real)length;
    }
    real squares = 0;
    tg_for_each_share(length, [&](tg_share s) {
        tg_pack<real> values = x[s];
        TG_FOR_EACH_LANE(l, TG_LANES) {
            if (l < s.span.count) squares += (values.at[l] - mean) * (values.at[l] - mean);
        }
    });
    squares = tg_row_group_sum(squares);
    return {mean, 1 / real_call(sqrt, squares / (real)length + use.eps)};
}

using norm_rows = tg_rows<TG_NORM_VIEWS>;

template <typename Format, typename real>
TG_DEVICE tg_pack<real> plus_addend(tg_pack<real> terms, const norm_rows &rows, int64_t row,
                                    tg_span span) {
    const auto *addend = rows.start<typename Format::stored>(TG_NORM_ADDEND, row);
    tg_pack<real> more = Format::widen(tg_load(addend, span));
    TG_FOR_EACH_LANE(l, TG_LANES) terms.at[l] += more.at[l];
    return terms;
}

/* A thread later reads only the part of the sum that it has written itself. */
template <typename Format> TG_DEVICE void write_sum(const norm_rows &rows, int64_t row) {
    tg_held_row<Format> x(rows, TG_NORM_X, row);
    tg_elements sum = tg_result_row(Format(), rows, TG_NORM_SUM, row);
    tg_for_each_share(rows.length(row), [&](tg_share s) {
        tg_store_as(sum, s.span, plus_addend<Format>(x[s], rows, row, s.span));
    });
}

template <typename Format, typename real>
__global__ void normalize(TG_PARAMETER norm_rows rows, TG_PARAMETER settings<real> use) {
    TG_FOR_EACH_ROW(row, rows.walk.items) {
        if (use.adds) write_sum<Format>(rows, row);
        tg_held_row<Format> x(rows, use.adds ? TG_NORM_SUM : TG_NORM_X, row);
        statistics<real> found = measure(x, rows.length(row), use);
        tg_elements y = tg_result_row(Format(), rows, TG_NORM_RESULT, row);
        tg_for_each_share(rows.length(row), [&](tg_share s) {
            tg_pack<real> pack = x[s];
            tg_pack<real> weight = load_or<real>(use.weight, s.span, 1);
            tg_pack<real> bias = load_or<real>(use.bias, s.span, 0);
            TG_FOR_EACH_LANE(l, TG_LANES) {
                pack.at[l] = found.normed(pack.at[l]) * weight.at[l] + bias.at[l];
            }
            tg_store_as(y, s.span, pack);
        });
    }
}

/* A thread's part of its row group's row of sums. What does not fit in registers is summed in
 * place. */
template <typename real> struct column_sums {
    real *row; /* NULL if they are not wanted */
    tg_pack<real> held[TG_HELD];

    __device__ column_sums(real *own_row, int64_t width) : row(own_row), held() {
        tg_for_each_share(row ? width : 0, [&](tg_share s) {
            if (s.slot == TG_HELD) tg_store(row, s.span, tg_pack<real>{});
        });
    }

    __device__ void add(tg_share s, tg_pack<real> terms) {
        if (s.slot < TG_HELD) {
            TG_FOR_EACH_LANE(l, TG_LANES) held[s.slot].at[l] += terms.at[l];
        } else if (row) {
            tg_pack<real> sums = tg_load(row, s.span);
            TG_FOR_EACH_LANE(l, TG_LANES) sums.at[l] += terms.at[l];
            tg_store(row, s.span, sums);
        }
    }

    __device__ void finish(int64_t width) const {
        tg_for_each_share(row ? width : 0, [&](tg_share s) {
            if (s.slot < TG_HELD) tg_store(row, s.span, held[s.slot]);
        });
    }
};

/* For each result that is wanted, a matrix in the workspace with a row for each row group. */
template <typename real> struct partial_sums {
    real *data;
    int count;
    int64_t groups;
    int64_t pitch;
    real *results[SUMS];
    bool accumulates[SUMS];

    __device__ real *row(int which, int64_t group) const {
        return which < count ? data + (which * groups + group) * pitch : nullptr;
    }
};

/* Left to itself, the compiler takes so many registers that only one block fits a
 * multiprocessor. */
template <typename Format, typename real>
__global__ void __launch_bounds__(TG_THREADS, sizeof(real) == sizeof(float) ? 2 : 1)
    differentiate(TG_PARAMETER norm_rows rows, TG_PARAMETER settings<real> use,
                  TG_PARAMETER partial_sums<real> partial) {
    int64_t group = (int64_t)blockIdx.x * blockDim.y + threadIdx.y;
    column_sums<real> dweight(partial.row(DWEIGHT, group), rows.width);
    column_sums<real> dbias(partial.row(DBIAS, group), rows.width);
    TG_FOR_EACH_ROW(row, rows.walk.items) {
        tg_held_row<Format> x(rows, TG_NORM_X, row), dy(rows, TG_NORM_DY, row);
        statistics<real> found = measure(x, rows.length(row), use);
        real shift = 0, slope = 0;
        tg_for_each_share(rows.length(row), [&](tg_share s) {
            tg_pack<real> terms = x[s], upstream = dy[s];
            tg_pack<real> weight = load_or<real>(use.weight, s.span, 1);
            TG_FOR_EACH_LANE(l, TG_LANES) {
                terms.at[l] = found.normed(terms.at[l]) * upstream.at[l];
                shift += upstream.at[l] * weight.at[l];
                slope += terms.at[l] * weight.at[l];
            }
            dweight.add(s, terms);
            dbias.add(s, upstream);
        });
        shift = use.centres ? tg_row_group_sum(shift) / (real)rows.width : 0;
        slope = tg_row_group_sum(slope) / (real)rows.width;
        tg_elements dx = tg_result_row(Format(), rows, TG_NORM_RESULT, row);
        tg_for_each_share(rows.length(row), [&](tg_share s) {
            tg_pack<real> values = x[s], pack = dy[s];
            tg_pack<real> weight = load_or<real>(use.weight, s.span, 1);
            TG_FOR_EACH_LANE(l, TG_LANES) {
                pack.at[l] = found.scale * (pack.at[l] * weight.at[l] - shift -
                                            found.normed(values.at[l]) * slope);
            }
            if (use.adds)
                pack = plus_addend<Format>(Format::widen(Format::narrow(pack)), rows, row, s.span);
            tg_store_as(dx, s.span, pack);
        });
    }
    dweight.finish(rows.width);
    dbias.finish(rows.width);
}

/* blockIdx.y says which of the results. */
template <typename real>
__global__ void add_up_groups(TG_PARAMETER partial_sums<real> partial, int64_t width) {
    __shared__ real of_threads[TG_THREADS / COLUMNS][COLUMNS];
    for (int64_t column = (int64_t)blockIdx.x * COLUMNS + threadIdx.x; column - threadIdx.x < width;
         column += (int64_t)gridDim.x * COLUMNS) {
        real sum = 0;
        int64_t groups = column < width ? partial.groups : 0;
#pragma unroll 4
        for (int64_t group = threadIdx.y; group < groups; group += blockDim.y)
            sum += partial.row((int)blockIdx.y, group)[column];
        of_threads[threadIdx.y][threadIdx.x] = sum;
        __syncthreads();
        if (threadIdx.y == 0 && column < width) {
            for (unsigned y = 1; y < blockDim.y; y++) sum += of_threads[y][threadIdx.x];
            real *result = partial.results[blockIdx.y] + column;
            *result = partial.accumulates[blockIdx.y] ? *result + sum : sum;
        }
        __syncthreads();
    }
}

template <typename real>
settings<real> settings_of(const tg_call *call, const tg_norm_operands &operands, bool centres) {
    return {(const real *)operands.weight, (const real *)operands.bias, (real)call->args[0].number,
            centres, operands.addend != nullptr};
}

tg_grid grid_of(const tg_norm_launch &launch) {
    return {launch.blocks, dim3(launch.group_size, launch.groups), 0};
}

bool forward(const tg_call *call, bool centres) {
    tg_norm_launch launch = tg_norm_launch_of(call, false);
    if (launch.is_aligned) return tg_normalize_aligned(call, &launch, centres);
    return tg_with_format(call->inputs[0].dtype, [&](auto format) {
        using real = typename decltype(format)::real;
        return tg_launch(call, normalize<decltype(format), real>, grid_of(launch),
                         tg_rows_in(launch.views),
                         settings_of<real>(call, launch.operands, centres));
    });
}

template <typename Format> bool backward_as(const tg_call *call, bool centres) {
    using real = typename Format::real;
    tg_norm_launch launch = tg_norm_launch_of(call, true);
    partial_sums<real> partial = {};
    partial.count = call->output_count - 1;
    partial.groups = launch.partial_rows;
    partial.pitch = launch.partial_pitch;
    for (int which = 0; which < partial.count; which++) {
        partial.results[which] = (real *)call->outputs[1 + which].data;
        partial.accumulates[which] = call->accumulate[1 + which];
    }
    if (partial.count > 0) {
        partial.data = (real *)tg_call_workspace(call, launch.workspace_bytes);
        if (!partial.data) return false;
    }
    bool launched = launch.is_aligned
                        ? tg_differentiate_aligned(call, &launch, centres, (float *)partial.data)
                        : tg_launch(call, differentiate<Format, real>, grid_of(launch),
                                    tg_rows_in(launch.views),
                                    settings_of<real>(call, launch.operands, centres), partial);
    if (!launched || partial.count == 0) return launched;
    tg_grid columns = {dim3(tg_blocks_for(launch.width, COLUMNS), (unsigned)partial.count),
                       dim3(COLUMNS, tg_power_of_two(partial.groups, TG_THREADS / COLUMNS)), 0};
    return tg_launch(call, add_up_groups<real>, columns, partial, launch.width);
}

bool backward(const tg_call *call, bool centres) {
    return tg_with_format(call->inputs[0].dtype, [&](auto format) {
        return backward_as<decltype(format)>(call, centres);
    });
}

} // namespace

bool tg_layer_norm_cuda(const tg_call *call) {
    return forward(call, true);
}

bool tg_layer_norm_gradient_cuda(const tg_call *call) {
    return backward(call, true);
}

bool tg_rms_norm_cuda(const tg_call *call) {
    return forward(call, false);
}

bool tg_rms_norm_gradient_cuda(const tg_call *call) {
    return backward(call, false);
}
