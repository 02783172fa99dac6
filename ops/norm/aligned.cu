/* The norms for the rows that models have: aligned, and short enough to stay in a row group's
 * registers. These kernels are fast because each operand crosses the memory bus once, every access
 * has 16 bytes, and a thread has several loads in flight. */
#include "ops/cuda/pack.cuh"
#include "ops/norm/launch.h"

namespace {

struct kernel_params {
    void *data[TG_NORM_VIEWS];
    unsigned pitches[TG_NORM_VIEWS];
    unsigned rows, width;
    float per_width, eps;
    bool centres, adds;
    const float *weight, *bias;
};

/* As TG_FOR_EACH_ROW, in 32 bits. */
#define FOR_EACH_ROW(row, count)                                                                   \
    for (unsigned row = blockIdx.x * blockDim.y + threadIdx.y; row - threadIdx.y < (count);        \
         row += gridDim.x * blockDim.y)

template <int N> struct totals { float at[N]; };

/* Sums N values over the row group, and gives each thread the totals. A group of several warps uses
 * only one barrier, so successive calls must alternate `turn` between 0 and 1. Otherwise one call
 * could overwrite shared memory that the one before has yet to read. */
template <int N> TG_DEVICE totals<N> group_sums(totals<N> terms, int turn) {
    __shared__ float of_warps[2][N][TG_NORM_MOST_THREADS / TG_WARP];
    auto exchange = [&](unsigned distance) {
        TG_FOR_EACH_LANE(n, N) terms.at[n] += __shfl_xor_sync(~0U, terms.at[n], distance);
    };
    auto add_across = [&](unsigned width) {
#pragma unroll 1
        for (unsigned distance = width / 2; distance > 0; distance /= 2) exchange(distance);
    };
    if (blockDim.x < TG_WARP) {
        add_across(blockDim.x);
        return terms;
    }
#pragma unroll
    for (unsigned distance = TG_WARP / 2; distance > 0; distance /= 2) exchange(distance);
    if (blockDim.x == TG_WARP) return terms;
    unsigned warps = blockDim.x / TG_WARP, first = threadIdx.y * warps;
    if (threadIdx.x % TG_WARP == 0) {
        TG_FOR_EACH_LANE(n, N) of_warps[turn][n][first + threadIdx.x / TG_WARP] = terms.at[n];
    }
    __syncthreads();
    unsigned width = 1U << (32 - __clz((int)warps - 1)), own = threadIdx.x & (width - 1);
    TG_FOR_EACH_LANE(n, N) terms.at[n] = own < warps ? of_warps[turn][n][first + own] : 0;
    add_across(width);
    return terms;
}

/* A thread's packs of one row. Those past the end of the row, or of the rows, are zero. */
template <typename Format, int Packs> struct share {
    static constexpr int LANES = Format::lanes;
    using stored = typename Format::stored;
    using values = tg_pack<float, LANES>;

    tg_registers<stored, LANES> packs[Packs];

    TG_DEVICE unsigned column(int p) {
        return (p * blockDim.x + threadIdx.x) * LANES;
    }

    TG_DEVICE bool exists(const kernel_params &params, unsigned row, int p) {
        return row < params.rows && column(p) < params.width;
    }

    TG_DEVICE stored *address(const kernel_params &params, int view, unsigned row, int p) {
        return (stored *)params.data[view] + ((uint64_t)row * params.pitches[view] + column(p));
    }

    TG_DEVICE share load(const kernel_params &params, int view, unsigned row) {
        share loaded = {};
        TG_FOR_EACH_LANE(p, Packs) {
            if (exists(params, row, p))
                loaded.set(p, tg_load_whole<LANES>(address(params, view, row, p)));
        }
        return loaded;
    }

    __device__ void set(int p, tg_pack<stored, LANES> pack) {
        packs[p] = tg_same_bits<tg_registers<stored, LANES>>(pack);
    }

    __device__ values operator[](int p) const {
        return Format::widen(tg_same_bits<tg_pack<stored, LANES>>(packs[p]));
    }

    TG_DEVICE values parameter(const float *row, int p, float filler) {
        values pack;
        TG_FOR_EACH_LANE(l, LANES) pack.at[l] = filler;
        if (row) pack = tg_load_whole<LANES>(row + column(p));
        return pack;
    }

    TG_DEVICE tg_pack<stored, LANES> sum(values a, values b) {
        TG_FOR_EACH_LANE(l, LANES) a.at[l] += b.at[l];
        return Format::narrow(a);
    }

    __device__ float mean(const kernel_params &params, int turn) const {
        if (!params.centres) return 0;
        float total = 0;
        TG_FOR_EACH_LANE(p, Packs) {
            values x = (*this)[p];
            TG_FOR_EACH_LANE(l, LANES) total += x.at[l];
        }
        return group_sums<1>({total}, turn).at[0] * params.per_width;
    }
};

TG_DEVICE float scale_for(const kernel_params &params, float squares) {
    return rsqrtf(squares * params.per_width + params.eps);
}

template <typename Format>
__global__ void __launch_bounds__(TG_NORM_MOST_THREADS, 2)
    normalize(TG_PARAMETER kernel_params params) {
    using row_share = share<Format, TG_NORM_PACKS>;
    constexpr int LANES = Format::lanes;
    int turn = 0;
    FOR_EACH_ROW(row, params.rows) {
        row_share x = row_share::load(params, TG_NORM_X, row);
        if (params.adds) {
            row_share addend = row_share::load(params, TG_NORM_ADDEND, row);
            TG_FOR_EACH_LANE(p, TG_NORM_PACKS) {
                auto sum = x.sum(x[p], addend[p]);
                if (x.exists(params, row, p))
                    tg_store_whole(x.address(params, TG_NORM_SUM, row, p), sum);
                x.set(p, sum);
            }
        }
        float mean = x.mean(params, turn), squares = 0;
        turn ^= params.centres;
        TG_FOR_EACH_LANE(p, TG_NORM_PACKS) {
            if (!x.exists(params, row, p)) continue;
            auto values = x[p];
            TG_FOR_EACH_LANE(l, LANES) squares += (values.at[l] - mean) * (values.at[l] - mean);
        }
        float scale = scale_for(params, group_sums<1>({squares}, turn).at[0]);
        turn ^= 1;
        TG_FOR_EACH_LANE(p, TG_NORM_PACKS) {
            if (!x.exists(params, row, p)) continue;
            auto y = x[p], weight = x.parameter(params.weight, p, 1),
                 bias = x.parameter(params.bias, p, 0);
            TG_FOR_EACH_LANE(l, LANES) {
                y.at[l] = (y.at[l] - mean) * scale * weight.at[l] + bias.at[l];
            }
            tg_store_whole(x.address(params, TG_NORM_RESULT, row, p), Format::narrow(y));
        }
    }
}

/* Adds up the sums of a block's row groups, in order, into one row. */
template <typename Share>
TG_DEVICE void write_column_sums(const kernel_params &params, const typename Share::values *sums,
                                 float *row) {
    __shared__ __align__(
        16) float of_groups[TG_NORM_MOST_THREADS * TG_NORM_GRADIENT_PACKS * Share::LANES];
    __syncthreads();
    TG_FOR_EACH_LANE(p, TG_NORM_GRADIENT_PACKS) {
        if (Share::column(p) < params.width)
            tg_store_whole(of_groups + threadIdx.y * params.width + Share::column(p), sums[p]);
    }
    __syncthreads();
    for (unsigned column = threadIdx.y * blockDim.x + threadIdx.x; column < params.width;
         column += blockDim.x * blockDim.y) {
        float total = 0;
        for (unsigned group = 0; group < blockDim.y; group++)
            total += of_groups[group * params.width + column];
        row[column] = total;
    }
}

/* A thread meets the same columns in every row, and sums dweight and dbias for them. Those sums
 * take so many registers that few threads fit, so each loads its next row before it works on this
 * one. */
template <typename Format>
__global__ void __launch_bounds__(TG_NORM_MOST_THREADS)
    differentiate(TG_PARAMETER kernel_params params, float *dweights, float *dbiases,
                  int64_t pitch) {
    constexpr int PACKS = TG_NORM_GRADIENT_PACKS, LANES = Format::lanes;
    using row_share = share<Format, PACKS>;
    enum { SQUARES, SHIFT, SLOPE };
    typename row_share::values dweight[PACKS] = {}, dbias[PACKS] = {};
    unsigned first = blockIdx.x * blockDim.y + threadIdx.y;
    row_share next_x = row_share::load(params, TG_NORM_X, first);
    row_share next_dy = row_share::load(params, TG_NORM_DY, first);
    int turn = 0;
    FOR_EACH_ROW(row, params.rows) {
        row_share x = next_x, dy = next_dy;
        row_share addend = row_share::load(params, TG_NORM_ADDEND, params.adds ? row : params.rows);
        next_x = row_share::load(params, TG_NORM_X, row + gridDim.x * blockDim.y);
        next_dy = row_share::load(params, TG_NORM_DY, row + gridDim.x * blockDim.y);

        float mean = x.mean(params, turn);
        totals<3> sums = {};
        TG_FOR_EACH_LANE(p, PACKS) {
            if (!x.exists(params, row, p)) continue;
            auto values = x[p], upstream = dy[p], weight = x.parameter(params.weight, p, 1);
            TG_FOR_EACH_LANE(l, LANES) {
                float centred = values.at[l] - mean, weighted = upstream.at[l] * weight.at[l];
                sums.at[SQUARES] += centred * centred;
                sums.at[SHIFT] += weighted;
                sums.at[SLOPE] += weighted * centred;
            }
        }
        sums = group_sums(sums, turn);
        turn ^= 1;
        float scale = scale_for(params, sums.at[SQUARES]);
        float shift = params.centres ? sums.at[SHIFT] * params.per_width : 0;
        float slope = sums.at[SLOPE] * scale * params.per_width;
        TG_FOR_EACH_LANE(p, PACKS) {
            if (!x.exists(params, row, p)) continue;
            auto dx = x[p], upstream = dy[p], weight = x.parameter(params.weight, p, 1);
            TG_FOR_EACH_LANE(l, LANES) {
                float normed = (dx.at[l] - mean) * scale;
                dweight[p].at[l] += upstream.at[l] * normed;
                dbias[p].at[l] += upstream.at[l];
                dx.at[l] = scale * (upstream.at[l] * weight.at[l] - shift - normed * slope);
            }
            auto result = Format::narrow(dx);
            if (params.adds) result = x.sum(Format::widen(result), addend[p]);
            tg_store_whole(x.address(params, TG_NORM_RESULT, row, p), result);
        }
    }
    if (dweights) write_column_sums<row_share>(params, dweight, dweights + blockIdx.x * pitch);
    if (dbiases) write_column_sums<row_share>(params, dbias, dbiases + blockIdx.x * pitch);
}

kernel_params params_of(const tg_call *call, const tg_norm_launch &launch, bool centres) {
    kernel_params params = {};
    for (int v = 0; v < TG_NORM_VIEWS; v++) {
        params.data[v] = launch.views[v].data;
        params.pitches[v] = (unsigned)launch.pitches[v];
    }
    params.rows = (unsigned)launch.rows;
    params.width = (unsigned)launch.width;
    params.per_width = 1 / (float)launch.width;
    params.eps = (float)call->args[0].number;
    params.centres = centres;
    params.adds = launch.operands.addend != nullptr;
    params.weight = (const float *)launch.operands.weight;
    params.bias = (const float *)launch.operands.bias;
    return params;
}

tg_grid grid_of(const tg_norm_launch &launch) {
    return {launch.blocks, dim3(launch.group_size, launch.groups), 0};
}

#define FOR_DTYPE(kernel, dtype)                                                                   \
    ((dtype) == TG_BF16  ? kernel<tg_format<TG_BF16>>                                              \
     : (dtype) == TG_F16 ? kernel<tg_format<TG_F16>>                                               \
                         : kernel<tg_format<TG_F32>>)

} // namespace

bool tg_normalize_aligned(const tg_call *call, const tg_norm_launch *launch, bool centres) {
    return tg_launch(call, FOR_DTYPE(normalize, call->inputs[0].dtype), grid_of(*launch),
                     params_of(call, *launch, centres));
}

bool tg_differentiate_aligned(const tg_call *call, const tg_norm_launch *launch, bool centres,
                              float *partial_sums) {
    float *dbiases = call->output_count > 2
                         ? partial_sums + launch->partial_rows * launch->partial_pitch
                         : nullptr;
    return tg_launch(call, FOR_DTYPE(differentiate, call->inputs[0].dtype), grid_of(*launch),
                     params_of(call, *launch, centres), partial_sums, dbiases,
                     launch->partial_pitch);
}
