/* For kernels whose row groups (row_group.cuh) pass over a row several times. Each thread loads its
 * first few packs at once and keeps them in registers, so a row of up to 4096 elements is read from
 * memory just once. */
#ifndef TG_OPS_CUDA_ROW_CUH
#define TG_OPS_CUDA_ROW_CUH

#include "ops/cuda/pack.cuh"
#include "ops/cuda/row_group.cuh"

/* The packs that a thread keeps in registers. */
constexpr int TG_HELD = 4;

/* One of the calling thread's packs of a row. `slot` is its place in the registers, or TG_HELD if
 * it must be loaded again. */
struct tg_share {
    int slot;
    tg_span span;
};

TG_DEVICE tg_span tg_span_of_thread(int64_t turn, int64_t length) {
    int64_t offset = (turn * blockDim.x + threadIdx.x) * TG_LANES;
    return {offset, 1, (int)max(min(length - offset, (int64_t)TG_LANES), (int64_t)0)};
}

template <typename Visit> TG_DEVICE void tg_for_each_share(int64_t length, Visit visit) {
    TG_FOR_EACH_LANE(slot, TG_HELD) {
        tg_span span = tg_span_of_thread(slot, length);
        if (span.count > 0) visit(tg_share{slot, span});
    }
    for (int64_t turn = TG_HELD; tg_span_of_thread(turn, length).count > 0; turn++)
        visit(tg_share{TG_HELD, tg_span_of_thread(turn, length)});
}

/* Where the rows of a kernel's views start. The views have one shape, and stride 1 along a row. */
template <int Views> struct tg_rows {
    tg_walk<Views> walk;
    int64_t width;
    void *data[Views];

    /* 0 for a row past the end. Its group then loads nothing, but still takes part in the block's
     * barriers. */
    __device__ int64_t length(int64_t row) const {
        return row < walk.items ? width : 0;
    }

    template <typename T> __device__ T *start(int view, int64_t row) const {
        if (row >= walk.items) return nullptr;
        return (T *)data[view] + tg_span_in(walk, view, tg_locate(walk, row)).offset;
    }
};

template <int Views> static tg_rows<Views> tg_rows_in(const tg_view (&views)[Views]) {
    tg_rows<Views> rows = {};
    tg_view starts[Views];
    for (int v = 0; v < Views; v++) {
        starts[v] = tg_rows_of(views[v]);
        rows.data[v] = views[v].data;
    }
    tg_loop loop;
    tg_loop_init(&loop, starts, starts + 1, Views - 1);
    rows.walk = tg_walk_of<Views>(loop);
    rows.width = views[0].dims[views[0].rank - 1];
    return rows;
}

template <int Views> static tg_grid tg_row_groups_for(const tg_rows<Views> &rows) {
    return tg_row_groups_for(rows.walk.items, tg_ceil_div(rows.width, TG_LANES));
}

template <typename Format> struct tg_held_row {
    using real = typename Format::real;
    using stored = typename Format::stored;

    const stored *data;
    tg_pack<stored> held[TG_HELD];

    template <int Views>
    __device__ tg_held_row(const tg_rows<Views> &rows, int view, int64_t row)
        : data(rows.template start<stored>(view, row)) {
        TG_FOR_EACH_LANE(slot, TG_HELD) {
            tg_span span = tg_span_of_thread(slot, rows.length(row));
            held[slot] = span.count > 0 ? tg_load(data, span) : tg_pack<stored>{};
        }
    }

    /* Lanes past the end of the row are zero. */
    __device__ tg_pack<real> operator[](tg_share share) const {
        tg_pack<stored> pack = share.slot < TG_HELD ? held[share.slot] : tg_load(data, share.span);
        return Format::widen(pack);
    }
};

/* A row of results. It may be the memory of an input, if it is written in the last pass. */
template <tg_dtype dtype, int Views>
TG_DEVICE tg_elements tg_result_row(tg_format<dtype>, const tg_rows<Views> &rows, int view,
                                    int64_t row) {
    return {rows.template start<typename tg_format<dtype>::stored>(view, row), dtype};
}

#endif
