#include "runtime/ir/spread.h"

#include <string.h>

int64_t tg_start_of_stretch(const tg_spread_axis *axis, int stretch) {
    int64_t grains = tg_ceil_div(axis->extent, axis->grain);
    return tg_min64(tg_ceil_div(grains * stretch, axis->count) * axis->grain, axis->extent);
}

static void narrow(tg_call_part *part, const tg_spread_axis *axis, int stretch) {
    if (axis->count == 1) return;
    int64_t start = tg_start_of_stretch(axis, stretch);
    int64_t length = tg_start_of_stretch(axis, stretch + 1) - start;
    part->call.flops *= (double)length / (double)axis->extent;
    for (int k = 0; k < part->call.input_count + part->call.output_count; k++) {
        tg_plan_operand *operand = &part->operands[k];
        operand->offset += stretch * axis->steps[k];
        int d = (int)axis->dimensions[k];
        if (d == TG_WHOLE) continue;
        operand->offset +=
            start * operand->view.strides[d] * (int64_t)tg_dtype_size(operand->view.dtype);
        part->origins[k][d] += start;
        part->dims[k][d] = length;
    }
}

const tg_plan_call *tg_part_of_call(const tg_plan_call *call, int part, tg_call_part *room) {
    if (!call->spread) return call;
    int operand_count = call->input_count + call->output_count;
    room->call = *call;
    room->call.operands = room->operands;
    room->call.spread = NULL;
    for (int k = 0; k < operand_count; k++) {
        tg_view *view = &room->operands[k].view;
        room->operands[k] = call->operands[k];
        /* The rest of a fresh tile belongs to the other parts. */
        room->operands[k].fresh_bytes = 0;
        view->dims = memcpy(room->dims[k], view->dims, (size_t)view->rank * sizeof(int64_t));
        view->origin = memcpy(room->origins[k], view->origin, (size_t)view->rank * sizeof(int64_t));
    }
    const tg_spread_axis *axes = call->spread->axes;
    narrow(room, &axes[0], part / axes[1].count);
    narrow(room, &axes[1], part % axes[1].count);
    room->call.bytes = 0;
    for (int k = 0; k < operand_count; k++) {
        const tg_view *view = &room->operands[k].view;
        room->call.bytes += (double)tg_view_count(view) * (double)tg_dtype_size(view->dtype);
    }
    return &room->call;
}

bool tg_is_spread(const tg_plan *plan, const tg_plan_task *task) {
    for (int c = task->first_call; c < task->first_call + task->call_count; c++)
        if (plan->calls[c].spread) return true;
    return false;
}
