#include "ops/cuda/gemm.cuh"
#include "ops/cuda/launch.cuh"

namespace {

enum { A, B, C };

/* For what cuBLASLt does not take, and for a sum of no terms. Integers are unsigned, to wrap. */
template <typename T> __global__ void multiply_plainly(TG_PARAMETER tg_gemm g) {
    const tg_matrix &a = g.a.shape, &b = g.b.shape, &c = g.c.shape;
    TG_FOR_EACH_ITEM(item, g.batches * c.rows * c.columns) {
        int64_t j = item % c.columns, i = item / c.columns % c.rows;
        int64_t batch = item / c.columns / c.rows;
        const T *row = (const T *)g.a.data + batch * g.a.batch_stride + i * a.row_stride;
        const T *column = (const T *)g.b.data + batch * g.b.batch_stride + j * b.column_stride;
        T *result = (T *)g.c.data + batch * g.c.batch_stride + i * c.row_stride + j;
        T sum = (g.accumulates ? *result : 0) + (g.bias ? ((const T *)g.bias)[j] : 0);
        for (int64_t k = 0; k < a.columns; k++)
            sum += row[k * a.column_stride] * column[k * b.row_stride];
        *result = g.applies_relu && (double)sum < 0 ? 0 : sum;
    }
}

bool multiply(const tg_call *call, const tg_gemm &g) {
    tg_gemm_result result = g.a.shape.columns > 0 ? tg_cuda_gemm(call, g) : TG_GEMM_UNSUPPORTED;
    if (result != TG_GEMM_UNSUPPORTED) return result == TG_GEMM_LAUNCHED;
    auto kernel = g.result_dtype == TG_I64   ? multiply_plainly<uint64_t>
                  : g.result_dtype == TG_F64 ? multiply_plainly<double>
                                             : multiply_plainly<float>;
    return tg_launch(call, kernel, tg_grid_for(g.batches * g.c.shape.rows * g.c.shape.columns), g);
}

/* Moves into the gemm's own batch those dimensions of the loop that are not summed and that step
 * evenly, starting from the longest. */
void take_batches(tg_loop &loop, tg_gemm &g) {
    int longest = -1;
    for (int d = 0; d < loop.rank; d++)
        if (loop.dims[d] > 1 && loop.strides[C][d] != 0 &&
            (longest < 0 || loop.dims[d] > loop.dims[longest]))
            longest = d;
    if (longest < 0) return;
    auto continues = [&](int d) {
        for (int v = A; v <= C; v++)
            if (loop.strides[v][d] != loop.strides[v][d + 1] * loop.dims[d + 1]) return false;
        return true;
    };
    int outer = longest, inner = longest;
    while (outer > 0 && continues(outer - 1)) outer--;
    while (inner + 1 < loop.rank && continues(inner)) inner++;
    g.a.batch_stride = loop.strides[A][inner];
    g.b.batch_stride = loop.strides[B][inner];
    g.c.batch_stride = loop.strides[C][inner];
    for (int d = outer; d <= inner; d++) {
        g.batches *= loop.dims[d];
        loop.dims[d] = 1;
    }
}

void *element(const tg_view &view, int64_t offset) {
    return view.data ? (char *)view.data + offset * (int64_t)tg_dtype_size(view.dtype) : nullptr;
}

} // namespace

bool tg_matmul_cuda(const tg_call *call) {
    tg_products products;
    tg_plan_products(call, &products);
    tg_gemm g = {};
    g.a.shape = products.a;
    g.b.shape = products.b;
    g.c.shape = products.c;
    g.batches = 1;
    g.factor_dtype = call->inputs[0].dtype;
    g.result_dtype = call->outputs[0].dtype;
    g.bias = products.adds_bias ? call->inputs[2].data : nullptr;
    g.applies_relu = products.applies_relu;
    take_batches(products.batches, g);
    tg_loop_row row = {};
    do {
        g.a.data = element(call->inputs[0], row.offsets[A]);
        g.b.data = element(call->inputs[1], row.offsets[B]);
        g.c.data = element(call->outputs[0], row.offsets[C]);
        g.accumulates = tg_product_accumulates(call, &products.batches, &row);
        if (!multiply(call, g)) return false;
    } while (tg_loop_next(&products.batches, &row));
    return true;
}
