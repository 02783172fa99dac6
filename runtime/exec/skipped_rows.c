#include "runtime/exec/skipped_rows.h"

#include "runtime/exec/host_tiles.h"
#include "runtime/exec/ranks/routes.h"
#include "runtime/platform/this_machine.h"

/* The operand's buffer, if it holds what this rank's program put there and no task writes it, or
 * else NULL. That does not depend on timing, so neither do the results' bits. */
static const tg_buffer *given_buffer(const tg_plan *plan, const tg_plan_task *task,
                                     const tg_plan_operand *operand, const tg_capture *capture) {
    if (operand->access < 0) return NULL;
    const tg_plan_slot *slot = &plan->slots[task->accesses[operand->access].slot];
    if (slot->input < 0 || slot->is_output || slot->is_spent) return NULL;
    const tg_stored *stored = capture->values.items[slot->input].value->stored;
    const tg_buffer *buffer = stored->tiles[slot->tile];
    return !stored->outcome && buffer->location.is_given ? buffer : NULL;
}

static bool count_for_call(tg_replay *replay, const tg_plan_task *task, int number,
                           const tg_capture *capture) {
    const tg_plan_call *planned = &replay->plan->calls[number];
    const tg_op *op = planned->op;
    if (!op->count_skipped_rows) return true;
    const tg_plan_operand *operand = &planned->operands[op->skipping_input];
    const tg_buffer *buffer = given_buffer(replay->plan, task, operand, capture);
    if (!buffer) return true;
    char *data = tg_acquire(buffer, STARPU_R);
    if (data) {
        tg_view view = operand->view;
        view.data = data + operand->offset;
        replay->skipped_rows[number] =
            op->count_skipped_rows(&view, replay->args + planned->first_arg);
    }
    starpu_data_release(buffer->handle);
    return data != NULL;
}

tg_status tg_count_skipped_rows(tg_replay *replay, const tg_capture *capture) {
    const tg_plan *plan = replay->plan;
    if (!replay->skipped_rows) return TG_OK;
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++) {
        if (!tg_is_own_task(task) ||
            tg_this_machine()->devices[task->device].kind != TG_DEVICE_CUDA)
            continue;
        for (int c = task->first_call; c < task->first_call + task->call_count; c++)
            if (!count_for_call(replay, task, c, capture)) return tg_latest_error();
    }
    return TG_OK;
}
