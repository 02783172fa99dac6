/* Chooses the kernel, the grid and the workspace for a norm on a GPU, and gives the norms' accounts
 * from the same choices. */
#include "ops/norm/launch.h"

#include "ops/loop.h"

enum { WARP = 32, THREADS = 256, PACK_BYTES = 16, MOST_BLOCKS = 1 << 14 };

/* Each block of a gradient writes partial sums of dweight and dbias, which a second launch reads
 * back, so there are only as many blocks as an H100 runs at once. The number is the same for all
 * cards, so that the sums round alike on them. */
enum { MOST_SUMMING_BLOCKS = 264, FEWEST_ROWS_FOR_A_GROUP = 4 };

static unsigned power_of_two(int64_t wanted, unsigned most) {
    unsigned power = 1;
    while (power < wanted && power < most) power *= 2;
    return power;
}

static bool is_aligned(const void *address) {
    return (uintptr_t)address % PACK_BYTES == 0;
}

static bool find_aligned_rows(tg_norm_launch *launch, int64_t lanes) {
    tg_view starts[TG_NORM_VIEWS];
    for (int v = 0; v < TG_NORM_VIEWS; v++) {
        starts[v] = launch->views[v];
        starts[v].rank--;
    }
    tg_loop loop;
    tg_loop_init(&loop, starts, starts + 1, TG_NORM_VIEWS - 1);
    bool fits = loop.rank == 1 && launch->rows <= INT32_MAX && launch->width % lanes == 0 &&
                is_aligned(launch->operands.weight) && is_aligned(launch->operands.bias);
    for (int v = 0; v < TG_NORM_VIEWS; v++) {
        launch->pitches[v] = launch->rows > 1 ? tg_loop_step(&loop, v) : 0;
        fits = fits && is_aligned(starts[v].data) && launch->pitches[v] % lanes == 0 &&
               launch->pitches[v] >= 0 && launch->pitches[v] <= INT32_MAX;
    }
    return fits;
}

static void form_groups(tg_norm_launch *launch, bool is_gradient) {
    tg_dtype dtype = launch->operands.x->dtype;
    int64_t lanes = PACK_BYTES / (int64_t)tg_dtype_size(dtype);
    int64_t group_size =
        tg_ceil_div(launch->width, lanes * (is_gradient ? TG_NORM_GRADIENT_PACKS : TG_NORM_PACKS));
    launch->is_aligned =
        dtype != TG_F64 && group_size <= TG_NORM_MOST_THREADS && find_aligned_rows(launch, lanes);
    if (!launch->is_aligned) /* a thread then holds 16 elements, as in row.cuh */
        launch->group_size = power_of_two(tg_ceil_div(launch->width, 16), THREADS);
    else if (group_size <= WARP)
        launch->group_size = power_of_two(group_size, WARP);
    else
        launch->group_size = (unsigned)tg_round_up(group_size, WARP);
    launch->groups = power_of_two(tg_max64(launch->rows, WARP / launch->group_size), THREADS);
    while (launch->groups > 1 && launch->groups * launch->group_size > THREADS) launch->groups /= 2;
}

tg_norm_launch tg_norm_launch_of(const tg_call *call, bool is_gradient) {
    tg_norm_operands operands = tg_norm_operands_of(call, is_gradient);
    const tg_view *x = operands.x;
    tg_norm_launch launch = {.operands = operands,
                             .rows = tg_product(x->dims, x->rank - 1),
                             .width = x->dims[x->rank - 1]};
    const tg_view *views[] = {operands.result, x, operands.dy, operands.addend, operands.sum};
    for (int v = 0; v < TG_NORM_VIEWS; v++)
        launch.views[v] = views[v] ? *views[v] : call->outputs[0];
    form_groups(&launch, is_gradient);

    int64_t blocks = tg_max64(tg_ceil_div(launch.rows, launch.groups), 1);
    launch.blocks = (unsigned)tg_min64(blocks, MOST_BLOCKS);
    if (!is_gradient || call->output_count == 1) return launch;
    launch.blocks =
        (unsigned)tg_min64(tg_ceil_div(blocks, FEWEST_ROWS_FOR_A_GROUP), MOST_SUMMING_BLOCKS);
    launch.partial_rows = (int64_t)launch.blocks * (launch.is_aligned ? 1 : launch.groups);
    launch.partial_pitch = tg_round_up(launch.width, TG_NORM_SECTOR);
    launch.workspace_bytes = (call->output_count - 1) * launch.partial_rows * launch.partial_pitch *
                             (int64_t)tg_dtype_size(call->outputs[1].dtype);
    return launch;
}

/* The counts are those of the sm_90 machine code for bf16, for each element, when no thread of a
 * row group is idle. */
static double warp_instructions(const tg_norm_launch *launch, bool is_gradient) {
    double per_element = launch->is_aligned ? (is_gradient ? 42 : 19) : (is_gradient ? 75 : 45);
    return per_element * (double)(launch->rows * launch->width) / WARP;
}

void tg_norm_account(const tg_call *call, tg_device_kind kind, tg_account *account) {
    if (kind != TG_DEVICE_CUDA) return;
    tg_norm_launch launch = tg_norm_launch_of(call, false);
    tg_account_add(account, (tg_launch_account){.name = "norm",
                                                .work = TG_VECTOR_WORK,
                                                .bytes = tg_call_bytes(call),
                                                .instructions = warp_instructions(&launch, false)});
}

void tg_norm_gradient_account(const tg_call *call, tg_device_kind kind, tg_account *account) {
    if (kind != TG_DEVICE_CUDA) return;
    tg_norm_launch launch = tg_norm_launch_of(call, true);
    double totals = 0, partials = (double)launch.workspace_bytes;
    for (int o = 1; o < call->output_count; o++)
        totals += tg_view_bytes(&call->outputs[o]) * (call->accumulate[o] ? 2 : 1);
    account->workspace_bytes[TG_FOR_KERNEL] = launch.workspace_bytes;
    tg_account_add(account, (tg_launch_account){.name = "norm's gradient",
                                                .work = TG_VECTOR_WORK,
                                                .bytes = tg_call_bytes(call) - totals + partials,
                                                .instructions = warp_instructions(&launch, true)});
    if (call->output_count == 1) return;
    tg_account_add(account, (tg_launch_account){.name = "norm's column sums",
                                                .work = TG_VECTOR_WORK,
                                                .bytes = partials + totals});
}
