/* The launcher that launches nothing, and adds each launch to an account instead (launcher.h). */
#include "ops/matmul/launcher.h"

static double bytes_of(const tg_matrices *m, int64_t batches) {
    return (double)(m->batch_stride ? batches : 1) * (double)m->shape.rows *
           (double)m->shape.columns * (double)tg_dtype_size(m->dtype);
}

/* Only the alignment of this address is ever looked at. */
static void *workspace(tg_launcher *self, tg_workspace_use use, int64_t bytes) {
    static _Alignas(TG_ALIGNMENT) char nowhere[1];
    int64_t *most = &self->account->workspace_bytes[use];
    *most = tg_max64(*most, bytes);
    return nowhere;
}

static bool repack(tg_launcher *self, const tg_repacking *repacking) {
    tg_matrices read = repacking->from;
    read.shape.rows = tg_min64(read.shape.rows, repacking->to.shape.rows);
    read.shape.columns = tg_min64(read.shape.columns, repacking->to.shape.columns);
    double bytes = bytes_of(&read, repacking->batches) +
                   bytes_of(&repacking->to, repacking->batches) +
                   (repacking->bias.data ? bytes_of(&repacking->bias, 1) : 0);
    tg_account_add(self->account,
                   (tg_launch_account){.name = "repack", .work = TG_VECTOR_WORK, .bytes = bytes});
    return true;
}

static tg_gemm_result multiply(tg_launcher *self, const tg_gemm *gemm) {
    tg_product_shape shape = {gemm->batches, gemm->c.shape.rows, gemm->c.shape.columns,
                              gemm->a.shape.columns};
    double bytes = bytes_of(&gemm->a, gemm->batches) + bytes_of(&gemm->b, gemm->batches) +
                   bytes_of(&gemm->c, gemm->batches) * (gemm->accumulates || gemm->addend ? 2 : 1);
    if (gemm->bias) bytes += (double)shape.columns * (double)tg_dtype_size(gemm->c.dtype);
    if (gemm->epilogue == TG_EPILOGUE_BIAS_GRADIENT)
        bytes += (double)shape.rows * sizeof(float);
    else if (gemm->extra)
        bytes += bytes_of(&gemm->c, 1);
    tg_launch_account launch = {.name = "product",
                                .work = gemm->dtype == TG_BF16  ? TG_BF16_PRODUCT
                                        : gemm->dtype == TG_F64 ? TG_F64_PRODUCT
                                                                : TG_PRODUCT,
                                .flops = 2 * (double)shape.batches * (double)shape.rows *
                                         (double)shape.columns * (double)shape.terms,
                                .bytes = bytes,
                                .product = shape};
    if (gemm->dtype == TG_I64)
        launch = (tg_launch_account){
            .name = "integers", .work = TG_VECTOR_WORK, .flops = launch.flops, .bytes = bytes};
    else
        workspace(self, TG_FOR_LIBRARY, tg_most_gemm_workspace(gemm));
    tg_account_add(self->account, launch);
    return TG_GEMM_LAUNCHED;
}

tg_launcher tg_accounting_launcher(const tg_call *call, tg_account *account) {
    return (tg_launcher){call, workspace, repack, multiply, .account = account};
}
