/* Merges tile ops into tasks, since StarPU spends microseconds on each task and most tile ops are
 * small. Tile ops of one part become one task if they follow each other with no need of another
 * part in between.
 *
 * A tile op's *stage* counts how often the data that it needs has had to cross between parts.
 * Sorted by micro-batch, stage and part, the tile ops are still in an order that can run. So any
 * consecutive ones that are equal in all three, a *stretch*, can be a task without making a
 * cycle. */
#include "scheduler/planner/core/tile_ops.h"
#include "scheduler/planner/schedule/schedule.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

/* In seconds. A longer task saves no overhead worth having, and leaves fewer tasks with which to
 * balance the workers. */
#define LONG_ENOUGH 1e-3

/* Work or a wait this short costs less than another task would. */
#define SLIGHT (LONG_ENOUGH / 10)

/* The most of a GPU's memory that one task may touch. All of that must be on the GPU at once, while
 * the next task's data is on its way. */
#define LARGEST_SHARE_OF_GPU 0.05

typedef struct {
    int micro_batch;
    int stage;
    int part;
    int tile_op;
} staged;

/* 1 if `later` must be in a later stage than `earlier`, else 0. A copy that several parts read ends
 * its stage, so that the others need not wait until its maker has used it too. */
static int crossing(const tg_draft *draft, const staged *earlier, const staged *later) {
    return earlier->part != later->part || draft->tile_ops[earlier->tile_op].is_shared;
}

static staged *earliest_stages(const tg_draft *draft) {
    staged *tile_ops = TG_NEW(draft->arena, staged, draft->tile_op_count);
    for (int j = 0; j < draft->tile_op_count; j++) {
        const tg_tile_op *tile_op = &draft->tile_ops[j];
        tile_ops[j] = (staged){tile_op->micro_batch, 0, tile_op->part, j};
        for (int d = 0; d < tile_op->dependency_count; d++) {
            const staged *earlier = &tile_ops[tile_op->dependencies[d]];
            if (earlier->micro_batch != tile_op->micro_batch) continue;
            tile_ops[j].stage = (int)tg_max64(
                tile_ops[j].stage, earlier->stage + crossing(draft, earlier, &tile_ops[j]));
        }
    }
    return tile_ops;
}

/* The soonest that a tile op could start if workers were unlimited, and the time by which the other
 * parts would have finished all that it needs from them. */
typedef struct {
    double start;
    double others_done;
} prospect;

static prospect *prospects_of_tile_ops(const tg_draft *draft) {
    prospect *prospects = TG_NEW(draft->arena, prospect, draft->tile_op_count);
    for (int j = 0; j < draft->tile_op_count; j++) {
        for (int d = 0; d < draft->tile_ops[j].dependency_count; d++) {
            int earlier = draft->tile_ops[j].dependencies[d];
            double end = prospects[earlier].start + draft->tile_ops[earlier].time;
            prospects[j].start = fmax(prospects[j].start, end);
            if (draft->tile_ops[earlier].part != draft->tile_ops[j].part)
                prospects[j].others_done = fmax(prospects[j].others_done, end);
        }
    }
    return prospects;
}

/* The first stage in which a tile op's own part uses it, and when the other parts let that begin.
 */
typedef struct {
    int stage;
    double others_done;
} first_use;

/* Moves a tile op to a later stage if it can join a task there that uses its result, as a weight's
 * gradient joins its update, and if that delays no other. A long tile op stays, since it is wanted
 * to keep its worker busy meanwhile. So does one that would then wait for another part's work,
 * which it could have run beside. */
static void sink_to_users(const tg_draft *draft, const prospect *prospects, staged *tile_ops) {
    int *latest = TG_NEW(draft->arena, int, draft->tile_op_count);
    first_use *uses = TG_NEW(draft->arena, first_use, draft->tile_op_count);
    for (int j = 0; j < draft->tile_op_count; j++) latest[j] = uses[j].stage = INT_MAX;
    for (int j = draft->tile_op_count - 1; j >= 0; j--) {
        const tg_tile_op *tile_op = &draft->tile_ops[j];
        first_use use = {tile_ops[j].stage, prospects[j].others_done};
        if (uses[j].stage != INT_MAX && uses[j].stage <= latest[j] &&
            tile_op->time <= LONG_ENOUGH &&
            fmin(uses[j].others_done - prospects[j].start, tile_op->time) <= SLIGHT)
            use = (first_use){uses[j].stage, fmax(uses[j].others_done, use.others_done)};
        tile_ops[j].stage = use.stage;
        for (int d = 0; d < tile_op->dependency_count; d++) {
            int earlier = tile_op->dependencies[d];
            if (tile_ops[earlier].micro_batch != tile_ops[j].micro_batch) continue;
            if (crossing(draft, &tile_ops[earlier], &tile_ops[j]))
                latest[earlier] = (int)tg_min64(latest[earlier], use.stage - 1);
            else if (use.stage < uses[earlier].stage)
                uses[earlier] = use;
        }
    }
}

