/* Gives the scheduled tasks the workers and the order of a placement.
 *
 * The tile ops' dependencies and transfers are first inferred again, from the buffers that whole
 * tasks use: the old transfers were for other devices, and some of the old dependencies only
 * steered the planner's order. Each task then also waits for the one before it on its worker. That
 * leaves list scheduling no choice, so it only finds the tasks' starts and one order for all of
 * them. */
#include "scheduler/planner/core/tile_ops.h"
#include "scheduler/planner/schedule/schedule.h"

#include <stdio.h>

enum { MOST_WAITS_SHOWN = 4 };

typedef struct {
    int count;
    int *items;
} list;

typedef struct {
    const tg_placed_task *placed;
    list needs;   /* the tasks that it waits for because of their data */
    int previous; /* on its worker, or TG_NONE */
    /* For the search for a cycle: how many of its waits have been looked at, and whether it is on
     * the path at hand. */
    int waits_seen;
    bool is_on_path;
} task_order;

typedef struct {
    int writer;
    list readers; /* since that write */
    int home;     /* the device that has its content, or TG_NONE if that is unknown */
} buffer_history;

typedef struct {
    tg_draft *draft;
    const tg_placement *placement;
    task_order *tasks; /* by number, which is their place in the draft */
    buffer_history *buffers;
} placer;

static void add_once(tg_arena *arena, list *numbers, int number) {
    if (numbers->count == 0 || numbers->items[numbers->count - 1] != number)
        *TG_APPEND(arena, numbers->items, numbers->count) = number;
}

/* The new device needs the task's workspaces and, if it is unlike the old, takes another time. */
static void move_task(tg_draft *draft, tg_draft_task *task, int to) {
    const tg_device *devices = draft->mesh.machine->devices;
    bool keeps_time = tg_are_alike(&devices[task->device], &devices[to]);
    for (int j = 0; j < task->tile_op_count; j++) {
        const tg_tile_op *tile_op = &draft->tile_ops[task->tile_ops[j]];
        for (int c = 0; c < tile_op->call_count; c++) {
            tg_plan_call *call = &draft->calls[tile_op->first_call + c];
            /* The calls of a shared launch become neighbours only in the finished plan, so here
             * each is priced alone. */
            tg_plan_call alone = *call;
            alone.calls_in_launch = alone.place_in_launch = 0;
            tg_account account;
            tg_account_of(&alone, &devices[to], false, &account);
            for (tg_workspace_use use = 0; use < TG_WORKSPACE_COUNT; use++)
                tg_note_workspace(draft, to, use, account.workspace_bytes[use]);
            if (call->calls_in_launch > 0 && devices[to].kind == TG_DEVICE_CUDA)
                tg_note_workspace(draft, to, TG_FOR_KERNEL,
                                  draft->workspace_bytes[task->device][TG_FOR_KERNEL]);
            if (keeps_time) continue;
            double time = tg_call_time(&devices[to], &alone, &account);
            if (call->place_in_launch > 0 && devices[to].kind == TG_DEVICE_CUDA)
                time -= devices[to].kernel_time;
            task->duration += time - call->time;
            call->time = time;
        }
    }
    task->device = to;
}

static void assign_workers(placer *self) {
    tg_draft *draft = self->draft;
    /* By device and worker: the number of its latest task, plus one. */
    int **last_on = TG_NEW(draft->arena, int *, draft->plan->device_count);
    for (int d = 0; d < draft->mesh.machine->device_count; d++)
        last_on[d] = TG_NEW(draft->arena, int, draft->mesh.machine->devices[d].workers);
    for (int p = 0; p < self->placement->task_count; p++) {
        const tg_placed_task *placed = &self->placement->tasks[p];
        tg_draft_task *task = &draft->tasks[placed->number];
        if (task->device != placed->device) move_task(draft, task, placed->device);
        task->worker = placed->worker;
        task->number = placed->number;
        task->micro_batch = 0; /* the placement's order also says when each micro-batch begins */
        int *last = &last_on[placed->device][placed->worker];
        self->tasks[placed->number] = (task_order){.placed = placed, .previous = *last - 1};
        *last = placed->number + 1;
    }
}

typedef void access_visitor(placer *self, int t, int buffer, bool writes);

static void visit_accesses(placer *self, access_visitor *visit) {
    const tg_draft *draft = self->draft;
    for (int t = 0; t < draft->task_count; t++)
        for (int j = 0; j < draft->tasks[t].tile_op_count; j++) {
            const tg_tile_op *tile_op = &draft->tile_ops[draft->tasks[t].tile_ops[j]];
            const tg_plan_call *calls = &draft->calls[tile_op->first_call];
            for (const tg_plan_call *call = calls; call < calls + tile_op->call_count; call++)
                for (int k = 0; k < call->input_count + call->output_count; k++)
                    if (call->operands[k].access != TG_NO_DATA)
                        visit(self, t, call->operands[k].access, k >= call->input_count);
        }
}

/* An input that the plan updates, such as a weight, lies where the step before updated it. */
static void note_home(placer *self, int t, int buffer, bool writes) {
    if (writes && self->draft->buffers[buffer].input != TG_NONE)
        self->buffers[buffer].home = self->draft->tasks[t].device;
}

/* A task's first tile op stands for all of it in dependencies and transfers. */
static int first_tile_op(const tg_draft *draft, int t) {
    return t == TG_NONE ? TG_NONE : draft->tasks[t].tile_ops[0];
}

