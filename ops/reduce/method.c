/* Chooses the kernel and the grid for a reduction on a GPU, and gives the reductions' accounts from
 * the same choices. */
#include "ops/reduce/method.h"

#include "ops/contiguous.h"
#include "ops/reduce/reduce.h"

enum {
    BUSY_BLOCKS = 1024,
    ITEMS_WORTH_A_PART = 16, /* for each thread */
    PACK_BYTES = 16,
    /* This many neighbouring threads read 128 consecutive bytes, which is a line of the cache. */
    LEAST_WIDTH = 8,
    ROWS_WORTH_A_THREAD = 8
};

static int power_of_two(int64_t wanted, int most) {
    int power = 1;
    while (power < wanted && power < most) power *= 2;
    return power;
}

void tg_nest_append(tg_loop *loop, int64_t extent, int64_t input_stride, int64_t result_stride) {
    loop->view_count = TG_FOLD_VIEWS;
    loop->dims[loop->rank] = extent;
    loop->strides[TG_FOLDED][loop->rank] = input_stride;
    loop->strides[TG_FOLD_RESULT][loop->rank++] = result_stride;
}

tg_nest tg_nest_of(const tg_call *call) {
    tg_loop loop;
    tg_loop_init(&loop, &call->inputs[0], call->outputs, 1);
    tg_nest nest = {0};
    for (int d = 0; d < loop.rank; d++) {
        nest.has_terms_innermost = loop.strides[TG_FOLD_RESULT][d] == 0;
        tg_nest_append(nest.has_terms_innermost ? &nest.terms : &nest.kept, loop.dims[d],
                       loop.strides[TG_FOLDED][d], loop.strides[TG_FOLD_RESULT][d]);
    }
    if (nest.kept.rank == 0) tg_nest_append(&nest.kept, 1, 0, 0);
    if (nest.terms.rank == 0) tg_nest_append(&nest.terms, 1, 0, 0);
    return nest;
}

static int64_t items_of(const tg_loop *loop, bool is_innermost) {
    return tg_product(loop->dims, loop->rank - 1) *
           tg_ceil_div(tg_loop_length(loop), is_innermost ? TG_FOLD_LANES : 1);
}

int64_t tg_parts_of_fold(const tg_nest *nest) {
    int64_t results = items_of(&nest->kept, !nest->has_terms_innermost);
    int64_t results_of_block = nest->has_terms_innermost ? 1 : power_of_two(results, LEAST_WIDTH);
    int64_t sharers = TG_FOLD_THREADS / results_of_block;
    int64_t terms = items_of(&nest->terms, nest->has_terms_innermost);
    int64_t blocks = tg_max64(tg_ceil_div(results, results_of_block), 1);
    return tg_max64(tg_min64(BUSY_BLOCKS / blocks, terms / (sharers * ITEMS_WORTH_A_PART)), 1);
}

static bool has_quick_types(const tg_call *call) {
    tg_dtype dtype = call->inputs[0].dtype;
    return (dtype == TG_F32 || dtype == TG_BF16) && call->outputs[0].dtype == TG_F32;
}

int tg_sum_sharing_limit(const tg_call *call) {
    bool suits = has_quick_types(call) && tg_view_count(&call->outputs[0]) == 1 &&
                 tg_are_contiguous(&call->inputs[0], NULL, 0);
    return suits ? TG_MOST_SUMS_IN_LAUNCH : 0;
}

int64_t tg_blocks_of_whole_sum(int64_t count) {
    return tg_min64(
        tg_ceil_div(count, (int64_t)TG_FOLD_THREADS * TG_FOLD_LANES * ITEMS_WORTH_A_PART),
        TG_MOST_SUM_BLOCKS);
}

bool tg_is_column_sum(const tg_call *call, tg_column_sum *sum) {
    if (!has_quick_types(call) || ((const tg_reduce_attrs *)call->attrs)->squares) return false;
    tg_nest nest = tg_nest_of(call);
    int64_t lanes = PACK_BYTES / (int64_t)tg_dtype_size(call->inputs[0].dtype);
    *sum = (tg_column_sum){.rows = nest.terms.dims[0],
                           .columns = nest.kept.dims[0],
                           .pitch = nest.terms.strides[TG_FOLDED][0]};
    if (nest.has_terms_innermost || nest.kept.rank > 1 || nest.terms.rank > 1 ||
        tg_loop_step(&nest.kept, TG_FOLDED) != 1 || tg_loop_step(&nest.kept, TG_FOLD_RESULT) != 1 ||
        sum->columns == 0 || sum->columns % lanes != 0 || sum->pitch % lanes != 0 ||
        (uintptr_t)call->inputs[0].data % PACK_BYTES != 0)
        return false;
    sum->depth = power_of_two(sum->rows / ROWS_WORTH_A_THREAD, TG_FOLD_THREADS / LEAST_WIDTH);
    sum->strips = tg_ceil_div(sum->columns, lanes * (TG_FOLD_THREADS / sum->depth));
    sum->parts = tg_max64(
        tg_min64(TG_MOST_SUM_BLOCKS / sum->strips, sum->rows / sum->depth / ROWS_WORTH_A_THREAD),
        1);
    return true;
}

void tg_account_fold(const tg_call *call, tg_device_kind kind, tg_account *account) {
    if (kind != TG_DEVICE_CUDA) return;
    tg_nest nest = tg_nest_of(call);
    int64_t parts = tg_parts_of_fold(&nest);
    if (parts == 1) return;
    int64_t totals = parts * tg_view_count(&call->outputs[0]);
    account->workspace_bytes[TG_FOR_KERNEL] = totals * (int64_t)sizeof(double);
    double between = (double)account->workspace_bytes[TG_FOR_KERNEL];
    double read = tg_view_bytes(&call->inputs[0]);
    tg_account_add(account, (tg_launch_account){.name = "reduce parts",
                                                .flops = (double)tg_view_count(&call->inputs[0]),
                                                .bytes = read + between});
    tg_account_add(account, (tg_launch_account){.name = "join parts",
                                                .flops = (double)totals,
                                                .bytes = between + tg_call_bytes(call) - read});
}

void tg_account_sum(const tg_call *call, tg_device_kind kind, tg_account *account) {
    if (kind != TG_DEVICE_CUDA) return;
    int64_t count = tg_view_count(&call->inputs[0]);
    tg_column_sum columns;
    bool is_whole = tg_sum_sharing_limit(call) > 0;
    if (!is_whole && !tg_is_column_sum(call, &columns)) {
        tg_account_fold(call, kind, account);
        return;
    }
    /* The blocks that share a sum write their totals, and the last of them reads them all. */
    int64_t parts = is_whole ? tg_blocks_of_whole_sum(count) : columns.parts;
    account->workspace_bytes[TG_FOR_KERNEL] =
        tg_totals_of_parts(parts, tg_view_count(&call->outputs[0])) * (int64_t)sizeof(double);
    tg_account_add(
        account, (tg_launch_account){.name = is_whole ? "whole sum" : "column sum",
                                     .flops = (double)count,
                                     .bytes = tg_call_bytes(call) +
                                              2 * (double)account->workspace_bytes[TG_FOR_KERNEL]});
}
