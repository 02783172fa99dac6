/* The launcher that really launches (launcher.h): float products through cuBLASLt, and our own
 * kernels for integer products and for repacking. */
#include "ops/cuda/gemm.cuh"
#include "ops/cuda/pack.cuh"

namespace {

/* cuBLASLt takes no i64, so this plain kernel, with a thread for each result, does. It is not meant
 * to be fast. The integers are unsigned here, so that they wrap. */
__global__ void multiply_integers(TG_PARAMETER tg_gemm g) {
    const tg_matrix &a = g.a.shape, &b = g.b.shape, &c = g.c.shape;
    auto left = (const uint64_t *)g.a.data, right = (const uint64_t *)g.b.data;
    auto result = (uint64_t *)g.c.data;
    TG_FOR_EACH_ITEM(item, g.batches * c.rows * c.columns) {
        int64_t j = item % c.columns, i = item / c.columns % c.rows;
        int64_t batch = item / c.columns / c.rows;
        int64_t row = batch * g.a.batch_stride + i * a.row_stride;
        int64_t column = batch * g.b.batch_stride + j * b.column_stride;
        int64_t at = batch * g.c.batch_stride + i * c.row_stride + j;
        uint64_t sum =
            (g.accumulates ? result[at] : 0) + (g.bias ? ((const uint64_t *)g.bias)[j] : 0);
        for (int64_t k = 0; k < a.columns; k++)
            sum += left[row + k * a.column_stride] * right[column + k * b.row_stride];
        result[at] = sum;
    }
}

constexpr int LANES = TG_VECTOR_BYTES / sizeof(uint16_t);

/* The part of a line that a pack covers, which is empty past the matrix's edges. */
TG_DEVICE tg_span span_in(const tg_matrices &m, int64_t batch, int64_t row, int64_t column) {
    int64_t left = row < m.shape.rows ? m.shape.columns - column : 0;
    return {batch * m.batch_stride + row * m.shape.row_stride + column, 1,
            (int)max(min(left, (int64_t)LANES), (int64_t)0)};
}

template <typename real> TG_DEVICE tg_pack<real, LANES> load(const tg_matrices &m, tg_span span) {
    if constexpr (std::is_same_v<real, double>)
        return tg_load<LANES>((const double *)m.data, span);
    else if (m.dtype == TG_BF16)
        return tg_format<TG_BF16>::widen(tg_load<LANES>((const uint16_t *)m.data, span));
    else
        return tg_load<LANES>((const float *)m.data, span);
}

/* Casts, pads, adds the bias and applies the ReLU in a single pass, eight elements to a thread. */
template <typename real>
__global__ void repack_lines(TG_PARAMETER tg_repacking r, tg_divisor packs, tg_divisor rows) {
    TG_FOR_EACH_ITEM(item, r.batches * rows.value * packs.value) {
        int64_t batch = item;
        int64_t column = tg_divide(batch, packs) * LANES;
        int64_t row = tg_divide(batch, rows);
        tg_pack<real, LANES> pack = load<real>(r.from, span_in(r.from, batch, row, column));
        if (r.bias.data) {
            tg_pack<real, LANES> bias = load<real>(r.bias, span_in(r.bias, 0, 0, column));
            TG_FOR_EACH_LANE(l, LANES) pack.at[l] += bias.at[l];
        }
        if (r.applies_relu) pack = tg_map<real>(pack, [](real x) { return x < 0 ? 0 : x; });
        tg_span span = span_in(r.to, batch, row, column);
        if (r.to.dtype == TG_BF16)
            tg_store((uint16_t *)r.to.data, span,
                     tg_format<TG_BF16>::narrow(tg_convert<float>(pack)));
        else
            tg_store((real *)r.to.data, span, pack);
    }
}

void *workspace(tg_launcher *self, tg_workspace_use use, int64_t bytes) {
    return tg_call_workspace_for(self->call, use, bytes);
}

bool repack(tg_launcher *self, const tg_repacking *repacking) {
    tg_repacking r = *repacking;
    const tg_matrix &to = r.to.shape;
    r.from.shape.columns = tg_min64(r.from.shape.columns, to.columns);
    int64_t packs = tg_ceil_div(to.columns, LANES);
    return tg_launch(self->call, r.to.dtype == TG_F64 ? repack_lines<double> : repack_lines<float>,
                     tg_grid_for(r.batches * to.rows * packs), r, tg_divisor_of(packs),
                     tg_divisor_of(to.rows));
}

tg_gemm_result multiply(tg_launcher *self, const tg_gemm *gemm) {
    if (gemm->dtype != TG_I64) return tg_cuda_gemm(self->call, *gemm);
    tg_grid grid = tg_grid_for(gemm->batches * gemm->c.shape.rows * gemm->c.shape.columns);
    return tg_launch(self->call, multiply_integers, grid, *gemm) ? TG_GEMM_LAUNCHED
                                                                 : TG_GEMM_FAILED;
}

} // namespace

tg_launcher tg_cuda_launcher(const tg_call *call) {
    return {call, workspace, repack, multiply, nullptr};
}

bool tg_matmul_cuda(const tg_call *call) {
    tg_launcher launcher = tg_cuda_launcher(call);
    return tg_launch_matmul(&launcher);
}
