/* The accounts of cross-entropy, with and without a projection. */
#include "ops/cross_entropy/linear.h"
#include "ops/cross_entropy/op.h"

/* Warp instructions for each logit, from the sm_90 machine code of the two row kernels: to find the
 * loss, and then its gradient. The second pair of each is under a soft cap. */
static const double BF16_INSTRUCTIONS[2][2] = {{12.5 / 32, 7.5 / 32}, {17.5 / 32, 13.5 / 32}};
static const double WIDE_INSTRUCTIONS[2][2] = {{23.0 / 32, 28.0 / 32}, {41.0 / 32, 48.0 / 32}};

static tg_launch_account account_of_rows(tg_dtype dtype, int64_t rows, int64_t classes,
                                         bool has_gradient, bool has_cap) {
    int64_t row_bytes = classes * (int64_t)tg_dtype_size(dtype);
    const double *instructions =
        (dtype == TG_BF16 ? BF16_INSTRUCTIONS : WIDE_INSTRUCTIONS)[has_cap];
    return (tg_launch_account){.name = "rows",
                               .work = TG_VECTOR_WORK,
                               .bytes = (double)rows * (double)row_bytes * (1 + has_gradient),
                               .instructions = (double)rows * (double)classes *
                                               (instructions[0] + has_gradient * instructions[1])};
}

void tg_account_loss(const tg_call *call, tg_device_kind kind, tg_account *account) {
    if (kind == TG_DEVICE_CPU) return;
    const tg_view *logits = &call->inputs[0];
    tg_launch_account launch = account_of_rows(
        logits->dtype, tg_view_count(&call->inputs[1]), logits->dims[logits->rank - 1],
        call->outputs[0].rank == logits->rank, ((const tg_loss_attrs *)call->attrs)->has_cap);
    launch.bytes = tg_call_bytes(call);
    tg_account_add(account, launch);
}

static bool account_chunk(const tg_chunk_loop *loop, const tg_chunk *chunk) {
    const tg_view *in = loop->call->inputs;
    tg_dtype dtype = chunk->logits.dtype;
    int64_t rows = chunk->logits.shape.rows;
    tg_launch_account launch =
        account_of_rows(dtype, rows, in[TG_LOSS_WEIGHT].dims[0], chunk->dlogits.data != NULL,
                        ((const tg_linear_loss_attrs *)loop->call->attrs)->has_cap);
    size_t per_row =
        tg_dtype_size(in[TG_LOSS_LABELS].dtype) +
        tg_dtype_size(in[TG_LOSS_SCALES].dtype) * (in[TG_LOSS_SCALES].strides[0] ? 2 : 1);
    launch.bytes += (double)rows * (double)per_row;
    /* The label's logit is worked out again, from rows of x and of the weight. */
    if (dtype == TG_BF16)
        launch.bytes += (double)(rows + tg_min64(rows, in[TG_LOSS_WEIGHT].dims[0])) *
                        (double)chunk->x.shape.columns * (double)tg_dtype_size(dtype);
    tg_account_add(loop->launcher->account, launch);
    return true;
}

/* The distinct bytes of so many rows. */
static double bytes_of(const tg_matrices *m, int64_t rows) {
    if (!m->data) return 0;
    return (double)(m->shape.row_stride ? rows : 1) * (double)m->shape.columns *
           (double)tg_dtype_size(m->dtype);
}

static double bytes_of_inputs(const tg_loss_rows *of, int64_t rows) {
    return bytes_of(&of->x, rows) + bytes_of(&of->labels, rows) + bytes_of(&of->scales, rows);
}

static double bytes_of_results(const tg_loss_rows *of, int64_t rows) {
    return bytes_of(&of->losses, rows) + bytes_of(&of->dx, rows);
}

static double bytes_of_places(const tg_row_move *move) {
    return (double)move->count * sizeof *move->places;
}

static bool add_move(tg_launcher *launcher, const char *name, double bytes) {
    tg_account_add(launcher->account,
                   (tg_launch_account){.name = name, .work = TG_VECTOR_WORK, .bytes = bytes});
    return true;
}

static bool account_list(const tg_call *call, tg_launcher *launcher, const tg_row_move *move) {
    const tg_loss_rows *all = &move->all;
    double labels = bytes_of(&all->labels, all->x.shape.rows);
    return add_move(launcher, "list", labels + bytes_of_places(move)) &&
           add_move(launcher, "clear",
                    labels + bytes_of(&all->scales, call->skipped_rows) +
                        bytes_of_results(all, call->skipped_rows));
}

static bool account_gather(const tg_call *call, tg_launcher *launcher, const tg_row_move *move) {
    (void)call;
    return add_move(launcher, "gather",
                    bytes_of_places(move) + bytes_of_inputs(&move->all, move->count) +
                        bytes_of_inputs(&move->chunk, move->chunk.x.shape.rows));
}

static bool account_scatter(const tg_call *call, tg_launcher *launcher, const tg_row_move *move) {
    (void)call;
    return add_move(launcher, "scatter",
                    bytes_of_places(move) + 2 * bytes_of_results(&move->all, move->count));
}

static const tg_row_movers accounting_movers = {account_list, account_gather, account_scatter};

void tg_account_linear_loss(const tg_call *call, tg_device_kind kind, tg_account *account) {
    if (kind == TG_DEVICE_CPU) {
        account->workspace_bytes[TG_FOR_KERNEL] =
            tg_cpu_chunk_bytes(call, call->inputs[TG_LOSS_X].dtype);
        /* A core makes one pass, whose products are as wide as the vocabulary. */
        tg_account_add(
            account, (tg_launch_account){.name = "chunks",
                                         .bytes = tg_call_bytes(call),
                                         .product.columns = call->inputs[TG_LOSS_WEIGHT].dims[0]});
        return;
    }
    tg_launcher launcher = tg_accounting_launcher(call, account);
    tg_run_gpu_chunks(&launcher, account_chunk, &accounting_movers);
}
