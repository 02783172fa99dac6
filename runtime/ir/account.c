#include "runtime/ir/account.h"

#include <string.h>

static bool are_alike(const tg_launch_account *a, const tg_launch_account *b) {
    return strcmp(a->name, b->name) == 0 && a->work == b->work && a->flops == b->flops &&
           a->bytes == b->bytes && a->instructions == b->instructions &&
           memcmp(&a->product, &b->product, sizeof a->product) == 0;
}

/* An account that is full keeps its totals right, by averaging further launches into its last
 * of that name. */
static void average_into(tg_launch_account *last, const tg_launch_account *more) {
    double share = (double)more->repeats / (double)(last->repeats + more->repeats);
    last->flops += share * (more->flops - last->flops);
    last->bytes += share * (more->bytes - last->bytes);
    last->instructions += share * (more->instructions - last->instructions);
    last->repeats += more->repeats;
}

static tg_launch_account *last_like(tg_account *account, const tg_launch_account *launch) {
    for (int i = account->count - 1; i >= 0; i--)
        if (strcmp(account->launches[i].name, launch->name) == 0) return &account->launches[i];
    return &account->launches[account->count - 1];
}

void tg_account_add(tg_account *account, tg_launch_account launch) {
    launch.repeats = tg_max64(launch.repeats, 1);
    for (int i = 0; i < account->count; i++) {
        if (!are_alike(&account->launches[i], &launch)) continue;
        account->launches[i].repeats += launch.repeats;
        return;
    }
    if (account->count < TG_MOST_KINDS_OF_LAUNCH)
        account->launches[account->count++] = launch;
    else
        average_into(last_like(account, &launch), &launch);
}

double tg_view_bytes(const tg_view *view) {
    double bytes = (double)tg_dtype_size(view->dtype);
    for (int d = 0; d < view->rank; d++)
        if (view->strides[d] != 0 || view->dims[d] == 0) bytes *= (double)view->dims[d];
    return bytes;
}

double tg_call_bytes(const tg_call *call) {
    double bytes = 0;
    for (int i = 0; i < call->input_count; i++) bytes += tg_view_bytes(&call->inputs[i]);
    for (int o = 0; o < call->output_count; o++)
        bytes += tg_view_bytes(&call->outputs[o]) * (call->accumulate[o] ? 2 : 1);
    return bytes;
}
