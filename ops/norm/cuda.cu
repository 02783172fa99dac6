/* A team to each row. In the gradient a thread meets the same columns in every row, so it sums
 * dweight and dbias for them by itself; a second launch adds up the teams' sums, in order. */
#include "ops/cuda/row.cuh"
#include "ops/norm/norm.h"
#include "ops/real_math.h"

namespace {

enum { RESULT, X, UPSTREAM };
enum { DWEIGHT, DBIAS, SUMS };

/* More teams would hide more latency, but each has two rows of sums to write and to read back. */
constexpr int64_t MOST_SUMMING_BLOCKS = 512;
constexpr int64_t FEWEST_ROWS_FOR_A_TEAM = 8;

/* Side by side in the second launch: one sector of memory, which leaves it many blocks. */
constexpr int COLUMNS = 8;

template <typename real> struct settings {
    const real *weight;
    const real *bias;
    real eps;
    bool centres;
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
        mean = tg_team_sum(mean) / (real)length;
    }
    real squares = 0;
    tg_for_each_share(length, [&](tg_share s) {
        tg_pack<real> values = x[s];
        TG_FOR_EACH_LANE(l, TG_LANES) {
            if (l < s.span.count) squares += (values.at[l] - mean) * (values.at[l] - mean);
        }
    });
    squares = tg_team_sum(squares);
    return {mean, 1 / real_call(sqrt, squares / (real)length + use.eps)};
}

template <typename Format, typename real>
__global__ void normalize(TG_PARAMETER tg_rows<2> rows, TG_PARAMETER settings<real> use) {
    TG_FOR_EACH_ROW(row, rows.walk.items) {
        tg_held_row<Format> x(rows, X, row);
        statistics<real> found = measure(x, rows.length(row), use);
        tg_elements y = tg_result_row(Format(), rows, RESULT, row);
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

/* A thread's part of its team's row of sums. What does not fit in registers is summed in place. */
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

/* For each result that is wanted, a matrix in the workspace with a row for each team. */
template <typename real> struct partial_sums {
    real *data;
    int count;
    int64_t teams;
    int64_t pitch;
    real *results[SUMS];
    bool accumulates[SUMS];

    __device__ real *row(int which, int64_t team) const {
        return which < count ? data + (which * teams + team) * pitch : nullptr;
    }
};

/* Left to itself, the compiler takes so many registers that only one block fits a multiprocessor.
 */
template <typename Format, typename real>
__global__ void __launch_bounds__(TG_THREADS, sizeof(real) == sizeof(float) ? 2 : 1)
    differentiate(TG_PARAMETER tg_rows<3> rows, TG_PARAMETER settings<real> use,
                  TG_PARAMETER partial_sums<real> partial) {
    int64_t team = (int64_t)blockIdx.x * blockDim.y + threadIdx.y;
    column_sums<real> dweight(partial.row(DWEIGHT, team), rows.width);
    column_sums<real> dbias(partial.row(DBIAS, team), rows.width);
    TG_FOR_EACH_ROW(row, rows.walk.items) {
        tg_held_row<Format> x(rows, X, row), dy(rows, UPSTREAM, row);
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
        shift = use.centres ? tg_team_sum(shift) / (real)rows.width : 0;
        slope = tg_team_sum(slope) / (real)rows.width;
        tg_elements dx = tg_result_row(Format(), rows, RESULT, row);
        tg_for_each_share(rows.length(row), [&](tg_share s) {
            tg_pack<real> values = x[s], pack = dy[s];
            tg_pack<real> weight = load_or<real>(use.weight, s.span, 1);
            TG_FOR_EACH_LANE(l, TG_LANES) {
                pack.at[l] = found.scale * (pack.at[l] * weight.at[l] - shift -
                                            found.normed(values.at[l]) * slope);
            }
            tg_store_as(dx, s.span, pack);
        });
    }
    dweight.finish(rows.width);
    dbias.finish(rows.width);
}

/* blockIdx.y says which of the results. */
template <typename real>
__global__ void add_up_teams(TG_PARAMETER partial_sums<real> partial, int64_t width) {
    __shared__ real of_threads[TG_THREADS / COLUMNS][COLUMNS];
    for (int64_t column = (int64_t)blockIdx.x * COLUMNS + threadIdx.x; column - threadIdx.x < width;
         column += (int64_t)gridDim.x * COLUMNS) {
        real sum = 0;
        for (int64_t team = threadIdx.y; team < partial.teams && column < width; team += blockDim.y)
            sum += partial.row((int)blockIdx.y, team)[column];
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

template <typename real> settings<real> settings_of(const tg_call *call, int weight, bool centres) {
    auto optional = [&](int input) {
        return input < call->input_count ? (const real *)call->inputs[input].data : nullptr;
    };
    return {optional(weight), optional(weight + 1), (real)call->args[0].number, centres};
}

bool forward(const tg_call *call, bool centres) {
    tg_rows<2> rows = tg_rows_in({call->outputs[0], call->inputs[0]});
    return tg_with_format(call->inputs[0].dtype, [&](auto format) {
        using real = typename decltype(format)::real;
        return tg_launch(call, normalize<decltype(format), real>, tg_teams_for(rows), rows,
                         settings_of<real>(call, 1, centres));
    });
}

template <typename Format> bool backward_as(const tg_call *call, bool centres) {
    using real = typename Format::real;
    tg_rows<3> rows = tg_rows_in({call->outputs[0], call->inputs[0], call->inputs[1]});
    settings<real> use = settings_of<real>(call, 2, centres);
    tg_grid grid = tg_teams_for(rows);
    partial_sums<real> partial = {};
    partial.count = call->output_count - 1;
    if (partial.count == 0)
        return tg_launch(call, differentiate<Format, real>, grid, rows, use, partial);

    grid.blocks.x =
        (unsigned)tg_min64(tg_blocks_for(rows.walk.items, grid.threads.y * FEWEST_ROWS_FOR_A_TEAM),
                           MOST_SUMMING_BLOCKS);
    partial.teams = (int64_t)grid.blocks.x * grid.threads.y;
    partial.pitch = tg_round_up(rows.width, COLUMNS);
    partial.data = (real *)tg_call_workspace(call, partial.count * partial.teams * partial.pitch *
                                                       (int64_t)sizeof(real));
    for (int which = 0; which < partial.count; which++) {
        partial.results[which] = (real *)call->outputs[1 + which].data;
        partial.accumulates[which] = call->accumulate[1 + which];
    }
    tg_grid columns = {dim3(tg_blocks_for(rows.width, COLUMNS), (unsigned)partial.count),
                       dim3(COLUMNS, tg_power_of_two(partial.teams, TG_THREADS / COLUMNS)), 0};
    return partial.data && tg_launch(call, differentiate<Format, real>, grid, rows, use, partial) &&
           tg_launch(call, add_up_teams<real>, columns, partial, rows.width);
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