static int by_stage(const void *a, const void *b) {
    const staged *first = a;
    const staged *second = b;
    if (first->micro_batch != second->micro_batch) return first->micro_batch - second->micro_batch;
    if (first->stage != second->stage) return first->stage - second->stage;
    return first->part != second->part ? first->part - second->part
                                       : first->tile_op - second->tile_op;
}

static bool follows_on(const tg_tile_op *tile_op, const tg_draft_task *task) {
    for (int d = 0; d < tile_op->dependency_count; d++)
        if (tile_op->dependencies[d] == task->tile_ops[task->tile_op_count - 1]) return true;
    return false;
}

/* Whether tile op j should be added to the task. Beyond the usual length, a task still takes light
 * work on what it has just computed, and a task of light work takes the product that it prepares
 * for. But a long task must not be held back for the sake of its last tile op, as half of a product
 * would be by the sum of both halves. */
static bool joins(const tg_draft *draft, int j, const tg_draft_task *task,
                  const prospect *prospects) {
    const tg_tile_op *tile_op = &draft->tile_ops[j];
    if (task->duration + tile_op->time <= LONG_ENOUGH) return true;
    double held_back = prospects[j].others_done - prospects[task->tile_ops[0]].start;
    if (!follows_on(tile_op, task) || fmin(held_back, task->duration) > SLIGHT) return false;
    return tile_op->work != TG_VECTOR_WORK ? task->duration < SLIGHT : task->tile_op_count < 8;
}

/* Roughly when each tile op will run, from the start of its micro-batch. */
static double *times_of_tile_ops(const tg_draft *draft) {
    double *times = TG_NEW(draft->arena, double, draft->tile_op_count);
    double sharers =
        (double)draft->plan->micro_batches * draft->mesh.tp_group_count * draft->mesh.tp_group_size;
    for (int j = 1; j < draft->tile_op_count; j++)
        times[j] = times[j - 1] + draft->tile_ops[j - 1].time / sharers;
    return times;
}

/* Whether the task, which touches `bytes` so far, may take the tile op as far as memory goes. A
 * task starts only when all its inputs are on its device. So with several devices it takes no tile
 * op that is due much later than its first, whose data may be long in coming. */
static bool suits_memory(const tg_draft *draft, const tg_draft_task *task, int tile_op,
                         double bytes, const double *times) {
    const tg_device *device = &draft->mesh.machine->devices[task->device];
    double most = LARGEST_SHARE_OF_GPU * (double)device->memory;
    if (draft->strategy.most_task_bytes > 0) most = fmin(most, draft->strategy.most_task_bytes);
    if (device->kind != TG_DEVICE_CPU && bytes + draft->tile_ops[tile_op].bytes > most)
        return false;
    return !draft->mesh.spans_devices ||
           times[tile_op] - times[task->tile_ops[0]] <= 2 * fmax(LONG_ENOUGH, task->duration);
}

/* For each tile op, whether a device of the other kind needs its result. That device gets it only
 * when the task ends, so the task must not go on with long work. */
static bool *find_handovers(const tg_draft *draft) {
    bool *hands_over = TG_NEW(draft->arena, bool, draft->tile_op_count);
    for (int t = 0; t < draft->transfer_count; t++) {
        const tg_draft_transfer *transfer = &draft->transfers[t];
        if (transfer->from_tile_op == TG_NONE) continue;
        hands_over[transfer->from_tile_op] |=
            tg_device_of(&draft->mesh, draft->tile_ops[transfer->from_tile_op].part)->kind !=
            tg_device_of(&draft->mesh, draft->tile_ops[transfer->to_tile_op].part)->kind;
    }
    return hands_over;
}

static bool starts_stretch(const staged *tile_ops, int s) {
    return s == 0 || tile_ops[s].micro_batch != tile_ops[s - 1].micro_batch ||
           tile_ops[s].stage != tile_ops[s - 1].stage || tile_ops[s].part != tile_ops[s - 1].part;
}

/* The first and the last of the sorted tile ops to use a buffer. */
typedef struct {
    bool is_used;
    int first, last;
} use_span;

static use_span *spans_of_buffers(const tg_draft *draft, const staged *tile_ops) {
    use_span *spans = TG_NEW(draft->arena, use_span, draft->buffer_count);
    for (int s = 0; s < draft->tile_op_count; s++) {
        const tg_tile_op *tile_op = &draft->tile_ops[tile_ops[s].tile_op];
        const tg_plan_call *calls = &draft->calls[tile_op->first_call];
        for (const tg_plan_call *call = calls; call < calls + tile_op->call_count; call++)
            for (int k = 0; k < call->input_count + call->output_count; k++) {
                if (call->operands[k].access == TG_NO_DATA) continue;
                use_span *span = &spans[call->operands[k].access];
                *span = (use_span){true, span->is_used ? span->first : s, s};
            }
    }
    return spans;
}

