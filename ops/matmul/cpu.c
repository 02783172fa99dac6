/* Matmul on the CPU: one tg_cpu_gemm for each batch, between the calls of other ops that an addend
 * or an epilogue needs. */
#include "ops/matmul/epilogue.h"
#include "ops/matmul/gemm.h"

static bool run_side_call(const tg_side_call *side) {
    return !side->op || side->op->cpu[side->call.isa](&side->call);
}

static bool multiply(const tg_call *call, const tg_products *products) {
    tg_loop_row row = {{0}, {0}};
    do {
        tg_gemm gemm = tg_gemm_at(call, products, &row);
        if (!tg_cpu_gemm(call, &gemm)) return false;
    } while (tg_loop_next(&products->batches, &row));
    return true;
}

/* Widens a bf16 bias, since the CPU's products take only f32 ones. Only a plan for a GPU rounds the
 * bias, but a policy with free placement may still run its task on the CPU. */
static bool widen_bias(tg_call *call) {
    tg_view *bias = &call->inputs[2];
    if (!((const tg_matmul_attrs *)call->attrs)->has_bias || bias->dtype != TG_BF16) return true;
    float *wide = tg_call_workspace(call, bias->dims[0] * (int64_t)sizeof(float));
    if (!wide) return false;
    for (int64_t j = 0; j < bias->dims[0]; j++)
        wide[j] = tg_bf16_to_float(((const uint16_t *)bias->data)[j]);
    bias->data = wide;
    bias->dtype = TG_F32;
    return true;
}

TG_CPU_KERNEL(matmul) {
    tg_products products;
    tg_plain_steps steps = tg_find_plain_steps(call, false, &products);
    return run_side_call(&steps.before) && widen_bias(&steps.product) &&
           multiply(&steps.product, &products) && run_side_call(&steps.after);
}
