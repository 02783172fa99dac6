#include "runtime/exec/replay.h"

#include "runtime/api/rows.h"
#include "runtime/exec/codelet.h"
#include "runtime/exec/estimate.h"
#include "runtime/exec/moves.h"
#include "runtime/exec/priority.h"
#include "runtime/exec/ranks/routes.h"
#include "runtime/exec/unchecked.h"
#include "runtime/exec/workers.h"
#include "runtime/memory/tile_interface.h"
#include "runtime/platform/journal.h"
#include "runtime/platform/wait.h"

#include <stdlib.h>

/* Enough to keep every worker fed, and few enough that StarPU's lists stay short. */
#define MAX_TASKS_IN_FLIGHT 8192

tg_replay_observer tg_current_observer;

static struct {
    tg_replay *ring[TG_MAX_REPLAYS_IN_FLIGHT]; /* run n is at n % TG_MAX_REPLAYS_IN_FLIGHT */
    tg_fault (*reports)[STARPU_MAXNODES]; /* and so are its reports, one for each memory node */
    _Atomic int64_t submitted;            /* snapshots read it without the graph lock */
    int64_t retired;
    int64_t tasks_submitted;
    TG_ARRAY(tg_buffer *) bound;
    TG_ARRAY(struct starpu_task *) wide_tasks; /* of the replay at hand, the next one last */

    tg_monitor monitor;
    atomic_int tasks_in_flight;
    atomic_int hosts_waiting;
    int64_t wakeups;
} replays;

bool tg_replays_start(void) {
    if (starpu_malloc((void **)&replays.reports,
                      TG_MAX_REPLAYS_IN_FLIGHT * sizeof *replays.reports) != 0) {
        tg_raise_out_of_memory();
        return false;
    }
    replays.submitted = replays.retired = replays.tasks_submitted = 0;
    tg_monitor_init(&replays.monitor);
    return true;
}

void tg_replays_stop(void) {
    tg_drop_unchecked_locked();
    tg_monitor_destroy(&replays.monitor);
    starpu_free_noflag(replays.reports, TG_MAX_REPLAYS_IN_FLIGHT * sizeof *replays.reports);
    free(replays.bound.items);
    replays.bound.items = NULL;
    replays.bound.capacity = 0;
    free(replays.wide_tasks.items);
    replays.wide_tasks.items = NULL;
    replays.wide_tasks.capacity = 0;
}

bool tg_transfers_are_possible(void) {
    return replays.tasks_in_flight > 0 || replays.hosts_waiting > 0;
}

void tg_note_host_waiting(int change) {
    replays.hosts_waiting += change;
}

int64_t tg_tasks_submitted(void) {
    return replays.tasks_submitted;
}

int64_t tg_last_replay(void) {
    return replays.submitted;
}

int64_t tg_last_certain_replay(void) {
    return tg_max64(replays.submitted - TG_MAX_REPLAYS_IN_FLIGHT, 0);
}

static void task_became_ready(void *argument) {
    ((tg_submitted *)argument)->ready = tg_now();
}

static void wake_sleepers(void) {
    tg_monitor_enter(&replays.monitor);
    replays.wakeups++;
    tg_monitor_leave(&replays.monitor);
    tg_monitor_wake(&replays.monitor);
}

/* The replay may be freed as soon as its count reaches zero. */
void tg_note_progress(tg_replay *replay) {
    if (--replay->unfinished == 0) wake_sleepers();
}

static void task_ended(void *argument) {
    tg_submitted *submitted = argument;
    tg_note_task_ended();
    tg_measure(submitted);
    if (submitted->replay->observer.finished) submitted->ended = tg_now();
    if (--replays.tasks_in_flight == MAX_TASKS_IN_FLIGHT / 2) wake_sleepers();
    tg_note_progress(submitted->replay);
}

static int64_t wakeups_so_far(void) {
    tg_monitor_enter(&replays.monitor);
    int64_t wakeups = replays.wakeups;
    tg_monitor_leave(&replays.monitor);
    return wakeups;
}

static void sleep_until_after(int64_t wakeups) {
    tg_activity before = tg_switch_activity(TG_WAITING);
    tg_monitor_enter(&replays.monitor);
    while (replays.wakeups == wakeups) tg_monitor_wait(&replays.monitor);
    tg_monitor_leave(&replays.monitor);
    tg_switch_activity(before);
}

