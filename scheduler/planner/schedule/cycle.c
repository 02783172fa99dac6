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

/* The soonest of the dates at which the item and those that wait for it in the cycle are due. */
static int soonest_due(const tg_cycle *cycle, const int *due, int item) {
    int64_t soonest = due[item];
    for (int s = 0; s < cycle->in_step[item].count; s++)
        if (tg_waits_in_cycle(cycle, item, cycle->in_step[item].items[s]))
            soonest = tg_min64(soonest, due[cycle->in_step[item].items[s]]);
    for (int s = 0; s < cycle->in_next_step[item].count; s++)
        soonest = tg_min64(soonest, due[cycle->in_next_step[item].items[s]]);
    return (int)soonest;
}

static bool is_on_gpu(const tg_draft *draft, int item) {
    return item < draft->task_count &&
           draft->options->machine->devices[draft->tasks[item].device].kind != TG_DEVICE_CPU;
}

/* Whether the item only supplies the GPUs' work. A GPU that relays a weight does that too. */
static bool is_supplier(const tg_draft *draft, int item) {
    if (!is_on_gpu(draft, item)) return true;
    const tg_draft_task *task = &draft->tasks[item];
    for (int j = 0; j < task->tile_op_count; j++)
        if (!draft->tile_ops[task->tile_ops[j]].is_shared) return false;
    return true;
}

/* For a task of the cores, the first of the GPUs' tasks to need it, directly or through other
 * suppliers. For a GPU's task, its own number. */
static int *due_dates(const tg_draft *draft, const tg_cycle *cycle) {
    int *due = TG_NEW(draft->arena, int, cycle->count);
    tg_numbers suppliers = {0};
    for (int item = cycle->count - 1; item >= 0; item--) {
        bool supplies = is_supplier(draft, item);
        due[item] = supplies ? draft->task_count : item;
        if (supplies) tg_add_number(draft->arena, &suppliers, item);
    }
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (const int *item = suppliers.items; item < suppliers.items + suppliers.count; item++) {
            int soonest = soonest_due(cycle, due, *item);
            has_changed |= soonest < due[*item];
            due[*item] = soonest;
        }
    }
    for (int t = 0; t < draft->task_count; t++)
        if (is_on_gpu(draft, t)) due[t] = t;
    return due;
}

static int by_due_date(const void *a, const void *b, void *dates) {
    const int *due = dates;
    int first = *(const int *)a;
    int second = *(const int *)b;
    return due[first] != due[second] ? due[first] - due[second] : first - second;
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
