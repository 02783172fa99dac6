/* Identifying and freeing a plan, and the size classes that planner and allocator agree on. */
#include "runtime/ir/plan.h"

#include "runtime/base/fingerprint.h"
#include "runtime/ir/spread.h"

#include <stdlib.h>

enum { SMALLEST_BUFFER = 256 };

void tg_plan_unref(tg_plan *plan) {
    if (!plan || --plan->references > 0) return;
    tg_arena_free(&plan->arena);
    free(plan->timings);
    free(plan);
}

static uint64_t fingerprint_call(uint64_t hash, const tg_plan_call *call) {
    hash = tg_fingerprint_bytes(hash, call->op->name, strlen(call->op->name));
    for (int a = 0; a < TG_SPREAD_AXES && call->spread; a++)
        hash = tg_fingerprint(hash, (uint64_t)call->spread->axes[a].count);
    for (int k = 0; k < call->input_count + call->output_count; k++) {
        const tg_view *view = &call->operands[k].view;
        hash = tg_fingerprint(hash, view->dtype);
        for (int d = 0; d < view->rank; d++)
            hash = tg_fingerprint(tg_fingerprint(hash, (uint64_t)view->dims[d]),
                                  (uint64_t)view->origin[d]);
    }
    return hash;
}

/* Times, slots and moves are left out, since they are worked out again for a placement. */
void tg_identify_plan(tg_plan *plan) {
    uint64_t hash = 0;
    for (int t = 0; t < plan->task_count; t++) {
        tg_plan_task *task = &plan->tasks[t];
        task->number = t;
        hash = tg_fingerprint(hash, (uint64_t)task->device << 32 | (uint32_t)task->worker);
        hash = tg_fingerprint_bytes(hash, task->name, strlen(task->name));
        for (int c = task->first_call; c < task->first_call + task->call_count; c++)
            hash = fingerprint_call(hash, &plan->calls[c]);
    }
    plan->identity = hash;
}

int64_t tg_scratch_of_worker(const tg_plan *plan, const tg_machine *machine, int device) {
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++)
        if (task->device == device && task->worker != TG_ALL_CORES)
            return plan->scratch_bytes[machine->devices[device].kind];
    return 0;
}

int64_t tg_scratch_buffer_bytes(const tg_plan *plan, tg_device_kind kind) {
    int64_t bytes = plan->scratch_bytes[kind];
    for (int use = 0; use < TG_WORKSPACE_COUNT && kind == TG_DEVICE_CUDA; use++)
        bytes += plan->gpu_workspace_bytes[use];
    return bytes;
}

int64_t tg_room_for_evictions(const tg_plan *plan, int gpu) {
    if (!plan->is_short_of_memory[gpu]) return 0;
    int64_t largest = 0;
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++)
        for (int a = 0; a < task->access_count && task->device == gpu; a++)
            largest = tg_max64(largest, plan->slots[task->accesses[a].slot].bytes);
    return 4 * largest;
}

int64_t tg_size_class(int64_t bytes) {
    if (bytes <= SMALLEST_BUFFER) return SMALLEST_BUFFER;
    int octave = 63 - __builtin_clzll((unsigned long long)bytes);
    return tg_round_up(bytes, tg_max64((int64_t)1 << (octave - 4), SMALLEST_BUFFER));
}

int tg_size_class_index(int64_t size_class) {
    int octave = 63 - __builtin_clzll((unsigned long long)size_class);
    return octave * 16 + (int)((size_class >> (octave - 4)) & 15);
}
