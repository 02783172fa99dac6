/* Finds the dependencies between tasks and transfers, and the work that is carried. */
#include "scheduler/planner/schedule/cycle.h"

#include <stdlib.h>

static void add_edge(const tg_draft *draft, tg_numbers *edges, int earlier, int later) {
    tg_numbers *successors = &edges[earlier];
    if (earlier != later &&
        (successors->count == 0 || successors->items[successors->count - 1] != later))
        tg_add_number(draft->arena, successors, later);
}

static void link_within_step(const tg_draft *draft, tg_cycle *cycle) {
    const int *task_of = cycle->task_of_tile_op;
    for (int j = 0; j < draft->tile_op_count; j++)
        for (int d = 0; d < draft->tile_ops[j].dependency_count; d++)
            add_edge(draft, cycle->in_step, task_of[draft->tile_ops[j].dependencies[d]],
                     task_of[j]);
    for (int t = 0; t < draft->transfer_count; t++) {
        const tg_draft_transfer *transfer = &draft->transfers[t];
        if (transfer->from_tile_op != TG_NONE)
            add_edge(draft, cycle->in_step, task_of[transfer->from_tile_op], draft->task_count + t);
        add_edge(draft, cycle->in_step, draft->task_count + t, task_of[transfer->to_tile_op]);
    }
}

/* The last tile op of the backward pass, if GPUs have a part in that pass. Otherwise TG_NONE. */
static int end_of_backward_pass(const tg_draft *draft, const tg_cycle *cycle) {
    int last = TG_NONE;
    bool uses_gpu = false;
    for (int j = 0; j < draft->tile_op_count; j++) {
        if (draft->tile_ops[j].phase != TG_PHASE_BACKWARD) continue;
        int device = draft->tasks[cycle->task_of_tile_op[j]].device;
        uses_gpu |= draft->options->machine->devices[device].kind != TG_DEVICE_CPU;
        last = j;
    }
    return uses_gpu ? last : TG_NONE;
}

static bool has_only_carried_successors(const tg_cycle *cycle, int item) {
    for (int s = 0; s < cycle->in_step[item].count; s++)
        if (!cycle->is_carried[cycle->in_step[item].items[s]]) return false;
    return true;
}

/* Carries the cores' tasks that come after the backward pass, unless a GPU's task of the same step
 * needs them. A GPU's own updates are not carried, since it would have to make them in any case.
 * Returns whether anything may be carried. */
static bool find_carried(const tg_draft *draft, tg_cycle *cycle) {
    int last = end_of_backward_pass(draft, cycle);
    if (last == TG_NONE) return false;
    bool has_any = false;
    for (int t = 0; t < draft->task_count; t++) {
        const tg_draft_task *task = &draft->tasks[t];
        cycle->is_carried[t] =
            draft->options->machine->devices[task->device].kind == TG_DEVICE_CPU &&
            task->tile_ops[0] > last;
        has_any |= cycle->is_carried[t];
    }
    for (bool has_changed = has_any; has_changed;) {
        has_changed = false;
        for (int t = 0; t < draft->transfer_count; t++) {
            const tg_draft_transfer *transfer = &draft->transfers[t];
            cycle->is_carried[draft->task_count + t] =
                transfer->from_tile_op != TG_NONE &&
                cycle->is_carried[cycle->task_of_tile_op[transfer->from_tile_op]] &&
                cycle->is_carried[cycle->task_of_tile_op[transfer->to_tile_op]];
        }
        for (int t = draft->task_count - 1; t >= 0; t--) {
            if (!cycle->is_carried[t] || has_only_carried_successors(cycle, t)) continue;
            cycle->is_carried[t] = false;
            has_changed = true;
        }
    }
    return has_any;
}

/* If a carried task updates the buffer, the item waits for that task of the step before. */
static void follow_update(const tg_draft *draft, tg_cycle *cycle, int b, int item) {
    if (b == TG_NO_DATA || cycle->is_carried[item]) return;
    const tg_draft_buffer *buffer = &draft->buffers[b];
    if (buffer->input == TG_NONE || buffer->writer == TG_NONE) return;
    int updater = cycle->task_of_tile_op[buffer->writer];
    if (cycle->is_carried[updater]) add_edge(draft, cycle->in_next_step, updater, item);
}

static void link_to_next_step(const tg_draft *draft, tg_cycle *cycle) {
    for (int j = 0; j < draft->tile_op_count; j++) {
        const tg_plan_call *calls = &draft->calls[draft->tile_ops[j].first_call];
        for (const tg_plan_call *call = calls; call < calls + draft->tile_ops[j].call_count; call++)
            for (int i = 0; i < call->input_count; i++)
                follow_update(draft, cycle, call->operands[i].access, cycle->task_of_tile_op[j]);
    }
    for (int t = 0; t < draft->transfer_count; t++)
        if (draft->transfers[t].from_tile_op == TG_NONE)
            follow_update(draft, cycle, draft->transfers[t].buffer, draft->task_count + t);
}

static int least_due(const int *due, const tg_numbers *items, int least) {
    for (int i = 0; i < items->count; i++) least = (int)tg_min64(least, due[items->items[i]]);
    return least;
}

/* For a carried item, the first task of the next step that needs it, directly or not. For any
 * other, the task that it is or feeds. */
static int *due_dates(const tg_draft *draft, const tg_cycle *cycle) {
    int *due = TG_NEW(draft->arena, int, cycle->count);
    for (int item = 0; item < cycle->count; item++)
        due[item] = cycle->is_carried[item]    ? draft->task_count
                    : item < draft->task_count ? item
                                               : cycle->in_step[item].items[0];
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (int item = cycle->count - 1; item >= 0; item--) {
            if (!cycle->is_carried[item]) continue;
            int least = least_due(due, &cycle->in_next_step[item],
                                  least_due(due, &cycle->in_step[item], due[item]));
            has_changed |= least < due[item];
            due[item] = least;
        }
    }
    return due;
}

/* A task that is not carried is due at its own number, and follows the carried ones that it needs.
 */
static int by_due_date(const void *a, const void *b, void *dates) {
    const int *due = dates;
    int first = *(const int *)a;
    int second = *(const int *)b;
    if (due[first] != due[second]) return due[first] - due[second];
    return first == due[first] ? 1 : second == due[second] ? -1 : first - second;
}

tg_cycle tg_cycle_of(const tg_draft *draft) {
    int count = draft->task_count + draft->transfer_count;
    tg_cycle cycle = {.count = count,
                      .task_of_tile_op = tg_tasks_of_tile_ops(draft),
                      .in_step = TG_NEW(draft->arena, tg_numbers, count),
                      .in_next_step = TG_NEW(draft->arena, tg_numbers, count),
                      .is_carried = TG_NEW(draft->arena, bool, count),
                      .by_urgency = TG_NEW(draft->arena, int, count),
                      .urgency = TG_NEW(draft->arena, int, count)};
    link_within_step(draft, &cycle);
    for (int item = 0; item < count; item++) cycle.by_urgency[item] = item;
    if (find_carried(draft, &cycle)) {
        link_to_next_step(draft, &cycle);
        qsort_r(cycle.by_urgency, (size_t)draft->task_count, sizeof(int), by_due_date,
                due_dates(draft, &cycle));
    }
    for (int place = 0; place < count; place++) cycle.urgency[cycle.by_urgency[place]] = place;
    return cycle;
}
