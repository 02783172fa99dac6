#include "runtime/exec/submit.h"

#include "runtime/exec/codelet.h"
#include "runtime/exec/estimate.h"
#include "runtime/exec/host_room.h"
#include "runtime/exec/moves.h"
#include "runtime/exec/priority.h"
#include "runtime/exec/ranks/routes.h"
#include "runtime/exec/row_source.h"
#include "runtime/exec/skipped_rows.h"
#include "runtime/exec/unchecked.h"
#include "runtime/memory/gpu_memory.h"
#include "runtime/memory/tile_interface.h"
#include "runtime/platform/journal.h"
#include "runtime/platform/this_machine.h"
#include "runtime/platform/wait.h"

#include <stdlib.h>

/* The arrays are kept between calls, so that a steady loop does not allocate them. */
static struct {
    int64_t tasks_submitted;
    TG_ARRAY(tg_buffer *) bound; /* each slot's buffer, and then the scratch buffers */
    TG_ARRAY(struct starpu_task *) wide_tasks; /* made ahead of their turn; the next one is last */
} submission;

void tg_submission_start(void) {
    submission.tasks_submitted = 0;
    tg_host_room_start();
}

void tg_submission_stop(void) {
    free(submission.bound.items);
    submission.bound.items = NULL;
    submission.bound.capacity = 0;
    free(submission.wide_tasks.items);
    submission.wide_tasks.items = NULL;
    submission.wide_tasks.capacity = 0;
}

int64_t tg_tasks_submitted(void) {
    return submission.tasks_submitted;
}

static void task_became_ready(void *argument) {
    ((tg_submitted *)argument)->ready = tg_now();
}

static void task_ended(void *argument) {
    tg_submitted *submitted = argument;
    tg_note_task_ended();
    tg_measure(submitted);
    if (submitted->replay->observer.finished) submitted->ended = tg_now();
    tg_count_task_out();
    tg_note_progress(submitted->replay);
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

/* A wide task has more buffers than a starpu_task has room for, and needs memory of ours for their
 * lists, which StarPU frees with it. That is allocated before any task is submitted. A failure
 * halfway through would leave buffers unwritten, and StarPU aborts when a later task reads one. */
static bool make_wide_tasks(const tg_plan *plan) {
    for (int t = plan->task_count - 1; t >= 0; t--) {
        if (!is_wide(&plan->tasks[t]) || !tg_is_own_task(&plan->tasks[t])) continue;
        if (!TG_RESERVE(submission.wide_tasks, 1)) return false;
        struct starpu_task *task = starpu_task_create();
        submission.wide_tasks.items[submission.wide_tasks.count++] = task;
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
    while (submission.wide_tasks.count) {
        struct starpu_task *task = submission.wide_tasks.items[--submission.wide_tasks.count];
        task->destroy = 0;
        starpu_task_destroy(task);
    }
}

/* NULL if the task needs none. */
static const tg_buffer *scratch_of(const tg_plan *plan, const tg_plan_task *task) {
    tg_device_kind kind = tg_this_machine()->devices[task->device].kind;
    return tg_needs_scratch_buffer(plan, task, kind)
               ? submission.bound.items[plan->slot_count + (int)kind]
               : NULL;
}

static struct starpu_task *make_task(tg_submitted *submitted) {
    const tg_plan_task *planned = submitted->task;
    struct starpu_task *task = is_wide(planned)
                                   ? submission.wide_tasks.items[--submission.wide_tasks.count]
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
        add_buffer(task, submission.bound.items[planned->accesses[a].slot],
                   (mode & TG_READ ? STARPU_R : 0) | (mode & TG_WRITE ? STARPU_W : 0));
    }
    const tg_buffer *scratch = scratch_of(submitted->replay->plan, planned);
    if (scratch) add_buffer(task, scratch, STARPU_SCRATCH);
    return task;
}

static int own_tasks_from(const tg_plan *plan, int first) {
    int count = 0;
    for (int t = first; t < plan->task_count; t++) count += tg_is_own_task(&plan->tasks[t]);
    return count;
}

static void submit_tasks(tg_replay *replay, tg_messages *messages) {
    for (int t = 0; t < replay->plan->task_count; t++) {
        replay->tasks[t] = (tg_submitted){.replay = replay,
                                          .task = &replay->plan->tasks[t],
                                          .sequence = submission.tasks_submitted++};
        tg_messages_post_until(messages, t, tg_priority_of(&replay->tasks[t]));
        if (!tg_is_own_task(replay->tasks[t].task)) {
            tg_submit_moves(replay, submission.bound.items, t, NULL);
            continue;
        }
        tg_count_task_in();
        struct starpu_task *task = make_task(&replay->tasks[t]);
        tg_submit_moves(replay, submission.bound.items, t, task);
        /* StarPU aborts on a later task that reads what a missing one should have written. */
        if (starpu_task_submit(task) != 0) {
            tg_outcome_fail(replay->outcome, TG_ERROR_DEVICE, "StarPU did not take a task");
            tg_count_task_out();
            replay->unfinished -= own_tasks_from(replay->plan, t);
            drop_wide_tasks();
            return;
        }
    }
    tg_submit_moves(replay, submission.bound.items, replay->plan->task_count, NULL);
}

/* Gives the buffers back to the pool. It does so in reverse, so that the next replay of this plan
 * finds each buffer in the same slot. */
static void unbind(const tg_plan *plan, bool outputs_too) {
    while (submission.bound.count) {
        int s = (int)--submission.bound.count;
        if (s >= plan->slot_count ||
            (plan->slots[s].input < 0 && (outputs_too || !plan->slots[s].is_output)) ||
            (plan->slots[s].is_spent && !outputs_too))
            tg_pool_give_back(submission.bound.items[s]);
    }
}

/* The bytes that the pool may hold before its idle buffers must go. A GPU that they crowded would
 * evict them, and so write their dead contents to the host. What an earlier plan has offloaded also
 * stays on the host for as long as its buffers do, and the host need only have room for one plan.
 */
static int64_t limit_of_pool(const tg_plan *plan) {
    if (plan->offloaded_bytes > 0) return 0;
    const tg_machine *machine = tg_this_machine();
    int64_t limit = 0, in_use = 0;
    for (int d = 0; d < machine->device_count; d++) limit += machine->devices[d].memory;
    for (size_t b = 0; b < submission.bound.count; b++) in_use += submission.bound.items[b]->bytes;
    for (int d = 0; d < machine->device_count; d++)
        if (machine->devices[d].kind == TG_DEVICE_CUDA)
            limit = tg_min64(limit, in_use + machine->devices[d].memory - plan->peak_bytes[d]);
    return limit;
}

/* Its size is the one that the plan has counted, and is not rounded up to a size class. */
static tg_buffer *take_scratch_buffer(const tg_plan *plan, tg_device_kind kind) {
    int64_t bytes = tg_scratch_buffer_bytes(plan, kind);
    return tg_pool_take(tg_max64(bytes, tg_size_class(0)), TG_SCRATCH_BUFFER, INT64_MAX);
}

/* Fills submission.bound with a buffer for each slot, and then a scratch buffer for the cores and,
 * if there are any, one for the GPUs. A slot that is an input gets that tile's own buffer, and the
 * others get theirs from the pool. */
static bool bind(const tg_plan *plan, const tg_capture *capture) {
    int count = plan->slot_count + 1 + (tg_this_machine()->devices->kind == TG_DEVICE_CUDA);
    if (!TG_RESERVE(submission.bound, (size_t)count)) return false;
    for (int s = 0; s < count; s++) {
        const tg_plan_slot *slot = s < plan->slot_count ? &plan->slots[s] : NULL;
        tg_buffer *buffer =
            !slot             ? take_scratch_buffer(plan, (tg_device_kind)(s - plan->slot_count))
            : slot->input < 0 ? tg_pool_take(slot->bytes, slot->device, INT64_MAX)
                              : capture->values.items[slot->input].value->stored->tiles[slot->tile];
        if (!buffer) return false;

        submission.bound.items[submission.bound.count++] = buffer;
    }
    tg_pool_note_replay(tg_last_replay() + 1, submission.bound.items, submission.bound.count,
                        limit_of_pool(plan));
    tg_gpu_memory_expect(plan->peak_bytes + tg_first_own_gpu());
    return true;
}

/* An idle buffer keeps its copy on the host, whatever the next plan uses it for. So near the limit
 * a new plan gets new buffers. */
static bool bind_within_limit(const tg_plan *plan, const tg_capture *capture) {
    int64_t pooled = tg_pool_bytes();
    if (!bind(plan, capture)) return false;
    if (!tg_host_needs_clearing_for(plan, tg_is_training_step(capture), tg_pool_bytes() > pooled))
        return true;
    unbind(plan, true);
    tg_clear_host_for(plan, capture);
    return bind(plan, capture);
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

/* Makes the replay inherit the failures of its inputs, takes the tiles from the values that it
 * overwrites, and gives its outputs theirs. */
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
            stored->tiles[t] =
                output->slots[t] < 0 ? NULL : submission.bound.items[output->slots[t]];
    }
}

