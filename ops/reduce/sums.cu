/* Sums of whole tensors and of a matrix's columns, in one launch and at the memory's speed. A
 * thread has several 16-byte loads under way at once. It adds those few terms in f32 and only their
 * sum in double, since converting every term would take longer than reading it.
 *
 * Blocks that share a sum leave their totals in memory, and the one that ends last adds them up. It
 * does so in the order of their numbers, so the result does not depend on which one that is. */
#include "ops/cuda/row_group.cuh"
#include "ops/cuda/shared_launch.cuh"
#include "ops/reduce/method.h"
#include "ops/reduce/reduce.h"

namespace {

constexpr int LOADS = 4;

/* The memory through which the blocks that share a sum pass on their totals. */
struct block_scratch {
    unsigned *arrivals; /* a count for each sum, which is 0 between launches */
    double *totals;
};

void free_arrivals(void *arrivals) {
    cudaFree(arrivals);
}

void *make_arrivals(const tg_call *call) {
    constexpr size_t BYTES = TG_MOST_SUM_BLOCKS * sizeof(unsigned);
    void *arrivals = nullptr;
    if (!tg_cuda_succeeded(call, cudaMalloc(&arrivals, BYTES))) return nullptr;
    if (tg_cuda_succeeded(call, cudaMemsetAsync(arrivals, 0, BYTES, tg_stream_of(call))))
        return arrivals;
    free_arrivals(arrivals);
    return nullptr;
}

/* A worker's kernels run one after another, so they can all use the same counts. */
bool prepare_scratch(const tg_call *call, int64_t totals, block_scratch *scratch) {
    static const tg_resource counts = {make_arrivals, free_arrivals};
    *scratch = {};
    if (totals == 0) return true;
    scratch->arrivals = static_cast<unsigned *>(tg_call_resource(call, &counts));
    if (scratch->arrivals)
        scratch->totals = (double *)tg_call_workspace(call, totals * (int64_t)sizeof(double));
    return scratch->totals != nullptr;
}

/* Returns true only in the last block to call it. That block then sees all that the others wrote
 * before their calls. */
TG_DEVICE bool arrives_last(unsigned *arrivals, unsigned blocks) {
    __threadfence();
    __syncthreads();
    bool is_first_thread = threadIdx.x == 0 && threadIdx.y == 0;
    /* The last arrival takes the count back to 0. */
    if (!__syncthreads_or(is_first_thread && atomicInc(arrivals, blocks - 1) == blocks - 1))
        return false;
    __threadfence();
    return true;
}

/* An element is a float, or a uint16_t for bf16. */
template <typename Element> constexpr int LANES = 16 / sizeof(Element);

TG_DEVICE float value_of(float element) {
    return element;
}

TG_DEVICE float value_of(uint16_t element) {
    return tg_bf16_to_float(element);
}

TG_DEVICE void write_sum(float *result, double sum, bool accumulates) {
    *result = (float)(accumulates ? *result + sum : sum);
}

struct whole_sum {
    const void *input;
    float *result;
    int64_t count;
    int first_total;
    bool accumulates;
};

using shared_launch = tg_shared_launch<whole_sum, TG_MOST_SUMS_IN_LAUNCH>;

template <typename Element, bool IsWhole>
TG_DEVICE double sum_in_chunk(const whole_sum &tensor, int64_t start, bool squares) {
    constexpr int N = LANES<Element>;
    tg_pack<Element, N> packs[LOADS];
    TG_FOR_EACH_LANE(p, LOADS)
    packs[p] = tg_load_in_chunk<IsWhole, N>((const Element *)tensor.input,
                                            tg_span_in_chunk<N>(start, p, tensor.count));
    double total = 0;
    TG_FOR_EACH_LANE(p, LOADS) {
        float sum = 0;
        TG_FOR_EACH_LANE(l, N) {
            float term = value_of(packs[p].at[l]);
            sum = fmaf(term, squares ? term : 1.0F, sum);
        }
        total += sum;
    }
    return total;
}

template <typename Element>
__global__ void sum_tensors(TG_PARAMETER shared_launch all, bool squares, block_scratch scratch) {
    constexpr int64_t CHUNK = TG_THREADS * LOADS * LANES<Element>;
    tg_launch_place place = tg_place_in(all);
    const whole_sum &tensor = all.members[place.member];
    double total = 0;
    for (int64_t start = place.block * CHUNK; start < tensor.count; start += place.blocks * CHUNK)
        total += start + CHUNK <= tensor.count && tg_is_aligned(tensor.input)
                     ? sum_in_chunk<Element, true>(tensor, start, squares)
                     : sum_in_chunk<Element, false>(tensor, start, squares);
    total = tg_row_group_sum(total);
    if (place.blocks > 1) {
        double *totals = scratch.totals + tensor.first_total;
        if (threadIdx.x == 0) totals[place.block] = total;
        if (!arrives_last(&scratch.arrivals[place.member], place.blocks)) return;
        total = 0;
        for (unsigned b = threadIdx.x; b < place.blocks; b += TG_THREADS)
            total += __ldcg(&totals[b]);
        total = tg_row_group_sum(total);
    }
    if (threadIdx.x == 0) write_sum(tensor.result, total, tensor.accumulates);
}

/* Adds up the threads' totals down the block, and has one thread take each column's sum. */
template <int N, typename Take>
TG_DEVICE void sum_down_block(const double (&totals)[N], int columns, double *of_threads,
                              Take take) {
    int thread = (int)(threadIdx.y * blockDim.x + threadIdx.x);
    TG_FOR_EACH_LANE(l, N) of_threads[thread * N + l] = totals[l];
    __syncthreads();
    for (int column = thread; column < columns; column += TG_THREADS) {
        double sum = 0;
        for (unsigned y = 0; y < blockDim.y; y++) sum += of_threads[y * blockDim.x * N + column];
        take(column, sum);
    }
}

/* Adds to `totals` one pack from each of the rows `first`, `first + step` and so on. */
template <typename Element, int N>
TG_DEVICE void sum_down_rows(const Element *top, const tg_column_sum &matrix, int64_t first,
                             int64_t step, double (&totals)[N]) {
    const Element *next = top + first * matrix.pitch;
    int64_t stride = step * matrix.pitch;
    int64_t row = first;
    for (; row + (LOADS - 1) * step < matrix.rows; row += LOADS * step) {
        tg_pack<Element, N> packs[LOADS];
        TG_FOR_EACH_LANE(p, LOADS) packs[p] = tg_load_whole<N>(next + p * stride);
        next += LOADS * stride;
        TG_FOR_EACH_LANE(l, N) {
            float sum = value_of(packs[0].at[l]);
            TG_FOR_EACH_LANE(p, LOADS - 1) sum += value_of(packs[p + 1].at[l]);
            totals[l] += sum;
        }
    }
    for (; row < matrix.rows; row += step, next += stride) {
        tg_pack<Element, N> pack = tg_load_whole<N>(next);
        TG_FOR_EACH_LANE(l, N) totals[l] += value_of(pack.at[l]);
    }
}

/* blockIdx.x is the strip, and blockIdx.y the part. */
template <typename Element>
__global__ void sum_columns(const Element *input, float *result, TG_PARAMETER tg_column_sum matrix,
                            bool accumulates, block_scratch scratch) {
    constexpr int N = LANES<Element>;
    __shared__ double of_threads[TG_THREADS * N];
    int width = (int)blockDim.x * N;
    int64_t left = (int64_t)blockIdx.x * width;
    int columns = matrix.columns - left < width ? (int)(matrix.columns - left) : width;
    int own = (int)threadIdx.x * N;
    double totals[N] = {};
    if (own < columns)
        sum_down_rows(input + left + own, matrix, blockIdx.y * blockDim.y + threadIdx.y,
                      gridDim.y * blockDim.y, totals);
    if (gridDim.y > 1) {
        double *of_parts = scratch.totals + left * gridDim.y;
        sum_down_block(totals, columns, of_threads, [&](int column, double sum) {
            of_parts[blockIdx.y * columns + column] = sum;
        });
        if (!arrives_last(&scratch.arrivals[blockIdx.x], gridDim.y)) return;
        TG_FOR_EACH_LANE(l, N) totals[l] = 0;
        for (unsigned part = threadIdx.y; part < gridDim.y && own < columns; part += blockDim.y)
            TG_FOR_EACH_LANE(l, N) totals[l] += __ldcg(&of_parts[part * columns + own + l]);
    }
    sum_down_block(totals, columns, of_threads, [&](int column, double sum) {
        write_sum(&result[left + column], sum, accumulates);
    });
}

template <typename Element> bool launch_columns(const tg_call *call, const tg_column_sum &matrix) {
    block_scratch scratch;
    tg_grid grid = {dim3((unsigned)matrix.strips, (unsigned)matrix.parts),
                    dim3(TG_THREADS / matrix.depth, matrix.depth), 0};
    return prepare_scratch(call, tg_totals_of_parts(matrix.parts, matrix.columns), &scratch) &&
           tg_launch(call, sum_columns<Element>, grid, (const Element *)call->inputs[0].data,
                     (float *)call->outputs[0].data, matrix, call->accumulate[0], scratch);
}

} // namespace

bool tg_sum_cuda_shared_launch(const tg_call *calls, int count) {
    shared_launch all = {};
    int totals = 0;
    for (const tg_call *call = calls; call < calls + count; call++) {
        int64_t terms = tg_view_count(&call->inputs[0]);
        int64_t blocks = tg_blocks_of_whole_sum(terms);
        all.add({call->inputs[0].data, (float *)call->outputs[0].data, terms, totals,
                 call->accumulate[0]},
                blocks);
        totals += (int)tg_totals_of_parts(blocks, 1);
    }
    block_scratch scratch;
    auto kernel = calls->inputs[0].dtype == TG_F32 ? sum_tensors<float> : sum_tensors<uint16_t>;
    bool squares = static_cast<const tg_reduce_attrs *>(calls->attrs)->squares;
    return prepare_scratch(calls, totals, &scratch) &&
           tg_launch(calls, kernel, all.grid(), all, squares, scratch);
}

bool tg_sum_columns_cuda(const tg_call *call, const tg_column_sum *sum) {
    return call->inputs[0].dtype == TG_F32 ? launch_columns<float>(call, *sum)
                                           : launch_columns<uint16_t>(call, *sum);
}