/* Estimates the bytes that are needed if each stretch is one task: all the buffers that outlive a
 * task, and the most of the others that are alive at once. */
static int64_t peak_with_longest_tasks(const tg_draft *draft, const staged *tile_ops) {
    const use_span *spans = spans_of_buffers(draft, tile_ops);
    int *stretches = TG_NEW(draft->arena, int, draft->tile_op_count);
    for (int s = 1; s < draft->tile_op_count; s++)
        stretches[s] = stretches[s - 1] + starts_stretch(tile_ops, s);
    int64_t *changes = TG_NEW(draft->arena, int64_t, draft->tile_op_count + 1);
    int64_t held = 0;
    for (int b = 0; b < draft->buffer_count; b++) {
        const tg_draft_buffer *buffer = &draft->buffers[b];
        if (!spans[b].is_used) continue;
        if (buffer->input != TG_NONE || buffer->is_output ||
            stretches[spans[b].first] != stretches[spans[b].last]) {
            held += tg_size_class(buffer->bytes);
            continue;
        }
        changes[spans[b].first] += buffer->bytes;
        changes[spans[b].last + 1] -= buffer->bytes;
    }
    int64_t most = 0;
    for (int64_t s = 0, alive = 0; s < draft->tile_op_count; s++)
        most = tg_max64(most, alive += changes[s]);
    return held + most;
}

/* A GPU stands idle from the end of a task until the host has seen that and launched the next.
 * Short tasks are worth that only if they let transfers overlap the work, or let other workers
 * start. Neither applies to a lone GPU with room for the whole step. */
static bool wants_longest_tasks(const tg_draft *draft, const staged *tile_ops) {
    int lone = draft->mesh.places[0].device;
    const tg_device *device = &draft->mesh.machine->devices[lone];
    if (device->kind == TG_DEVICE_CPU || draft->options->releases_all || draft->needs_short_tasks)
        return false;
    for (int j = 0; j < draft->tile_op_count; j++)
        if (tg_place_of(&draft->mesh, draft->tile_ops[j].part).device != lone) return false;
    return peak_with_longest_tasks(draft, tile_ops) + tg_workspaces_of_worker(draft, lone) <=
           device->memory;
}

static int by_first_tile_op(const void *a, const void *b) {
    const tg_draft_task *first = a;
    const tg_draft_task *second = b;
    return first->micro_batch != second->micro_batch ? first->micro_batch - second->micro_batch
                                                     : first->tile_ops[0] - second->tile_ops[0];
}

void tg_merge_tile_ops(tg_draft *draft) {
    staged *tile_ops = earliest_stages(draft);
    const prospect *prospects = prospects_of_tile_ops(draft);
    /* With several devices, sinking would make a tile op wait for the transfers that its user
     * needs. */
    if (!draft->mesh.spans_devices) sink_to_users(draft, prospects, tile_ops);
    qsort(tile_ops, (size_t)draft->tile_op_count, sizeof *tile_ops, by_stage);

    int *sequence = TG_NEW(draft->arena, int, draft->tile_op_count);
    draft->tasks = TG_NEW(draft->arena, tg_draft_task, draft->tile_op_count);
    const double *times = times_of_tile_ops(draft);
    draft->has_longest_tasks = wants_longest_tasks(draft, tile_ops);
    tg_draft_task *task = NULL;
    double bytes = 0;
    const bool *hands_over = find_handovers(draft);
    bool is_awaited = false;
    for (int s = 0; s < draft->tile_op_count; s++) {
        const tg_tile_op *tile_op = &draft->tile_ops[tile_ops[s].tile_op];
        sequence[s] = tile_ops[s].tile_op;
        if (!task || !draft->options->fusion || draft->plan->is_task_parallel ||
            starts_stretch(tile_ops, s) || (is_awaited && tile_op->time > LONG_ENOUGH) ||
            (!draft->has_longest_tasks &&
             (!joins(draft, tile_ops[s].tile_op, task, prospects) ||
              !suits_memory(draft, task, tile_ops[s].tile_op, bytes, times)))) {
            tg_place place = tg_place_of(&draft->mesh, tile_op->part);
            bytes = 0;
            is_awaited = false;
            task = &draft->tasks[draft->task_count++];
            *task = (tg_draft_task){.tile_ops = &sequence[s],
                                    .micro_batch = tile_op->micro_batch,
                                    .device = place.device,
                                    .worker = place.worker};
        }
        task->tile_op_count++;
        task->duration += tile_op->time;
        bytes += tile_op->bytes;
        is_awaited |= hands_over[tile_ops[s].tile_op];
    }
    qsort(draft->tasks, (size_t)draft->task_count, sizeof *draft->tasks, by_first_tile_op);
}
