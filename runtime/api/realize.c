#include "runtime/api/realize.h"

#include "runtime/api/dry_run.h"
#include "runtime/api/memory_verdict.h"
#include "runtime/exec/replay.h"
#include "runtime/exec/submit.h"
#include "runtime/exec/unchecked.h"
#include "runtime/graph/preparation.h"
#include "runtime/graph/step.h"
#include "runtime/platform/journal.h"

#include <stdlib.h>
#include <tilegrad/runtime.h>

static struct {
    _Atomic tg_plan_source plan_source;

    /* These need the graph lock. They are kept between calls, so that a steady loop does not
     * allocate. */
    tg_capture capture;
    TG_ARRAY(tg_value *) targets;
} realizer;

void tg_set_plan_source(tg_plan_source source) {
    realizer.plan_source = source;
    tg_capture_free(&realizer.capture);
    free(realizer.targets.items);
    realizer.targets.items = NULL;
    realizer.targets.capacity = 0;
}

bool tg_can_realize(void) {
    return realizer.plan_source != NULL;
}

bool tg_require_started(const char *name) {
    if (!tg_can_realize()) tg_raise(TG_ERROR_STATE, "%s: call tg_init first", name);
    return tg_can_realize();
}

/* The planner lies above the runtime, so tg_init hands it in. The source is tg_cached_plan
 * (scheduler/planner/cache.c), which calls tg_make_plan for a graph that it has not seen. */
tg_plan *tg_plan_for(const tg_graph *graph) {
    return realizer.plan_source(graph);
}

static bool add_target(tg_value *value) {
    return (value->stored && tg_stored_is_live(value->stored)) || TG_PUSH(realizer.targets, value);
}

static bool list_targets(tg_tensor *const *tensors, size_t count) {
    realizer.targets.count = 0;
    for (size_t t = 0; t < count; t++)
        if (!add_target(tensors[t]->value)) return false;
    const tg_thread *thread = tg_this_thread();
    for (size_t p = 0; p < thread->pending.count; p++) {
        const tg_tensor *tensor = thread->pending.items[p];
        bool only_the_list_holds_it = tensor->references == 1;
        if (!only_the_list_holds_it && !add_target(tensor->value)) return false;
    }
    return true;
}

static bool fits_in_memory(const tg_graph *graph, const tg_plan *plan) {
    tg_memory_verdict verdict = tg_judge_memory(&(tg_planned_work){1, {graph}, {plan}, false});
    return tg_raise_unless_fits(&verdict) == TG_OK;
}

static void mark_nodes_as_run(void) {
    for (size_t n = 0; n < realizer.capture.nodes.count; n++) {
        tg_node *node = realizer.capture.nodes.items[n];
        for (int i = 0; i < node->input_count && node->is_due; i++) node->inputs[i]->readers--;
        node->is_due = false;
        node->has_run = true;
    }
    /* Dropping a node's inputs frees only earlier nodes, which this loop has passed. */
    for (size_t n = 0; n < realizer.capture.nodes.count; n++)
        if (realizer.capture.nodes.items[n]->outputs[0].stored)
            tg_node_drop_inputs_locked(realizer.capture.nodes.items[n]);
}

/* NULL after raising an error. */
static const tg_plan *plan_and_submit(const tg_capture *capture) {
    if (tg_current_dry_run()) return tg_dry_submit_locked(tg_current_dry_run(), capture);
    tg_plan *plan = tg_plan_for(&capture->graph);
    bool is_submitted =
        plan && fits_in_memory(&capture->graph, plan) && tg_submit(plan, capture) == TG_OK;
    return is_submitted ? plan : NULL;
}

static bool realize_locked(tg_tensor *const *tensors, size_t count, bool *is_step) {
    if (!list_targets(tensors, count)) return false;
    if (realizer.targets.count == 0) return true;
    if (!tg_capture_graph(&realizer.capture, realizer.targets.items, realizer.targets.count))
        return false;
    const tg_plan *plan = plan_and_submit(&realizer.capture);
    if (!plan) return false;
    mark_nodes_as_run();
    *is_step = tg_is_training_step(&realizer.capture);
    if (*is_step) tg_this_thread()->micro_batches = tg_max64(plan->micro_batches, 1);
    return true;
}

/* Asked before tg_lock_for_submitting, which may wait for earlier replays. Reading a value that is
 * already stored must not wait for those. */
static bool has_work(tg_tensor *const *tensors, size_t count) {
    tg_graph_lock();
    bool has_targets = !list_targets(tensors, count) || realizer.targets.count > 0;
    tg_graph_unlock();
    return has_targets;
}

static tg_status note_all_wanted(tg_tensor *const *tensors, size_t count) {
    tg_status status = TG_OK;
    for (size_t t = 0; t < count && status == TG_OK; t++) status = tg_note_wanted(tensors[t]);
    return status;
}

static tg_status realize(tg_tensor *const *tensors, size_t count, bool *is_step) {
    if (!tensors && count > 0) return tg_raise(TG_ERROR_ARGUMENT, "realize: the list is NULL");
    for (size_t t = 0; t < count; t++)
        if (!tg_usable("realize", tensors[t])) return tg_latest_error();
    if (tg_this_thread()->preparation) return note_all_wanted(tensors, count);
    if (!tg_require_started("realize")) return TG_ERROR_STATE;

    bool succeeded = true;
    tg_step_before_realize();
    if (has_work(tensors, count)) {
        tg_lock_for_submitting();
        tg_activity before = tg_switch_activity(TG_CAPTURING);
        succeeded = realize_locked(tensors, count, is_step);
        tg_switch_activity(before);
        tg_graph_unlock();
        tg_this_thread()->nodes_since_realize = 0;
    }
    tg_status status = succeeded ? TG_OK : tg_latest_error();
    if (!tg_step_after_realize(status)) tg_drop_pending_after(0);
    return status;
}

tg_status tg_realize_unchecked(tg_tensor *const *tensors, size_t count) {
    return realize(tensors, count, &(bool){false});
}

tg_status tg_realize_all(tg_tensor *const *tensors, size_t count) {
    bool is_step = false;
    tg_status status = realize(tensors, count, &is_step);
    return is_step ? tg_check_steps() : status;
}

tg_status tg_realize(tg_tensor *tensor) {
    return tg_realize_all(&tensor, 1);
}

void tg_wait_all(void) {
    if (!tg_can_realize()) return;
    tg_graph_lock();
    tg_finish_replays();
    tg_graph_unlock();
    tg_check_all_steps();
}