static void note_transfer(placer *self, int t, int buffer) {
    tg_draft *draft = self->draft;
    const buffer_history *history = &self->buffers[buffer];
    int to = draft->tasks[t].device;
    if (history->home == TG_NONE || history->home == to) return;
    for (int r = history->readers.count - 1; r >= 0; r--)
        if (draft->tasks[history->readers.items[r]].device == to) return;
    *TG_APPEND(draft->arena, draft->transfers, draft->transfer_count) =
        (tg_draft_transfer){.from_tile_op = first_tile_op(draft, history->writer),
                            .to_tile_op = first_tile_op(draft, t),
                            .time = tg_transfer_time(draft->mesh.machine, history->home, to,
                                                     (double)draft->buffers[buffer].bytes),
                            .buffer = buffer};
}

static void need(placer *self, int t, int earlier) {
    if (earlier != TG_NONE && earlier != t)
        add_once(self->draft->arena, &self->tasks[t].needs, earlier);
}

static void note_access(placer *self, int t, int buffer, bool writes) {
    buffer_history *history = &self->buffers[buffer];
    need(self, t, history->writer);
    note_transfer(self, t, buffer);
    if (!writes) {
        add_once(self->draft->arena, &history->readers, t);
        return;
    }
    while (history->readers.count > 0)
        need(self, t, history->readers.items[--history->readers.count]);
    history->writer = t;
    history->home = self->draft->tasks[t].device;
}

/* A task's waits are for those that it needs, and last for the one before it on its worker. */
static int wait_count(const task_order *task) {
    return task->needs.count + (task->previous != TG_NONE);
}

static int awaited(const task_order *task, int wait) {
    return wait < task->needs.count ? task->needs.items[wait] : task->previous;
}

static bool waits_for_its_turn(const task_order *task) {
    return task->waits_seen > task->needs.count;
}

/* Each task of `cycle` waits for the next, and the last for the first. The waits for data cannot
 * form a cycle alone, so there are stretches in which tasks wait for their turn on a worker. Each
 * such stretch is told by its ends, since its first task is what the next one's last needs. */
static bool refuse_cycle(const placer *self, const int *cycle, int length) {
    int start = 0;
    while (!waits_for_its_turn(&self->tasks[cycle[start]]) ||
           waits_for_its_turn(&self->tasks[cycle[(start + length - 1) % length]]))
        start++;
    char text[TG_MESSAGE_SIZE] = "";
    int stretches = 0;
    for (int at = 0, used = 0; at < length; stretches++) {
        const task_order *held_up = &self->tasks[cycle[(start + at) % length]];
        while (at < length && waits_for_its_turn(&self->tasks[cycle[(start + at) % length]])) at++;
        const tg_placed_task *ahead = self->tasks[cycle[(start + at) % length]].placed;
        while (at < length && !waits_for_its_turn(&self->tasks[cycle[(start + at) % length]])) at++;
        int needed = cycle[(start + at) % length];
        if (stretches >= MOST_WAITS_SHOWN) continue;
        used +=
            snprintf(text + used, sizeof text - (size_t)used,
                     "%stask %d%s%.60s%s comes before task %d on %.32s, but must wait for task %d",
                     used ? "; " : "", ahead->number, *ahead->name ? " (" : "", ahead->name,
                     *ahead->name ? ")" : "", held_up->placed->number, ahead->worker_name, needed);
    }
    return TG_REFUSE_PLACEMENT(self->placement, "%s: %s%s",
                               stretches == 1 ? "its order contradicts the dependencies"
                                              : "its order would deadlock",
                               text, stretches > MOST_WAITS_SHOWN ? "; and so on" : "");
}

/* A depth-first search along the waits. False after refusing the first cycle. */
static bool check_order(placer *self) {
    int *path = TG_NEW(self->draft->arena, int, self->draft->task_count);
    for (int first = 0; first < self->draft->task_count; first++) {
        path[0] = first;
        for (int depth = 1; depth > 0;) {
            task_order *task = &self->tasks[path[depth - 1]];
            task->is_on_path = task->waits_seen < wait_count(task);
            if (!task->is_on_path) {
                depth--;
                continue;
            }
            int next = awaited(task, task->waits_seen++);
            if (!self->tasks[next].is_on_path) {
                path[depth++] = next;
                continue;
            }
            int start = 0;
            while (path[start] != next) start++;
            return refuse_cycle(self, path + start, depth - start);
        }
    }
    return true;
}

static void replace_dependencies(const placer *self) {
    tg_draft *draft = self->draft;
    for (int j = 0; j < draft->tile_op_count; j++) draft->tile_ops[j].dependency_count = 0;
    for (int t = 0; t < draft->task_count; t++) {
        tg_tile_op *first = &draft->tile_ops[first_tile_op(draft, t)];
        first->dependency_count = wait_count(&self->tasks[t]);
        first->dependencies = TG_NEW(draft->arena, int, first->dependency_count);
        for (int w = 0; w < first->dependency_count; w++)
            first->dependencies[w] = first_tile_op(draft, awaited(&self->tasks[t], w));
    }
}

bool tg_fix_order(tg_draft *draft, const tg_placement *placement) {
    placer self = {.draft = draft,
                   .placement = placement,
                   .tasks = TG_NEW(draft->arena, task_order, draft->task_count),
                   .buffers = TG_NEW(draft->arena, buffer_history, draft->buffer_count)};
    for (int b = 0; b < draft->buffer_count; b++)
        self.buffers[b] = (buffer_history){.writer = TG_NONE, .home = TG_NONE};
    assign_workers(&self);
    draft->transfers = NULL;
    draft->transfer_count = 0;
    visit_accesses(&self, note_home);
    visit_accesses(&self, note_access);
    if (!check_order(&self)) return false;
    replace_dependencies(&self);
    tg_schedule_tasks(draft);
    return true;
}
