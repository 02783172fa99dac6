/* A move is a StarPU task that runs nowhere: it only has its buffers brought to a memory node. So
 * it waits for their writers as any task does, and no worker is held up by it. */
#include "runtime/exec/moves.h"

#include "runtime/base/array.h"
#include "runtime/exec/priority.h"
#include "runtime/platform/this_machine.h"
#include "runtime/platform/wait.h"

#include <stdlib.h>

_Static_assert(TG_MOVE_SLOTS <= STARPU_NMAXBUFS, "a codelet must be able to name a node for each");

/* The StarPU tasks of a replay, and then its releases, which are kept from being freed so that
 * later tasks can be made to depend on them. */
typedef TG_ARRAY(struct starpu_task *) held_tasks;

static struct {
    bool are_wanted;
    int nodes[TG_MAX_OWN_DEVICES]; /* this and `last` are by tg_place_among_own */
    struct starpu_codelet bringing[STARPU_MAXNODES];
    struct starpu_codelet waiting;
    int next_move;
    tg_monitor monitor;
    held_tasks held;
    /* Those of the last replay to have held any, with its plan and each device's last task. */
    held_tasks earlier;
    uint64_t earlier_plan;
    struct starpu_task *last[TG_MAX_OWN_DEVICES];
} moves;

void tg_moves_start(bool are_wanted) {
    moves.are_wanted = are_wanted;
    tg_monitor_init(&moves.monitor);
    moves.waiting =
        (struct starpu_codelet){.where = STARPU_NOWHERE, .nbuffers = STARPU_VARIABLE_NBUFFERS};
    for (int node = 0; node < STARPU_MAXNODES; node++) {
        moves.bringing[node] = moves.waiting;
        moves.bringing[node].specific_nodes = 1;
        for (int b = 0; b < TG_MOVE_SLOTS; b++) moves.bringing[node].nodes[b] = node;
    }
    for (unsigned worker = 0; worker < starpu_worker_get_count(); worker++)
        moves.nodes[tg_place_among_own(tg_device_of_worker((int)worker))] =
            (int)starpu_worker_get_memory_node(worker);
}

bool tg_moves_are_wanted(void) {
    return moves.are_wanted;
}

static void let_go_of_earlier(void) {
    for (size_t h = 0; h < moves.earlier.count; h++)
        if (moves.earlier.items[h]) starpu_task_set_destroy(moves.earlier.items[h]);
    moves.earlier.count = 0;
    for (int device = 0; device < TG_MAX_OWN_DEVICES; device++) moves.last[device] = NULL;
}

void tg_moves_stop(void) {
    let_go_of_earlier();
    free(moves.held.items);
    free(moves.earlier.items);
    moves.held = moves.earlier = (held_tasks){0};
    tg_monitor_destroy(&moves.monitor);
}

bool tg_moves_reserve(const tg_plan *plan) {
    moves.next_move = 0;
    moves.held.count = 0;
    bool has_releases = false;
    for (int d = 0; d < tg_this_machine()->device_count; d++)
        has_releases |= plan->is_short_of_memory[d];
    if (!moves.are_wanted || !has_releases) return true;
    size_t count = (size_t)plan->task_count + (size_t)plan->move_count;
    if (!TG_RESERVE(moves.held, count)) return false;
    while (moves.held.count < count) moves.held.items[moves.held.count++] = NULL;
    return true;
}

/* StarPU counts a dependency twice if it is declared while the earlier task is releasing its
 * successors. So each held task clears its callback's argument just before that, and `follow` then
 * declares no dependency on it. */
static void mark_as_ended(void *argument) {
    struct starpu_task *task = argument;
    tg_monitor_enter(&moves.monitor);
    task->epilogue_callback_arg = NULL;
    tg_monitor_leave(&moves.monitor);
}

static void hold(int number, struct starpu_task *task, void (*epilogue)(void *)) {
    task->destroy = 0;
    task->epilogue_callback_func = epilogue;
    task->epilogue_callback_arg = task;
    moves.held.items[number] = task;
}

static void follow(struct starpu_task *task, struct starpu_task *held) {
    tg_monitor_enter(&moves.monitor);
    if (held && held->epilogue_callback_arg) starpu_task_declare_deps_array(task, 1, &held);
    tg_monitor_leave(&moves.monitor);
}

