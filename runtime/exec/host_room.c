#include "runtime/exec/host_room.h"

#include "runtime/exec/ranks/group.h"
#include "runtime/exec/replay.h"
#include "runtime/memory/pool.h"
#include "runtime/platform/this_machine.h"

#include <malloc.h>
#include <starpu.h>
#include <stdlib.h>

static struct {
    uint64_t plan; /* the identity of the latest */
    bool is_new;   /* the replay before had another plan */
    /* What the planner has counted on this host, for that plan and for the latest training step. */
    _Atomic int64_t plan_bytes, step_bytes;
    int64_t cores_bytes; /* of that plan; see bytes_of_cores */
} latest;

void tg_host_room_start(void) {
    latest.plan = 0;
    latest.plan_bytes = latest.step_bytes = latest.cores_bytes = 0;
}

static int64_t bytes_in_use(void) {
    return (int64_t)starpu_memory_get_used(STARPU_MAIN_RAM);
}

/* Each core has scratch memory and workspaces of its own, which are not in the pool. */
static int64_t bytes_of_cores(const tg_plan *plan) {
    const tg_machine *machine = tg_this_machine();
    int64_t bytes = 0;
    for (int d = 0; d < machine->device_count; d++) {
        if (machine->devices[d].kind != TG_DEVICE_CPU || machine->devices[d].rank != tg_this_rank())
            continue;
        bytes += plan->peak_bytes[d];
        for (int s = 0; s < plan->slot_count; s++)
            if (plan->slots[s].device == d) bytes -= plan->slots[s].bytes;
    }
    return tg_max64(bytes, 0);
}

/* Any of the pool's buffers may have a copy on the host, or get one from the replays in flight. A
 * replay of the same plan as before mostly takes the same buffers, and then adds none. */
bool tg_host_needs_clearing_for(const tg_plan *plan, bool is_step, bool has_pool_grown) {
    latest.is_new = plan->identity != latest.plan;
    if (!latest.is_new && !has_pool_grown) return false;
    const tg_memory_use *use = &plan->outline.hosts[tg_this_rank()];
    int64_t earlier = latest.plan_bytes + latest.step_bytes, own = tg_total_bytes(use);
    int64_t pooled = tg_pool_bytes() + latest.cores_bytes;
    latest.plan = plan->identity;
    latest.cores_bytes = bytes_of_cores(plan);
    latest.plan_bytes = own - use->bytes[TG_MEMORY_SAVING];
    if (is_step) latest.step_bytes = own;
    int64_t most = tg_min64(pooled + latest.cores_bytes, bytes_in_use() + earlier + own);
    return most > tg_this_machine()->host_memory;
}

int64_t tg_room_on_host(void) {
    return tg_this_machine()->host_memory -
           tg_max64(bytes_in_use(), tg_max64(latest.plan_bytes, latest.step_bytes));
}

/* malloc would keep the freed pages, in gaps that the next buffers may not fit. */
void tg_clear_host(void) {
    tg_pool_free_idle();
    malloc_trim(0);
}

/* Whether the plan will make this GPU evict, as runtime/api/dry_run.c has allowed for. */
static bool will_crowd(const tg_plan *plan, const tg_capture *capture, int gpu, unsigned node) {
    if (plan->is_short_of_memory[gpu]) return true;
    bool *is_counted = calloc((size_t)plan->slot_count + 1, sizeof *is_counted);
    if (!is_counted) return false;
    int64_t others = (int64_t)starpu_memory_get_used(node);
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++) {
        for (int a = 0; a < task->access_count && task->device == gpu; a++) {
            const tg_plan_slot *slot = &plan->slots[task->accesses[a].slot];
            if (slot->input < 0 || is_counted[slot - plan->slots]) continue;
            is_counted[slot - plan->slots] = true;
            const tg_buffer *tile =
                capture->values.items[slot->input].value->stored->tiles[slot->tile];
            if (starpu_data_test_if_allocated_on_node(tile->handle, node)) others -= tile->bytes;
        }
    }
    free(is_counted);
    return plan->peak_bytes[gpu] + others > tg_this_machine()->devices[gpu].memory;
}

/* StarPU would evict the stored tiles by itself, but it frees more than it needs to, and so may
 * take the plan's temporaries along. The host has room for the first and not for the second. */
void tg_clear_host_for(const tg_plan *plan, const tg_capture *capture) {
    tg_clear_host();
    tg_note_host_waiting(+1);
    for (unsigned worker = 0; latest.is_new && worker < starpu_worker_get_count(); worker++) {
        unsigned node = starpu_worker_get_memory_node(worker);
        if (starpu_worker_get_type((int)worker) == STARPU_CUDA_WORKER &&
            will_crowd(plan, capture, tg_device_of_worker((int)worker), node))
            tg_pool_evict_all(node);
    }
    tg_note_host_waiting(-1);
}

void tg_make_room_on_host(int64_t bytes) {
    if (bytes_in_use() + bytes > tg_this_machine()->host_memory) tg_clear_host();
}
