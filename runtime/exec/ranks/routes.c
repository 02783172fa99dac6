#include "runtime/exec/ranks/routes.h"

#include "runtime/exec/ranks/consistency.h"
#include "runtime/platform/journal.h"
#include "runtime/platform/this_machine.h"

#include <stdlib.h>
#include <string.h>

int tg_rank_of_task(const tg_plan_task *task) {
    return tg_this_machine()->devices[task->device].rank;
}

bool tg_is_own_task(const tg_plan_task *task) {
    return !tg_peers || tg_rank_of_task(task) == tg_this_rank();
}

bool tg_is_own_tile(const tg_buffer *tile) {
    return !tg_peers || tile->location.writer == tg_this_rank();
}

/* The args are part of the hash, since ranks with different seeds or learning rates would send the
 * same messages, and silently train nonsense. */
static uint64_t fingerprint_graph(const tg_capture *capture) {
    const tg_graph *graph = &capture->graph;
    uint64_t hash = 0;
    for (const tg_graph_node *node = graph->nodes; node < graph->nodes + graph->node_count;
         node++) {
        hash = tg_fingerprint_bytes(hash, node->op->name, strlen(node->op->name));
        hash = tg_fingerprint_bytes(hash, node->inputs, (size_t)node->input_count * sizeof(int));
        if (node->op->holds_addresses) continue;
        hash = tg_fingerprint_bytes(hash, graph->attrs + node->attrs_offset, node->op->attrs_size);
        for (int a = 0; a < node->arg_count; a++)
            hash = tg_fingerprint(hash, capture->args.items[node->first_arg + a].bits);
    }
    for (const tg_graph_value *value = graph->values; value < graph->values + graph->value_count;
         value++) {
        const tg_shape *shape = &value->type.shape;
        hash = tg_fingerprint(hash, (uint64_t)value->type.dtype << 1 | value->is_kept);
        hash = tg_fingerprint_bytes(hash, &value->declared, sizeof value->declared);
        hash = tg_fingerprint(hash, value->implies_batch);
        hash = tg_fingerprint_bytes(hash, shape->dims, (size_t)shape->rank * sizeof(int64_t));
    }
    return hash;
}

static uint64_t fingerprint_tasks(const tg_plan *plan, uint64_t hash) {
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++) {
        hash = tg_fingerprint(hash, (uint64_t)task->device << 32 | (uint64_t)task->call_count);
        hash = tg_fingerprint_bytes(hash, task->accesses,
                                    (size_t)task->access_count * sizeof *task->accesses);
    }
    return hash;
}

static uint64_t fingerprint_content(uint64_t hash, const tg_location *location) {
    hash = tg_fingerprint(hash, location->identity);
    hash = tg_fingerprint(hash, (uint64_t)location->writer << 1 | location->is_given);
    return tg_fingerprint_bytes(hash, location->holders, tg_holder_words() * sizeof(uint64_t));
}

/* The messages follow from the tasks, and from where the inputs are. */
static uint64_t fingerprint_replay(const tg_plan *plan, const tg_capture *capture,
                                   tg_buffer *const *buffers) {
    uint64_t hash = fingerprint_tasks(plan, fingerprint_graph(capture));
    for (int s = 0; s < plan->slot_count; s++)
        if (plan->slots[s].input >= 0) hash = fingerprint_content(hash, &buffers[s]->location);
    return hash;
}

/* Notes how many bytes of each slot the task fills. A slot is up to a sixteenth larger than its
 * content, and the rest need not be sent. The content may be several small tiles, all of which the
 * same task is the first to write. */
static void note_contents(const tg_plan *plan, const tg_plan_task *task, tg_location *slots) {
    for (int c = task->first_call; c < task->first_call + task->call_count; c++) {
        const tg_plan_call *call = &plan->calls[c];
        for (int k = call->input_count; k < call->input_count + call->output_count; k++) {
            const tg_plan_operand *result = &call->operands[k];
            if (result->fresh_bytes == 0 || result->access < 0) continue;
            int slot = task->accesses[result->access].slot;
            int64_t end = tg_min64(result->offset + result->fresh_bytes, plan->slots[slot].bytes);
            slots[slot].bytes = tg_max64(slots[slot].bytes, end);
        }
    }
}

static void note_writes(const tg_replay *replay, const tg_plan_task *task, tg_location *slots) {
    const tg_plan *plan = replay->plan;
    for (int a = 0; a < task->access_count; a++) {
        tg_plan_access access = task->accesses[a];
        if (!(access.mode & TG_WRITE)) continue;
        tg_location *location = &slots[access.slot];
        tg_locate_at_writer(location, tg_rank_of_task(task));
        location->identity =
            tg_content_of((tg_access){replay->first_task + (task - plan->tasks), a, true});
        if (!(access.mode & TG_READ)) location->bytes = 0;
    }
    note_contents(plan, task, slots);
}