void tg_replay_free(tg_replay *replay) {
    tg_plan_unref(replay->plan);
    free(replay);
}

static void retire_finished_replays(void) {
    while (replays.retired < replays.submitted) {
        tg_replay *replay = replays.ring[(replays.retired + 1) % TG_MAX_REPLAYS_IN_FLIGHT];
        if (replay->unfinished > 0) return;
        if (replay->observer.finished) replay->observer.finished(replay);
        tg_outcome_settle(replay->outcome);
        tg_outcome_unref(replay->outcome);
        if (!replay->is_kept) tg_replay_free(replay);
        replays.retired++;
    }
}

void tg_wait_for_replay(int64_t number) {
    for (;;) {
        int64_t wakeups = wakeups_so_far();
        retire_finished_replays();
        if (replays.retired >= number) return;
        tg_graph_unlock();
        sleep_until_after(wakeups);
        tg_graph_lock();
    }
}

void tg_lock_for_submitting(void) {
    tg_graph_lock();
    retire_finished_replays();
    while (replays.submitted - replays.retired == TG_MAX_REPLAYS_IN_FLIGHT)
        tg_wait_for_replay(replays.retired + 1);
}

void tg_finish_replays(void) {
    tg_wait_for_replay(replays.submitted);
}

static void wait_for_room(void) {
    if (replays.tasks_in_flight < MAX_TASKS_IN_FLIGHT) return;
    starpu_do_schedule();
    tg_activity before = tg_switch_activity(TG_WAITING);
    tg_monitor_enter(&replays.monitor);
    while (replays.tasks_in_flight > MAX_TASKS_IN_FLIGHT / 2) tg_monitor_wait(&replays.monitor);
    tg_monitor_leave(&replays.monitor);
    tg_switch_activity(before);
}

static void add_buffer(struct starpu_task *task, const tg_buffer *buffer,
                       enum starpu_data_access_mode mode) {
    STARPU_TASK_SET_HANDLE(task, buffer->handle, task->nbuffers);
    STARPU_TASK_SET_MODE(task, mode, task->nbuffers);
    task->nbuffers++;
}

static bool is_wide(const tg_plan_task *planned) {
    return planned->access_count >= STARPU_NMAXBUFS;
}

/* A wide task needs memory of ours for its lists of buffers, which StarPU frees with it. They are
 * all made first, since StarPU aborts on reading what a replay that was cut short has not written.
 */
static bool make_wide_tasks(const tg_plan *plan) {
    for (int t = plan->task_count - 1; t >= 0; t--) {
        if (!is_wide(&plan->tasks[t]) || !tg_is_own_task(&plan->tasks[t])) continue;
        if (!TG_RESERVE(replays.wide_tasks, 1)) return false;
        struct starpu_task *task = starpu_task_create();
        replays.wide_tasks.items[replays.wide_tasks.count++] = task;
        size_t count = (size_t)plan->tasks[t].access_count + 1;
        task->dyn_handles = calloc(count, sizeof(starpu_data_handle_t));
        task->dyn_modes = calloc(count, sizeof *task->dyn_modes);
        if (task->dyn_handles && task->dyn_modes) continue;
        tg_raise_out_of_memory();
        return false;
    }
    return true;
}

static void drop_wide_tasks(void) {
    while (replays.wide_tasks.count) {
        struct starpu_task *task = replays.wide_tasks.items[--replays.wide_tasks.count];
        task->destroy = 0;
        starpu_task_destroy(task);
    }
}

static struct starpu_task *make_task(tg_submitted *submitted, const tg_buffer *scratch) {
    const tg_plan_task *planned = submitted->task;
    struct starpu_task *task = is_wide(planned)
                                   ? replays.wide_tasks.items[--replays.wide_tasks.count]
                                   : starpu_task_create();
    task->cl = tg_codelet_for(submitted);
    task->cl_arg = submitted;
    task->name = planned->name;
    task->callback_func = task_ended;
    task->callback_arg = submitted;
    if (submitted->replay->observer.finished) {
        task->prologue_callback_func = task_became_ready;
        task->prologue_callback_arg = submitted;
        submitted->submitted = tg_now();
    }
    task->priority = tg_priority_of(submitted);
    for (int a = 0; a < planned->access_count; a++) {
        int mode = planned->accesses[a].mode;
        add_buffer(task, replays.bound.items[planned->accesses[a].slot],
                   (mode & TG_READ ? STARPU_R : 0) | (mode & TG_WRITE ? STARPU_W : 0));
    }
    if (planned->scratch_bytes > 0) add_buffer(task, scratch, STARPU_SCRATCH);
    return task;
}

