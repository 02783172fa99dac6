/* Listing, gathering and scattering the trained rows (trained_rows.h) on a GPU. */
#include "ops/cross_entropy/linear.h"
#include "ops/cuda/pack.cuh"

namespace {

/* One block, in which each thread counts a stretch of the rows, and then lists them behind those of
 * the threads before it. The list is thus in order, which fixes the order of dweight's sums. */
__global__ void list_trained_rows(TG_PARAMETER tg_row_move move, int64_t first_position,
                                  tg_reporter reporter) {
    __shared__ int64_t counts[TG_THREADS];
    int64_t rows = move.all.x.shape.rows, stretch = (rows + blockDim.x - 1) / blockDim.x;
    int64_t first = threadIdx.x * stretch, end = min(first + stretch, rows), count = 0;
    for (int64_t row = first; row < end; row++)
        count += tg_label_of_row(&move.all, row) != move.ignored_label;
    counts[threadIdx.x] = count;
    __syncthreads();
    int64_t next = 0;
    for (unsigned thread = 0; thread < threadIdx.x; thread++) next += counts[thread];
    for (int64_t row = first; row < end; row++) {
        int64_t label = tg_label_of_row(&move.all, row);
        if (label == move.ignored_label) continue;
        if (label < 0 || label >= move.classes)
            tg_report_fault(reporter, first_position + row, label);
        move.places[next++] = row;
    }
}

constexpr int64_t ZEROS = -1;

/* The block copies one row, 16 bytes to a thread, or writes zeros if `from_row` is ZEROS. */
template <typename T>
TG_DEVICE void copy_row(const tg_matrices &to, int64_t to_row, const tg_matrices &from,
                        int64_t from_row) {
    constexpr int LANES = TG_VECTOR_BYTES / sizeof(T);
    int64_t columns = to.data ? to.shape.columns : 0;
    for (int64_t column = threadIdx.x * LANES; column < columns; column += blockDim.x * LANES) {
        int count = (int)min(columns - column, (int64_t)LANES);
        auto span_in = [&](const tg_matrix &m, int64_t row) {
            return tg_span{row * m.row_stride + column * m.column_stride, m.column_stride, count};
        };
        tg_pack<T, LANES> pack = {};
        if (from_row != ZEROS)
            pack = tg_load<LANES>((const T *)from.data, span_in(from.shape, from_row));
        tg_store((T *)to.data, span_in(to.shape, to_row), pack);
    }
}

enum direction { CLEAR, GATHER, SCATTER };

template <typename T, direction Direction>
__global__ void move_rows(TG_PARAMETER tg_row_move move, int64_t rows) {
    for (int64_t row = blockIdx.x; row < rows; row += gridDim.x) {
        if constexpr (Direction == CLEAR) {
            if (tg_label_of_row(&move.all, row) != move.ignored_label) continue;
            if (threadIdx.x == 0) tg_set_ignored_loss(&move.all, row);
            copy_row<T>(move.all.dx, row, move.all.dx, ZEROS);
        } else if constexpr (Direction == GATHER) {
            if (threadIdx.x == 0) tg_gather_label_and_scale(&move, row);
            copy_row<T>(move.chunk.x, row, move.all.x, row < move.count ? move.places[row] : ZEROS);
        } else {
            if (threadIdx.x == 0) tg_scatter_loss(&move, row);
            copy_row<T>(move.all.dx, move.places[row], move.chunk.dx, row);
        }
    }
}

template <direction Direction>
bool launch(const tg_call *call, const tg_row_move &move, int64_t rows) {
    size_t size = tg_dtype_size(move.all.x.dtype);
    auto kernel = size == 2   ? move_rows<uint16_t, Direction>
                  : size == 4 ? move_rows<uint32_t, Direction>
                              : move_rows<uint64_t, Direction>;
    int64_t packs = tg_ceil_div(move.all.x.shape.columns * (int64_t)size, TG_VECTOR_BYTES);
    return tg_launch(call, kernel, {tg_blocks_for(rows, 1), tg_grid_for(packs).threads, 0}, move,
                     rows);
}

bool list(const tg_call *call, tg_launcher *, const tg_row_move *move) {
    int64_t rows = move->all.x.shape.rows;
    return tg_launch(call, list_trained_rows, {1, tg_grid_for(rows).threads, 0}, *move,
                     call->inputs[TG_LOSS_LABELS].origin[0], tg_reporter_of(call)) &&
           launch<CLEAR>(call, *move, rows);
}

bool gather(const tg_call *call, tg_launcher *, const tg_row_move *move) {
    return launch<GATHER>(call, *move, move->chunk.x.shape.rows);
}

bool scatter(const tg_call *call, tg_launcher *, const tg_row_move *move) {
    return launch<SCATTER>(call, *move, move->count);
}

} // namespace

const tg_row_movers tg_cuda_row_movers = {list, gather, scatter};
