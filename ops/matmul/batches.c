/* Launches a matmul on a GPU, in as few batched products as its strides allow. It first offers an
 * epilogue to cuBLASLt, and falls back on the plain path (epilogue.h). */
#include "ops/matmul/epilogue.h"
#include "ops/matmul/launcher.h"

enum { A, B, C };

static bool steps_evenly_into_next(const tg_loop *loop, int d) {
    for (int v = A; v <= C; v++)
        if (loop->strides[v][d] != loop->strides[v][d + 1] * loop->dims[d + 1]) return false;
    return true;
}

/* Chooses the dimensions that one batched product can cover, and takes them out of the loop: the
 * longest that is not summed, and its neighbours as far as one stride per operand spans them.
 * Returns how many batches they hold, and sets those strides. */
static int64_t take_batches(tg_loop *loop, int64_t *strides) {
    int longest = -1;
    for (int d = 0; d < loop->rank; d++)
        if (loop->dims[d] > 1 && loop->strides[C][d] != 0 &&
            (longest < 0 || loop->dims[d] > loop->dims[longest]))
            longest = d;
    if (longest < 0) return 1;
    int outer = longest;
    int inner = longest;
    while (outer > 0 && steps_evenly_into_next(loop, outer - 1)) outer--;
    while (inner + 1 < loop->rank && steps_evenly_into_next(loop, inner)) inner++;
    for (int v = A; v <= C; v++) strides[v] = loop->strides[v][inner];
    int64_t batches = 1;
    for (int d = outer; d <= inner; d++) {
        batches *= loop->dims[d];
        loop->dims[d] = 1;
    }
    return batches;
}

static bool multiply(tg_launcher *launcher, const tg_call *call, tg_products *products) {
    int64_t strides[3] = {0};
    int64_t batches = take_batches(&products->batches, strides);
    tg_loop_row row = {{0}, {0}};
    do {
        tg_gemm gemm = tg_gemm_at(call, products, &row);
        gemm.batches = batches;
        gemm.a.batch_stride = strides[A];
        gemm.b.batch_stride = strides[B];
        gemm.c.batch_stride = strides[C];
        if (!tg_launch_gemm(launcher, &gemm)) return false;
    } while (tg_loop_next(&products->batches, &row));
    return true;
}

/* A product whose epilogue sums A for a bias's gradient. cuBLASLt can only overwrite those sums, so
 * if they must accumulate they pass through the workspace. */
static tg_gemm_result multiply_with_sums(tg_launcher *launcher, tg_gemm *gemm) {
    const tg_call *call = launcher->call;
    int64_t count = gemm->c.shape.rows;
    tg_matrices sums = tg_row_major(call->outputs[1].data, TG_F32, 1, count, count);
    tg_matrices fresh = sums;
    if (call->accumulate[1])
        fresh.data = launcher->workspace(launcher, TG_FOR_KERNEL, count * (int64_t)sizeof(float));
    gemm->extra = fresh.data;
    tg_gemm_result result = fresh.data ? tg_launch_with_epilogue(launcher, gemm) : TG_GEMM_FAILED;
    if (result != TG_GEMM_LAUNCHED || !call->accumulate[1]) return result;
    return launcher->repack(launcher, &(tg_repacking){sums, sums, .batches = 1, .bias = fresh})
               ? TG_GEMM_LAUNCHED
               : TG_GEMM_FAILED;
}

static tg_gemm_result multiply_with_epilogue(tg_launcher *launcher) {
    const tg_call *call = launcher->call;
    tg_epilogue epilogue = ((const tg_matmul_attrs *)call->attrs)->epilogue;
    if (epilogue == TG_NO_EPILOGUE || !tg_may_take(call, TG_PRODUCT_EPILOGUES))
        return TG_GEMM_REFUSED;
    tg_products products;
    tg_find_products(call, &products);
    if (tg_product(products.batches.dims, products.batches.rank) > 1) return TG_GEMM_REFUSED;
    tg_gemm gemm = tg_gemm_at(call, &products, &(tg_loop_row){{0}, {0}});
    gemm.epilogue = epilogue;
    if (epilogue == TG_EPILOGUE_BIAS_GRADIENT) return multiply_with_sums(launcher, &gemm);
    const tg_view *extra = epilogue == TG_EPILOGUE_GELU ? &call->outputs[call->output_count - 1]
                                                        : &call->inputs[call->input_count - 1];
    if (!tg_lie_alike(extra, &call->outputs[0])) return TG_GEMM_REFUSED;
    if (extra != &call->outputs[0]) gemm.extra = extra->data;
    return tg_launch_with_epilogue(launcher, &gemm);
}

static bool run_side_call(tg_launcher *launcher, const tg_side_call *side) {
    if (!side->op) return true;
    if (!launcher->account) return side->op->cuda(&side->call);
    tg_account_for_part(side->op, &side->call, TG_DEVICE_CUDA, launcher->account);
    return true;
}

bool tg_launch_cast(tg_launcher *launcher, const tg_view *to, const tg_view *from) {
    tg_side_call cast = tg_cast_call(launcher->call, to, from);
    return run_side_call(launcher, &cast);
}

bool tg_launch_matmul(tg_launcher *launcher) {
    tg_gemm_result result = multiply_with_epilogue(launcher);
    if (result != TG_GEMM_REFUSED) return result == TG_GEMM_LAUNCHED;
    tg_products products;
    tg_plain_steps steps = tg_find_plain_steps(launcher->call, true, &products);
    return run_side_call(launcher, &steps.before) &&
           multiply(launcher, &steps.product, &products) && run_side_call(launcher, &steps.after);
}