/* Has `task` wait until the GPU has room for the planned task number `t`. */
static void wait_for_room_of(const tg_plan *plan, int t, struct starpu_task *task) {
    const tg_plan_task *planned = &plan->tasks[t];
    follow(task, planned->previous < 0 ? moves.last[tg_place_among_own(planned->device)]
                                       : moves.held.items[planned->previous]);
    bool repeats = moves.earlier_plan == plan->identity && moves.earlier.count == moves.held.count;
    for (int m = planned->first_release; m >= 0; m = plan->moves[m].next_release) {
        const tg_plan_move *release = &plan->moves[m];
        int number = release->kind == TG_DISCARD ? release->position - 1 : plan->task_count + m;
        if (!tg_ends_in_next_replay(plan, release))
            follow(task, moves.held.items[number]);
        else if (repeats)
            follow(task, moves.earlier.items[number]);
    }
}

static bool is_only_copy(starpu_data_handle_t handle, unsigned node) {
    int is_valid = 0;
    for (unsigned other = 0; other < starpu_memory_nodes_get_count() && !is_valid; other++)
        if (other != node) starpu_data_query_status(handle, (int)other, NULL, &is_valid, NULL);
    return !is_valid;
}

/* Drops the GPU's copies of a move's buffers. A copy that is the only one would have to be written
 * back while this thread waits, and one in use cannot go at all. Either is left for StarPU to evict
 * when it must. */
static void evict(void *argument) {
    struct starpu_task *move = argument;
    unsigned node = (unsigned)*(const int *)move->cl_arg;
    for (int b = 0; b < move->nbuffers; b++)
        if (!is_only_copy(move->handles[b], node))
            starpu_data_evict_from_node(move->handles[b], node);
    tg_note_host_waiting(-1);
    mark_as_ended(move);
}

/* StarPU ignores the priority of a task that runs nowhere when it requests that task's copies. But
 * it takes over a prefetch that has been requested just before, and keeps the priority of that. */
static void request_copies(void *argument) {
    struct starpu_task *move = argument;
    starpu_idle_prefetch_task_input_on_node_prio(move, (unsigned)move->cl->nodes[0],
                                                 move->priority);
}

static void submit_move(const tg_replay *replay, tg_buffer *const *buffers, int m,
                        struct starpu_task *next) {
    const tg_plan *plan = replay->plan;
    const tg_plan_move *move = &plan->moves[m];
    if (move->kind == TG_DISCARD) {
        for (int s = 0; s < move->slot_count; s++)
            starpu_data_invalidate_submit(buffers[move->slots[s]]->handle);
        return;
    }
    int *node = &moves.nodes[tg_place_among_own(move->device)];
    struct starpu_task *task = starpu_task_create();
    task->priority = tg_priority_of_turn(replay, move->turn);
    task->cl = move->kind == TG_DROP
                   ? &moves.waiting
                   : &moves.bringing[move->kind == TG_FETCH ? *node : STARPU_MAIN_RAM];
    for (; task->nbuffers < move->slot_count; task->nbuffers++) {
        task->handles[task->nbuffers] = buffers[move->slots[task->nbuffers]]->handle;
        task->modes[task->nbuffers] = STARPU_R;
    }
    if (move->kind != TG_DROP) {
        task->prologue_callback_pop_func = request_copies;
        task->prologue_callback_pop_arg = task;
    }
    if (move->kind == TG_FETCH) {
        if (move->partner >= 0) wait_for_room_of(plan, move->partner, task);
        if (next) starpu_task_declare_deps_array(next, 1, &task);
    } else {
        task->cl_arg = node;
        follow(task, moves.held.items[move->position - 1]);
        hold(plan->task_count + m, task, evict);
        tg_note_host_waiting(+1);
    }
    /* StarPU refuses only a task that no worker can run, and this one needs none. */
    (void)!starpu_task_submit(task);
}

static void end_replay(const tg_plan *plan) {
    if (moves.held.count == 0) return;
    let_go_of_earlier();
    held_tasks emptied = moves.earlier;
    moves.earlier = moves.held;
    moves.held = emptied;
    moves.earlier_plan = plan->identity;
    for (int t = 0; t < plan->task_count; t++)
        if (moves.earlier.items[t])
            moves.last[tg_place_among_own(plan->tasks[t].device)] = moves.earlier.items[t];
}

void tg_submit_moves(const tg_replay *replay, tg_buffer *const *buffers, int position,
                     struct starpu_task *task) {
    if (!moves.are_wanted) return;
    const tg_plan *plan = replay->plan;
    for (; moves.next_move < plan->move_count && plan->moves[moves.next_move].position == position;
         moves.next_move++)
        if (tg_place_among_own(plan->moves[moves.next_move].device) >= 0)
            submit_move(replay, buffers, moves.next_move, task);
    if (position == plan->task_count) end_replay(plan);
    if (!task || moves.held.count == 0) return;
    if (plan->is_short_of_memory[plan->tasks[position].device])
        wait_for_room_of(plan, position, task);
    hold(position, task, mark_as_ended);
}