static int own_tasks_from(const tg_plan *plan, int first) {
    int count = 0;
    for (int t = first; t < plan->task_count; t++) count += tg_is_own_task(&plan->tasks[t]);
    return count;
}

static void submit_tasks(tg_replay *replay, const tg_buffer *scratch, tg_messages *messages) {
    for (int t = 0; t < replay->plan->task_count; t++) {
        replay->tasks[t] = (tg_submitted){.replay = replay,
                                          .task = &replay->plan->tasks[t],
                                          .sequence = replays.tasks_submitted++};
        tg_messages_post_until(messages, t, tg_priority_of(&replay->tasks[t]));
        if (!tg_is_own_task(replay->tasks[t].task)) {
            tg_submit_moves(replay->plan, replays.bound.items, t, NULL);
            continue;
        }
        wait_for_room();
        struct starpu_task *task = make_task(&replay->tasks[t], scratch);
        replays.tasks_in_flight++;
        tg_submit_moves(replay->plan, replays.bound.items, t, task);
        /* StarPU aborts on a later task that reads what a missing one should have written. */
        if (starpu_task_submit(task) != 0) {
            tg_outcome_fail(replay->outcome, TG_ERROR_DEVICE, "StarPU did not take a task");
            replays.tasks_in_flight--;
            replay->unfinished -= own_tasks_from(replay->plan, t);
            drop_wide_tasks();
            return;
        }
    }
    tg_submit_moves(replay->plan, replays.bound.items, replay->plan->task_count, NULL);
}

/* In reverse, so that the next replay of this plan finds each buffer in the same slot. */
static void unbind(const tg_plan *plan, bool outputs_too) {
    while (replays.bound.count) {
        int s = (int)--replays.bound.count;
        if (s == plan->slot_count ||
            (plan->slots[s].input < 0 && (outputs_too || !plan->slots[s].is_output)))
            tg_pool_give_back(replays.bound.items[s]);
    }
}

/* Fills runs.bound with a buffer for each slot, and then the scratch buffer. */
static bool bind(const tg_plan *plan, const tg_capture *capture) {
    if (!TG_RESERVE(replays.bound, (size_t)plan->slot_count + 1)) return false;
    for (int s = 0; s <= plan->slot_count; s++) {
        const tg_plan_slot *slot = &plan->slots[s];
        tg_buffer *buffer =
            s == plan->slot_count
                ? tg_pool_take(tg_size_class(plan->scratch_bytes), TG_SCRATCH_BUFFER, INT64_MAX)
            : slot->input < 0 ? tg_pool_take(slot->bytes, slot->device, INT64_MAX)
                              : capture->values.items[slot->input].value->stored->tiles[slot->tile];
        if (!buffer) return false;

        replays.bound.items[replays.bound.count++] = buffer;
    }
    int64_t limit = 0;
    for (int d = 0; d < tg_this_machine()->device_count; d++)
        limit += tg_this_machine()->devices[d].memory;
    tg_pool_note_replay(replays.submitted + 1, replays.bound.items, replays.bound.count, limit);
    return true;
}

static tg_value *value_of(const tg_capture *capture, int number) {
    return capture->values.items[number].value;
}

static void unmake_outputs(const tg_plan *plan, const tg_capture *capture, int count) {
    for (int o = 0; o < count; o++) {
        tg_value *value = value_of(capture, plan->outputs[o].value);
        tg_stored_free(value->stored);
        value->stored = NULL;
    }
}

static bool make_outputs(const tg_plan *plan, const tg_capture *capture) {
    for (int o = 0; o < plan->output_count; o++) {
        tg_value *value = value_of(capture, plan->outputs[o].value);
        value->stored = tg_stored_new(&plan->outputs[o].tiling);
        if (value->stored) continue;
        unmake_outputs(plan, capture, o);
        return false;
    }
    return true;
}

