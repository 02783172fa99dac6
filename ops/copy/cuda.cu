/* Strided copies on a GPU. Rows move 16 bytes for each thread. A transposition passes through
 * squares in shared memory, so that both its loads and its stores coalesce. */
#include "ops/copy/copy.h"
#include "ops/cuda/pack.cuh"

namespace {

enum { TO, FROM, VIEWS };

/* A block transposes squares of this side. With a thinner matrix, most of its threads would
 * idle. */
constexpr int SIDE = TG_WARP;
constexpr int THINNEST = 8;

template <typename T> constexpr int LANES = sizeof(uint4) / sizeof(T);

template <typename T>
__global__ void copy_rows(T *to, const T *from, TG_PARAMETER tg_walk<VIEWS> walk) {
    TG_FOR_EACH_ITEM(item, walk.items) {
        tg_item_place place = tg_locate(walk, item);
        tg_store(to, tg_span_in(walk, TO, place),
                 tg_load<LANES<T>>(from, tg_span_in(walk, FROM, place)));
    }
}

/* The source is contiguous down the rows, and the result along them. */
struct transposition {
    tg_walk<VIEWS> strips; /* SIDE columns each, over all the rows */
    tg_divisor squares_in_strip;
    int64_t rows;
    int64_t to_row_stride;
};

template <typename T>
__global__ void transpose(T *to, const T *from, TG_PARAMETER transposition t) {
    __shared__ T square[SIDE][SIDE + 1]; /* the padding spreads a column over all the banks */
    for (int64_t s = blockIdx.x; s < t.strips.items * t.squares_in_strip.value; s += gridDim.x) {
        int64_t strip = s;
        int64_t top = tg_divide(strip, t.squares_in_strip) * SIDE;
        tg_item_place place = tg_locate(t.strips, strip);
        tg_span source = tg_span_in(t.strips, FROM, place);
        tg_span target = tg_span_in(t.strips, TO, place);
        int x = (int)threadIdx.x;
        for (int column = (int)threadIdx.y; column < place.count && top + x < t.rows;
             column += (int)blockDim.y)
            square[column][x] = from[source.offset + column * source.step + top + x];
        __syncthreads();
        for (int row = (int)threadIdx.y; row < SIDE && top + row < t.rows && x < place.count;
             row += (int)blockDim.y)
            to[target.offset + (top + row) * t.to_row_stride + x * target.step] = square[x][row];
        __syncthreads();
    }
}

template <typename T> bool copy(const tg_call *call) {
    T *to = (T *)call->outputs[0].data;
    const T *from = (const T *)call->inputs[0].data;
    tg_loop loop;
    tg_loop_init(&loop, &call->outputs[0], call->inputs, 1);
    int down = tg_transposed_dimension(&loop);
    if (down < 0 || tg_min64(loop.dims[down], tg_loop_length(&loop)) < THINNEST) {
        tg_walk<VIEWS> walk = tg_walk_of<VIEWS>(loop, LANES<T>);
        return tg_launch(call, copy_rows<T>, tg_grid_for(walk.items), to, from, walk);
    }
    int64_t rows = loop.dims[down];
    loop.dims[down] = 1;
    transposition t = {tg_walk_of<VIEWS>(loop, SIDE), tg_divisor_of(tg_ceil_div(rows, SIDE)), rows,
                       loop.strides[TO][down]};
    tg_grid grid = {tg_blocks_for(t.strips.items * t.squares_in_strip.value, 1),
                    dim3(SIDE, TG_THREADS / SIDE), 0};
    return tg_launch(call, transpose<T>, grid, to, from, t);
}

} // namespace

bool tg_copy_cuda(const tg_call *call) {
    switch (tg_dtype_size(call->outputs[0].dtype)) {
    case 1: return copy<uint8_t>(call);
    case 2: return copy<uint16_t>(call);
    case 4: return copy<uint32_t>(call);
    default: return copy<uint64_t>(call);
    }
}