static tg_status prepare_inputs(tg_replay *replay, const tg_capture *capture) {
    tg_status status = tg_fill_rows_for(replay->plan, capture);
    return status == TG_OK ? tg_count_skipped_rows(replay, capture) : status;
}

tg_status tg_submit(tg_plan *plan, const tg_capture *capture) {
    tg_replay *replay = tg_estimates_prepare(plan) && tg_moves_reserve(plan)
                            ? tg_replay_new(plan, capture->args.items)
                            : NULL;
    if (!replay) return TG_ERROR_MEMORY;
    replay->first_task = submission.tasks_submitted;
    replay->unfinished = own_tasks_from(plan, 0);
    bool has_outputs =
        make_wide_tasks(plan) && bind_within_limit(plan, capture) && make_outputs(plan, capture);
    tg_messages *messages = NULL;
    tg_status status = has_outputs ? tg_route_replay(replay, capture, submission.bound.items,
                                                     prepare_inputs(replay, capture), &messages)
                                   : TG_ERROR_MEMORY;
    if (status != TG_OK) {
        if (has_outputs) unmake_outputs(plan, capture, plan->output_count);
        unbind(plan, true);
        drop_wide_tasks();
        tg_replay_abandon(replay);
        return status;
    }
    tg_replay_begin(replay);
    if (tg_is_training_step(capture)) tg_add_unchecked_locked(replay->outcome, replay->number);
    hand_over_tiles(replay, capture);
    for (int s = 0; s < plan->slot_count && replay->buffers; s++)
        replay->buffers[s] = submission.bound.items[s];
    if (replay->observer.begun)
        replay->observer.begun(replay, &capture->graph, submission.bound.items);
    tg_activity before = tg_switch_activity(TG_SUBMITTING);
    submit_tasks(replay, messages);
    tg_messages_post_all(messages);
    /* A policy may hold its tasks back until it is told that it has seen them all. */
    starpu_do_schedule();
    tg_switch_activity(before);
    unbind(plan, false);
    if (tg_current_observer.finished && tg_current_observer.submitted)
        tg_current_observer.submitted();
    return TG_OK;
}
