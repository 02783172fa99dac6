#include "runtime/ir/planned_account.h"

/* Makes up an address for an operand. Every tile is aligned, so the operand's offset in its tile
 * gives its alignment. Two operands get the same address only if they would really have the same,
 * as when a result takes an input's memory. */
static tg_view view_without_data(const tg_plan_call *planned, int k) {
    static _Alignas(TG_ALIGNMENT) char tiles[TG_MAX_INPUTS + TG_MAX_OUTPUTS][TG_ALIGNMENT];
    const tg_plan_operand *operand = &planned->operands[k];
    int same = 0;
    while (planned->operands[same].access != operand->access ||
           planned->operands[same].offset != operand->offset)
        same++;
    tg_view view = operand->view;
    view.data = operand->access == TG_NO_DATA ? NULL : tiles[same] + operand->offset % TG_ALIGNMENT;
    return view;
}

tg_call tg_call_without_data(const tg_plan_call *planned, const tg_device *device) {
    tg_call call = {.attrs = planned->attrs,
                    .input_count = planned->input_count,
                    .output_count = planned->output_count,
                    .refused_paths = device->refused_paths};
    for (int i = 0; i < call.input_count; i++) call.inputs[i] = view_without_data(planned, i);
    for (int o = 0; o < call.output_count; o++) {
        call.outputs[o] = view_without_data(planned, call.input_count + o);
        call.accumulate[o] = planned->accumulate[o];
    }
    return call;
}

static void account_alone(const tg_plan_call *planned, const tg_device *device, bool allows_tf32,
                          int64_t skipped_rows, tg_account *account) {
    tg_call call = tg_call_without_data(planned, device);
    call.tf32 = allows_tf32;
    call.skipped_rows = skipped_rows;
    tg_account_clear(account);
    if (planned->op->account) planned->op->account(&call, device->kind, account);
    if (account->count > 0) return;
    tg_account_add(account, (tg_launch_account){.name = planned->op->name,
                                                .work = planned->work,
                                                .flops = planned->flops,
                                                .bytes = tg_call_bytes(&call)});
}

static void account_for(const tg_plan_call *planned, const tg_device *device, bool allows_tf32,
                        int64_t skipped_rows, tg_account *account) {
    account_alone(planned, device, allows_tf32, skipped_rows, account);
    if (device->kind != TG_DEVICE_CUDA) return;
    if (planned->place_in_launch > 0) {
        tg_account_clear(account);
        return;
    }
    if (planned->calls_in_launch == 0) return;
    /* A shared launch runs a kernel of its own, so the first call's count of instructions does not
     * apply to it. */
    account->launches->name = "shared";
    account->launches->instructions = 0;
    for (int c = 1; c < planned->calls_in_launch; c++) {
        tg_account other;
        account_alone(&planned[c], device, allows_tf32, 0, &other);
        account->workspace_bytes[TG_FOR_KERNEL] += other.workspace_bytes[TG_FOR_KERNEL];
        account->launches->flops += other.launches->flops;
        account->launches->bytes += other.launches->bytes;
    }
}

void tg_account_of(const tg_plan_call *planned, const tg_device *device, bool allows_tf32,
                   tg_account *account) {
    account_for(planned, device, allows_tf32, 0, account);
}

void tg_account_as_run(const tg_plan_call *planned, const tg_device *device, const tg_call *call,
                       tg_account *account) {
    account_for(planned, device, call->tf32, call->skipped_rows, account);
}
