#include "scheduler/trace/descriptions.h"

#include "runtime/platform/this_machine.h"

#include <inttypes.h>
#include <stdio.h>

bool tg_next_kernel(const tg_plan *plan, const tg_plan_task *task, tg_planned_kernel *kernel) {
    const tg_plan_call *calls = plan->calls + task->first_call;
    const tg_plan_call *end = calls + task->call_count;
    const tg_plan_call *call = kernel->first ? kernel->first + kernel->call_count : calls;
    if (call == end) return false;
    for (*kernel = (tg_planned_kernel){.first = call};
         call < end && tg_is_same_kernel(kernel->first, call); call++) {
        kernel->call_count++;
        kernel->flops += call->flops;
        kernel->bytes += call->bytes;
        kernel->time += call->time;
    }
    return true;
}

tg_planned_kernel tg_main_kernel(const tg_plan *plan, const tg_plan_task *task) {
    tg_planned_kernel kernel = {0};
    tg_next_kernel(plan, task, &kernel);
    tg_planned_kernel longest = kernel;
    while (tg_next_kernel(plan, task, &kernel))
        if (kernel.time > longest.time) longest = kernel;
    return longest;
}

tg_short_text tg_kernel_name(const tg_planned_kernel *kernel) {
    tg_short_text name;
    tg_describe_op(kernel->first->op, kernel->first->attrs, name.text, sizeof name.text);
    return name;
}

tg_kernel_tile tg_result_tile(const tg_planned_kernel *kernel) {
    const tg_plan_call *first = kernel->first;
    const tg_view *whole = &first->operands[first->input_count].view;
    tg_kernel_tile tile = {.shape.rank = whole->rank, .whole.rank = whole->rank};
    /* A shared launch is shown with the tile of its first call. */
    int pieces = first->calls_in_launch > 0 ? 1 : kernel->call_count;
    for (int d = 0; d < whole->rank; d++) {
        int64_t from = INT64_MAX;
        int64_t to = 0;
        for (const tg_plan_call *call = first; call < first + pieces; call++) {
            const tg_view *piece = &call->operands[call->input_count].view;
            /* Neighbouring copies that the planner added look like one node, since they have no
             * attributes. Those of another shape are left out of the tile. */
            if (piece->rank != whole->rank || piece->full[d] != whole->full[d]) continue;
            from = tg_min64(from, piece->origin[d]);
            to = tg_max64(to, piece->origin[d] + piece->dims[d]);
        }
        tile.origin[d] = from;
        tile.shape.dims[d] = to - from;
        tile.whole.dims[d] = whole->full[d];
    }
    return tile;
}

tg_short_text tg_tile_name(const tg_kernel_tile *tile) {
    tg_short_text name = {"["};
    size_t length = 1;
    for (int d = 0; d < tile->shape.rank; d++)
        length += (size_t)snprintf(name.text + length, sizeof name.text - length,
                                   "%s%" PRId64 ":%" PRId64, d ? ", " : "", tile->origin[d],
                                   tile->origin[d] + tile->shape.dims[d]);
    snprintf(name.text + length, sizeof name.text - length, "] of %s",
             tg_format_shape(tile->whole).text);
    return name;
}

tg_short_text tg_main_tile_name(const tg_plan *plan, const tg_plan_task *task) {
    tg_planned_kernel longest = tg_main_kernel(plan, task);
    tg_kernel_tile tile = tg_result_tile(&longest);
    return tg_tile_name(&tile);
}

tg_short_text tg_plan_name(const tg_plan *plan) {
    tg_short_text name;
    snprintf(name.text, sizeof name.text, "%016" PRIx64, plan->identity);
    return name;
}

const char *tg_phase_name(tg_phase phase) {
    static const char *const names[] = {[TG_PHASE_FORWARD] = "forward",
                                        [TG_PHASE_BACKWARD] = "backward",
                                        [TG_PHASE_OPTIMIZER] = "optimizer"};
    return names[phase];
}

const char *tg_device_kind_name(const tg_device *device) {
    return device->kind == TG_DEVICE_CUDA ? "cuda" : "cpu";
}

tg_short_text tg_name_on_rank(int rank, const char *thing, int number) {
    const tg_machine *machine = tg_this_machine();
    char owner[24] = "";
    if (machine->device_count > 0 && machine->devices[machine->device_count - 1].rank > 0)
        snprintf(owner, sizeof owner, "rank %d ", rank);
    tg_short_text name;
    if (number == TG_UNNUMBERED)
        snprintf(name.text, sizeof name.text, "%s%s", owner, thing);
    else
        snprintf(name.text, sizeof name.text, "%s%s %d", owner, thing, number);
    return name;
}

tg_short_text tg_worker_name(const tg_device *device, int worker) {
    return tg_name_on_rank(device->rank, tg_device_kind_name(device),
                           device->kind == TG_DEVICE_CUDA ? device->index : worker);
}

tg_short_text tg_device_name(const tg_device *device) {
    return tg_name_on_rank(device->rank, tg_device_kind_name(device),
                           device->kind == TG_DEVICE_CUDA ? device->index : TG_UNNUMBERED);
}