static void hand_over_tiles(const tg_replay *replay, const tg_capture *capture) {
    const tg_plan *plan = replay->plan;
    for (int v = 0; v < capture->graph.value_count; v++) {
        if (!capture->graph.values[v].is_stored) continue;
        const tg_stored *stored = value_of(capture, v)->stored;
        tg_outcome_inherit(replay->outcome, stored->outcome, stored->is_exposed);
    }
    for (int i = 0; i < plan->overwritten_count; i++) {
        tg_value *value = value_of(capture, plan->overwritten[i]);
        value->stored->tile_count = 0;
        tg_stored_free(value->stored);
        value->stored = NULL;
    }
    for (int o = 0; o < plan->output_count; o++) {
        const tg_plan_output *output = &plan->outputs[o];
        tg_stored *stored = value_of(capture, output->value)->stored;
        stored->outcome = replay->outcome;
        replay->outcome->references++;
        stored->is_exposed = capture->values.items[output->value].is_exposed;
        for (int64_t t = 0; t < stored->tile_count; t++)
            stored->tiles[t] = output->slots[t] < 0 ? NULL : replays.bound.items[output->slots[t]];
    }
}

static tg_replay *make_replay(tg_plan *plan, const tg_capture *capture) {
    size_t args_at = sizeof(tg_replay) + (size_t)plan->task_count * sizeof(tg_submitted);
    size_t ends_at = args_at + (size_t)plan->arg_count * sizeof(tg_arg);
    size_t buffers_at = ends_at + (size_t)plan->call_count * sizeof(tg_stamp);
    tg_replay *replay = tg_current_observer.finished
                            ? calloc(1, buffers_at + (size_t)plan->slot_count * sizeof(void *))
                            : malloc(ends_at);
    if (!replay) {
        tg_raise_out_of_memory();
        return NULL;
    }
    replay->number = replays.submitted + 1;
    replay->plan = plan;
    replay->args = (tg_arg *)((char *)replay + args_at);
    for (int a = 0; a < plan->arg_count; a++)
        replay->args[a] = capture->args.items[plan->arg_sources[a]];
    replay->observer = tg_current_observer;
    replay->is_kept = false;
    replay->call_ends =
        tg_current_observer.finished ? (tg_stamp *)((char *)replay + ends_at) : NULL;
    replay->buffers =
        tg_current_observer.finished ? (const void **)((char *)replay + buffers_at) : NULL;
    replay->unfinished = own_tasks_from(plan, 0);
    replay->outcome = tg_outcome_new(replay->number, plan,
                                     replays.reports[replay->number % TG_MAX_REPLAYS_IN_FLIGHT]);
    if (replay->outcome) return replay;
    free(replay);
    return NULL;
}

tg_status tg_submit(tg_plan *plan, const tg_capture *capture) {
    tg_replay *replay =
        tg_estimates_prepare(plan) && tg_moves_reserve(plan) ? make_replay(plan, capture) : NULL;
    if (!replay) return TG_ERROR_MEMORY;
    bool has_outputs = make_wide_tasks(plan) && bind(plan, capture) && make_outputs(plan, capture);
    tg_messages *messages = NULL;
    tg_status status = has_outputs ? tg_route_replay(replay, capture, replays.bound.items,
                                                     tg_fill_rows_for(plan, capture), &messages)
                                   : TG_ERROR_MEMORY;
    if (status != TG_OK) {
        if (has_outputs) unmake_outputs(plan, capture, plan->output_count);
        unbind(plan, true);
        drop_wide_tasks();
        tg_outcome_unref(replay->outcome);
        free(replay);
        return status;
    }
    plan->references++;
    replays.ring[++replays.submitted % TG_MAX_REPLAYS_IN_FLIGHT] = replay;
    if (tg_is_training_step(capture)) tg_add_unchecked_locked(replay->outcome, replay->number);
    hand_over_tiles(replay, capture);
    for (int s = 0; s < plan->slot_count && replay->buffers; s++)
        replay->buffers[s] = replays.bound.items[s];
    tg_activity before = tg_switch_activity(TG_SUBMITTING);
    submit_tasks(replay, replays.bound.items[plan->slot_count], messages);
    tg_messages_post_all(messages);
    /* A policy may hold its tasks back until it is told that it has seen them all. */
    starpu_do_schedule();
    tg_switch_activity(before);
    unbind(plan, false);
    if (tg_current_observer.finished && tg_current_observer.submitted)
        tg_current_observer.submitted();
    return TG_OK;
}
