/* The products of a packed call on the plain path (strips.h). A library would need their shapes on
 * the host, so it could not skip the blocks of scores between examples. Here a block of threads
 * makes a square of the result, with 4 x 4 elements in each thread's registers, and brings the
 * factors through shared memory. It sums in a fixed order, in the wide type. */
#include "ops/attention/strips.h"
#include "ops/cuda/pack.cuh"

namespace {

constexpr int SIDE = TG_STRIP_BLOCK, ACROSS = SIDE / TG_LANES, STEP = 16;
static_assert(ACROSS * ACROSS == TG_THREADS);

struct kernel_params {
    tg_strip strip;
    tg_strip_sum sum;
    tg_matrices a, transposed_b, c; /* both factors have a column for each term */
    int64_t blocks_down, blocks_across, blocks;
};

/* Whether any query sees a key in the block of scores that starts at this row and column. */
TG_DEVICE bool is_needed(const tg_strip &s, int64_t batch, int64_t row, int64_t column) {
    int64_t last_query = s.first_query + min((row + SIDE - 1) / s.p.members, s.queries - 1);
    return column >= tg_skipped_columns(&s, batch, row) &&
           s.first_key + column < tg_end_of_visible_keys(&s.p, last_query);
}

/* STEP terms of SIDE rows of a factor. The spare pack spreads a row's terms over the banks. */
template <typename real> struct panel { tg_pack<real> at[STEP][ACROSS + 1]; };

/* Neighbouring threads read along whichever axis is contiguous. What lies outside is zero. */
template <typename Format>
TG_DEVICE void fetch(panel<typename Format::real> &to, const tg_matrices &from, int64_t head,
                     int64_t first_row, int64_t first_term) {
    const tg_matrix &m = from.shape;
    const auto *data = (const typename Format::stored *)from.data + head * from.batch_stride +
                       first_row * m.row_stride + first_term * m.column_stride;
    TG_FOR_EACH_LANE(turn, SIDE * STEP / TG_THREADS) {
        int i = turn * TG_THREADS + (int)threadIdx.x;
        int row = m.column_stride == 1 ? i / STEP : i % SIDE;
        int term = m.column_stride == 1 ? i % STEP : i / SIDE;
        bool exists = first_row + row < m.rows && first_term + term < m.columns;
        to.at[term][row / TG_LANES].at[row % TG_LANES] =
            exists ? Format::widen(data[row * m.row_stride + term * m.column_stride]) : 0;
    }
}

template <typename Format> struct square {
    using real = typename Format::real;
    const kernel_params &params;
    int64_t head, first_row, first_column;
    tg_pack<real> sums[TG_LANES] = {};

    __device__ void add_step(int64_t first_term) {
        __shared__ panel<real> a, b;
        __syncthreads(); /* the step before has been read */
        fetch<Format>(a, params.a, head, first_row, first_term);
        fetch<Format>(b, params.transposed_b, head, first_column, first_term);
        __syncthreads();
        TG_FOR_EACH_LANE(term, STEP) {
            const tg_pack<real> left = a.at[term][threadIdx.x / ACROSS];
            const tg_pack<real> right = b.at[term][threadIdx.x % ACROSS];
            TG_FOR_EACH_LANE(r, TG_LANES) {
                TG_FOR_EACH_LANE(l, TG_LANES) sums[r].at[l] += left.at[r] * right.at[l];
            }
        }
    }

    /* Returns whether the result has to be written. */
    __device__ bool add_up() {
        const tg_strip &s = params.strip;
        const int64_t batch = (s.first_head + head) / s.p.heads, terms = params.a.shape.columns;
        if (params.sum == TG_OVER_WIDTH && !is_needed(s, batch, first_row, first_column))
            return false;
        bool changes = params.sum != TG_OVER_QUERIES;
        for (int64_t block = 0; block < terms; block += SIDE) {
            if (params.sum == TG_OVER_KEYS && !is_needed(s, batch, first_row, block)) continue;
            if (params.sum == TG_OVER_QUERIES && !is_needed(s, batch, block, first_row)) continue;
            changes = true;
            for (int64_t term = block; term < min(block + SIDE, terms); term += STEP)
                add_step(term);
        }
        return changes;
    }

    __device__ void store() {
        const tg_matrices &c = params.c;
        int64_t column = first_column + threadIdx.x % ACROSS * TG_LANES;
        int count = (int)min(c.shape.columns - column, (int64_t)TG_LANES);
        TG_FOR_EACH_LANE(r, TG_LANES) {
            int64_t row = first_row + threadIdx.x / ACROSS * TG_LANES + r;
            if (row >= c.shape.rows || count <= 0) continue;
            tg_span span = {head * c.batch_stride + row * c.shape.row_stride + column, 1, count};
            if (params.sum == TG_OVER_QUERIES) {
                tg_pack<real> old = tg_load((const real *)c.data, span);
                TG_FOR_EACH_LANE(l, TG_LANES) sums[r].at[l] += old.at[l];
            }
            if (c.dtype == Format::dtype)
                tg_store((typename Format::stored *)c.data, span, Format::narrow(sums[r]));
            else
                tg_store((real *)c.data, span, sums[r]);
        }
    }
};

template <typename Format> __global__ void multiply(TG_PARAMETER kernel_params params) {
    for (int64_t block = blockIdx.x; block < params.blocks; block += gridDim.x) {
        int64_t down = block / params.blocks_across;
        square<Format> own = {params, down / params.blocks_down, down % params.blocks_down * SIDE,
                              block % params.blocks_across * SIDE};
        if (own.add_up()) own.store();
    }
}

} // namespace

bool tg_multiply_packed_strip(tg_launcher *launcher, const tg_strip *strip, tg_strip_sum sum,
                              const tg_gemm *gemm) {
    int64_t down = tg_ceil_div(gemm->c.shape.rows, SIDE);
    int64_t across = tg_ceil_div(gemm->c.shape.columns, SIDE);
    const kernel_params params = {*strip,  sum,  gemm->a, tg_transposed(gemm->b),
                                  gemm->c, down, across,  gemm->batches * down * across};
    auto kernel = gemm->dtype == TG_F64   ? multiply<tg_format<TG_F64>>
                  : gemm->dtype == TG_F32 ? multiply<tg_format<TG_F32>>
                                          : multiply<tg_format<TG_BF16>>;
    return tg_launch(launcher->call, kernel, {tg_blocks_for(params.blocks, 1), TG_THREADS, 0},
                     params);
}