/* The locations of the buffers, with their holders after them in one block. NULL without memory. */
static tg_location *copy_locations(tg_buffer *const *buffers, size_t count) {
    size_t words = tg_holder_words();
    tg_location *copies = calloc(count + 1, sizeof *copies + words * sizeof(uint64_t));
    for (size_t b = 0; copies && b < count; b++) {
        copies[b].holders = (uint64_t *)(copies + count) + b * words;
        tg_copy_location(&copies[b], &buffers[b]->location);
    }
    return copies;
}

static bool follow_plan(const tg_replay *replay, tg_buffer *const *buffers, tg_location *slots,
                        tg_messages *messages) {
    const tg_plan *plan = replay->plan;
    for (int t = 0; t < plan->task_count; t++) {
        const tg_plan_task *task = &plan->tasks[t];
        for (int a = 0; a < task->access_count; a++) {
            int slot = task->accesses[a].slot;
            if (task->accesses[a].mode & TG_READ &&
                !tg_messages_add(messages, buffers[slot], &slots[slot], tg_rank_of_task(task), t))
                return false;
        }
        note_writes(replay, task, slots);
    }
    return true;
}

/* Lists the inputs that this rank holds but does not use, and that another rank overwrites. An
 * example is optimizer state that was loaded here, and that the plan gives to another rank. The
 * plan's peak memory does not count such a copy, so it must be freed. */
static bool list_abandoned(const tg_plan *plan, tg_buffer *const *buffers, const tg_location *slots,
                           tg_messages *messages) {
    bool *is_used = calloc((size_t)plan->slot_count + 1, sizeof *is_used);
    if (!is_used) return false;
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++)
        for (int a = 0; a < task->access_count && tg_is_own_task(task); a++)
            is_used[task->accesses[a].slot] = true;
    bool is_listed = true;
    for (int s = 0; s < plan->slot_count && is_listed; s++) {
        bool is_lost = tg_is_held_by(&buffers[s]->location, tg_this_rank()) &&
                       !tg_is_held_by(&slots[s], tg_this_rank());
        if (plan->slots[s].input >= 0 && !is_used[s] && is_lost)
            is_listed = tg_messages_abandon(messages, buffers[s]);
    }
    free(is_used);
    return is_listed;
}

tg_status tg_route_replay(tg_replay *replay, const tg_capture *capture, tg_buffer *const *buffers,
                          tg_status own, tg_messages **messages) {
    *messages = NULL;
    if (!tg_peers) return own;
    const tg_plan *plan = replay->plan;
    /* The new locations are worked out in a copy, since the buffers' own must not change unless the
     * replay takes place. */
    tg_location *slots = copy_locations(buffers, (size_t)plan->slot_count);
    tg_messages *listed = tg_messages_new();
    if (!slots || !listed || !follow_plan(replay, buffers, slots, listed) ||
        !list_abandoned(plan, buffers, slots, listed))
        own = tg_raise_out_of_memory();
    tg_status status =
        tg_check_consistency(TG_TO_REPLAY, fingerprint_replay(plan, capture, buffers), own);
    if (status == TG_OK && slots) {
        for (int s = 0; s < plan->slot_count; s++)
            tg_copy_location(&buffers[s]->location, &slots[s]);
        tg_messages_join_replay(listed, replay);
        *messages = listed;
    } else {
        tg_messages_discard(listed);
    }
    free(slots);
    return status;
}

tg_status tg_route_read(const tg_value *value,
                        bool (*is_wanted)(const tg_value *value, int64_t tile, const void *context),
                        const void *context) {
    if (!tg_peers) return TG_OK;
    tg_graph_lock();
    tg_messages *messages = tg_messages_new();
    bool is_listed = messages != NULL;
    uint64_t hash = 1;
    for (int64_t t = 0; t < value->stored->tile_count && is_listed; t++) {
        if (!is_wanted(value, t, context)) continue;
        tg_buffer *tile = value->stored->tiles[t];
        hash = fingerprint_content(hash, &tile->location);
        for (int r = 0; r < tg_rank_count() && is_listed; r++)
            is_listed = tg_messages_add(messages, tile, &tile->location, r, 0);
    }
    /* The tiles' locations have been changed already. But if this check fails, the ranks are out of
     * step for good, and the locations no longer matter. */
    tg_status status = tg_check_consistency(TG_TO_READ, is_listed ? hash : (uint64_t)tg_this_rank(),
                                            is_listed ? TG_OK : TG_ERROR_MEMORY);
    (status == TG_OK ? tg_messages_post_all : tg_messages_discard)(messages);
    tg_graph_unlock();
    return status;
}
