#include "runtime/api/prepared.h"

#include "runtime/api/realize.h"
#include "runtime/graph/assignment.h"
#include "runtime/graph/preparation.h"
#include "runtime/graph/step.h"
#include "runtime/memory/gpu_memory.h"
#include "runtime/platform/this_machine.h"

#include <stdlib.h>
#include <string.h>
#include <tilegrad/runtime.h>

/* One copy of the noted graph. It holds a reference to the node of each value that is not NULL. */
typedef struct {
    int count;
    tg_value **values;
} instance;

static bool instance_begin(instance *copy, const tg_capture *noted) {
    copy->values = calloc((size_t)noted->graph.value_count + 1, sizeof(tg_value *));
    copy->count = copy->values ? noted->graph.value_count : 0;
    if (!copy->values) tg_raise_out_of_memory();
    return copy->values != NULL;
}

static void instance_end_locked(instance *copy) {
    while (copy->count-- > 0)
        if (copy->values[copy->count]) tg_node_unref_locked(copy->values[copy->count]->node);
    free(copy->values);
}

/* Makes the copy's nodes. The caller has already put the inputs' values into it. */
static bool make_nodes_locked(instance *copy, const tg_capture *noted) {
    const tg_graph *graph = &noted->graph;
    for (const tg_graph_node *from = graph->nodes; from < graph->nodes + graph->node_count;
         from++) {
        tg_type types[TG_MAX_OUTPUTS];
        for (int o = 0; o < from->output_count; o++)
            types[o] = graph->values[from->first_output + o].type;
        tg_node *node = tg_node_new(from->op, types, from->output_count, from->arg_count);
        if (!node) return false;
        node->phase = from->phase;
        node->is_guarded = from->is_guarded;
        node->label = from->label;
        node->references = from->output_count;
        memcpy(node->attrs, graph->attrs + from->attrs_offset, from->op->attrs_size);
        for (int a = 0; a < from->arg_count; a++)
            node->args[a] = noted->args.items[from->first_arg + a];
        for (int i = 0; i < from->input_count; i++) {
            node->declared[i] = graph->values[from->inputs[i]].declared;
            tg_node_add_input_locked(node, copy->values[from->inputs[i]]);
        }
        for (int o = 0; o < from->output_count; o++) {
            node->outputs[o].implies_batch = graph->values[from->first_output + o].implies_batch;
            copy->values[from->first_output + o] = &node->outputs[o];
        }
    }
    return true;
}

static bool is_result(const tg_binding *binding) {
    return binding->current != binding->stand_in &&
           (binding->is_wanted || binding->tensor->retains > 0);
}

static bool was_captured(const tg_capture *capture, const tg_value *value) {
    return (size_t)value->number < capture->values.count &&
           capture->values.items[value->number].value == value;
}

static bool list_end_points_locked(tg_prepared_plan *prepared, const tg_preparation *preparation) {
    size_t count = preparation->bindings.count;
    if (!TG_RESERVE(prepared->inputs, count) || !TG_RESERVE(prepared->results, count)) return false;
    for (size_t b = 0; b < count; b++) {
        const tg_binding *binding = preparation->bindings.items[b];
        int result = is_result(binding) ? (int)prepared->results.count++ : -1;
        if (result >= 0)
            prepared->results.items[result] =
                (tg_plan_end_point){.tensor = binding->tensor, .value = binding->current->number};
        bool is_input = binding->stand_in && was_captured(&prepared->noted, binding->stand_in);
        if (is_input)
            prepared->inputs.items[prepared->inputs.count++] =
                (tg_plan_end_point){binding->tensor, binding->stand_in->number,
                                    binding->stand_in->stored->tiling, result};
        binding->tensor->references += (result >= 0) + is_input;
    }
    return true;
}

static bool capture_noted_locked(tg_prepared_plan *prepared, const tg_preparation *preparation) {
    TG_ARRAY(tg_value *) targets = {0};
    bool succeeded = true;
    for (size_t b = 0; b < preparation->bindings.count && succeeded; b++)
        if (is_result(preparation->bindings.items[b]))
            succeeded = TG_PUSH(targets, preparation->bindings.items[b]->current);
    succeeded = succeeded && tg_capture_graph(&prepared->noted, targets.items, targets.count) &&
                list_end_points_locked(prepared, preparation);
    free(targets.items);
    return succeeded;
}

/* From the second execution on, an input that the plan updates has the tiling of that result. This
 * gives the inputs those tilings, and returns whether any has changed. */
static bool adopt_tilings(tg_prepared_plan *prepared, const instance *copy) {
    bool has_changed = false;
    for (size_t i = 0; i < prepared->inputs.count; i++) {
        tg_plan_end_point *input = &prepared->inputs.items[i];
        if (input->result < 0) continue;
        const tg_value *next = copy->values[prepared->results.items[input->result].value];
        for (int o = 0; o < prepared->plan->output_count && !next->stored; o++) {
            const tg_plan_output *output = &prepared->plan->outputs[o];
            if (output->value != next->number) continue;
            has_changed |= memcmp(&input->tiling, &output->tiling, sizeof(tg_tiling)) != 0;
            input->tiling = output->tiling;
        }
    }
    return has_changed;
}

static bool put_stand_ins(const tg_prepared_plan *prepared, instance *copy) {
    for (size_t i = 0; i < prepared->inputs.count; i++) {
        const tg_plan_end_point *input = &prepared->inputs.items[i];
        if (copy->values[input->value]) continue;
        tg_value *stand_in = tg_stand_in_new(tg_type_of(input->tensor), &input->tiling);
        if (!stand_in) return false;
        stand_in->superseded = input->result >= 0;
        copy->values[input->value] = stand_in;
    }
    return true;
}

/* Whether the plan updates something that has yet to be computed, such as fresh weights. */
static bool updates_fresh_inputs(const tg_prepared_plan *prepared) {
    for (size_t i = 0; i < prepared->inputs.count; i++)
        if (prepared->inputs.items[i].result >= 0 &&
            !prepared->inputs.items[i].tensor->value->stored)
            return true;
    return false;
}

/* Copies a captured graph, with stand-ins for its stored values. */
static bool copy_capture_locked(const tg_capture *capture, instance *copy) {
    if (!instance_begin(copy, capture)) return false;
    for (int v = 0; v < copy->count; v++) {
        const tg_graph_value *value = &capture->graph.values[v];
        if (value->is_stored) copy->values[v] = tg_stand_in_new(&value->type, &value->tiling);
        if (value->is_stored && !copy->values[v]) return false;
    }
    if (!make_nodes_locked(copy, capture)) return false;
    for (int v = 0; v < copy->count; v++)
        copy->values[v]->superseded = capture->values.items[v].value->superseded;
    return true;
}

/* A loop's first step also computes the inputs that have no data yet. This gives the instance
 * copies of those, with the nodes behind them. Its graph is then the very one that the loop will
 * realize, so that the loop finds the plan in the cache. */
static bool put_fresh_inputs_locked(const tg_prepared_plan *prepared, instance *copy) {
    TG_ARRAY(tg_value *) fresh = {0};
    bool succeeded = true;
    for (size_t i = 0; i < prepared->inputs.count && succeeded; i++)
        if (!prepared->inputs.items[i].tensor->value->stored)
            succeeded = TG_PUSH(fresh, prepared->inputs.items[i].tensor->value);
    tg_capture origins = {.takes_stand_ins = true};
    instance made = {0};
    succeeded = succeeded && tg_capture_graph(&origins, fresh.items, fresh.count) &&
                copy_capture_locked(&origins, &made);
    for (size_t i = 0; i < prepared->inputs.count && succeeded; i++) {
        const tg_plan_end_point *input = &prepared->inputs.items[i];
        const tg_value *original = input->tensor->value;
        if (original->stored) continue;
        tg_value *value = copy->values[input->value] = made.values[original->number];
        value->node->references++;
        value->superseded = input->result >= 0;
        value->keepers = input->result >= 0 ? 0 : original->keepers;
    }
    instance_end_locked(&made);
    tg_capture_free(&origins);
    free(fresh.items);
    return succeeded;
}

/* The caller has already put the inputs' values into the copy. */
static bool plan_instance_locked(tg_prepared_plan *prepared, instance *copy) {
    TG_ARRAY(tg_value *) targets = {0};
    if (!make_nodes_locked(copy, &prepared->noted) || !TG_RESERVE(targets, prepared->results.count))
        return false;
    for (; targets.count < prepared->results.count; targets.count++) {
        targets.items[targets.count] = copy->values[prepared->results.items[targets.count].value];
        targets.items[targets.count]->names++;
    }
    bool is_captured = tg_capture_graph(&prepared->steady, targets.items, targets.count);
    free(targets.items);
    tg_plan *plan = is_captured ? tg_plan_for(&prepared->steady.graph) : NULL;
    if (!plan) return false;
    plan->references++;
    prepared->plan = plan;
    return true;
}

/* Plans one step after another, until the next would have the same graph. That takes at most one to
 * make the weights and one to copy them into their steady tiles. */
static bool plan_steady_state_locked(tg_prepared_plan *prepared) {
    for (bool is_fresh = updates_fresh_inputs(prepared);; is_fresh = false) {
        instance copy;
        bool is_planned = instance_begin(&copy, &prepared->noted) &&
                          (!is_fresh || put_fresh_inputs_locked(prepared, &copy)) &&
                          put_stand_ins(prepared, &copy) && plan_instance_locked(prepared, &copy);
        bool is_stale = is_planned && (adopt_tilings(prepared, &copy) || is_fresh);
        instance_end_locked(&copy);
        if (!is_stale || prepared->early_count == TG_MOST_GRAPHS_OF_JOB - 1) return is_planned;
        prepared->early[prepared->early_count] = prepared->steady;
        prepared->early_plans[prepared->early_count++] = prepared->plan;
        prepared->steady = (tg_capture){.takes_stand_ins = true};
        prepared->plan = NULL;
    }
}

/* Lists the sizes of the plan's temporary buffers. Each first write to a slot begins a buffer. The
 * last buffer in a slot that ends as a result is that result, and is left out. */
static bool list_buffers(tg_prepared_plan *prepared) {
    const tg_plan *plan = prepared->plan;
    TG_ARRAY(int64_t) latest = {0}; /* per slot of a result: the size of the buffer last begun */
    if (!TG_RESERVE(latest, (size_t)plan->slot_count + 1)) return false;
    memset(latest.items, 0, (size_t)plan->slot_count * sizeof(int64_t));
    bool succeeded = true;
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++) {
        for (int c = task->first_call; c < task->first_call + task->call_count; c++) {
            const tg_plan_call *call = &plan->calls[c];
            for (int k = call->input_count; k < call->input_count + call->output_count; k++) {
                int64_t bytes = call->operands[k].fresh_bytes;
                int access = call->operands[k].access;
                if (bytes > 0 && access >= 0 &&
                    plan->slots[task->accesses[access].slot].is_output) {
                    int64_t *held = &latest.items[task->accesses[access].slot];
                    bytes = *held;
                    *held = call->operands[k].fresh_bytes;
                }
                if (bytes > 0) succeeded &= TG_PUSH(prepared->buffer_bytes, bytes);
            }
        }
    }
    free(latest.items);
    return succeeded;
}

static tg_prepared_plan *prepare(const tg_preparation *preparation) {
    tg_prepared_plan *prepared = calloc(1, sizeof *prepared);
    if (!prepared) {
        tg_raise_out_of_memory();
        return NULL;
    }
    prepared->unrepeatable = preparation->unrepeatable;
    prepared->noted.takes_stand_ins = prepared->steady.takes_stand_ins = true;
    tg_graph_lock();
    bool succeeded =
        capture_noted_locked(prepared, preparation) && plan_steady_state_locked(prepared);
    tg_graph_unlock();
    if (succeeded && list_buffers(prepared)) return prepared;
    tg_plan_free(prepared);
    return NULL;
}

tg_prepared_plan *tg_plan_end(tg_tensor *const *results, size_t count) {
    const tg_preparation *preparation = tg_this_thread()->preparation;
    if (!preparation) {
        tg_raise(TG_ERROR_STATE, "plan_end: there was no tg_plan_begin");
        return NULL;
    }
    if (!tg_scope_is_innermost(preparation->scope))
        tg_raise(TG_ERROR_STATE, "plan_end: a scope begun after tg_plan_begin is still open");
    tg_realize_all(results, count);
    bool is_sound = tg_error() == TG_OK && tg_require_started("plan_end");
    tg_prepared_plan *prepared = is_sound ? prepare(preparation) : NULL;

    /* Listed results outlive the scope even on failure, since the caller will go on to use them. */
    for (size_t r = 0; r < count && results; r++)
        if (results[r]) tg_tensor_ref(results[r]);
    tg_scope_pass(preparation->scope);
    for (size_t r = 0; r < count && results; r++)
        if (results[r]) tg_tensor_into_scope(results[r]);
    for (size_t r = 0; prepared && r < prepared->results.count; r++)
        tg_tensor_into_scope(tg_tensor_ref(prepared->results.items[r].tensor));
    return prepared;
}

void tg_plan_free(tg_prepared_plan *plan) {
    if (!plan) return;
    for (size_t i = 0; i < plan->inputs.count; i++) tg_tensor_unref(plan->inputs.items[i].tensor);
    for (size_t r = 0; r < plan->results.count; r++) tg_tensor_unref(plan->results.items[r].tensor);
    tg_graph_lock();
    tg_plan_unref(plan->plan);
    for (int g = 0; g < plan->early_count; g++) tg_plan_unref(plan->early_plans[g]);
    tg_graph_unlock();
    tg_capture_free(&plan->noted);
    tg_capture_free(&plan->steady);
    for (int g = 0; g < plan->early_count; g++) tg_capture_free(&plan->early[g]);
    free(plan->inputs.items);
    free(plan->results.items);
    free(plan->buffer_bytes.items);
    free(plan);
}

tg_planned_work tg_work_of_loop(const tg_prepared_plan *prepared) {
    /* A plan that a simulated program has submitted was never noted as a loop's step, and the
     * program may save nothing. */
    tg_planned_work work = {.count = prepared->early_count + 1,
                            .is_saved = prepared->noted.graph.node_count > 0};
    for (int g = 0; g < work.count; g++) {
        bool is_early = g < prepared->early_count;
        work.graphs[g] = is_early ? &prepared->early[g].graph : &prepared->steady.graph;
        work.plans[g] = is_early ? prepared->early_plans[g] : prepared->plan;
    }
    return work;
}

tg_memory_verdict tg_judge_loop(const tg_prepared_plan *prepared) {
    tg_planned_work work = tg_work_of_loop(prepared);
    tg_graph_lock();
    tg_memory_verdict verdict = tg_judge_memory(&work);
    tg_graph_unlock();
    return verdict;
}

tg_status tg_plan_check_memory(const tg_prepared_plan *plan) {
    if (!plan) return tg_raise(TG_ERROR_ARGUMENT, "plan_check_memory: the plan is NULL");
    if (!tg_require_started("plan_check_memory")) return TG_ERROR_STATE;
    tg_memory_verdict verdict = tg_judge_loop(plan);
    if (tg_fits(&verdict)) tg_gpu_memory_expect(plan->plan->peak_bytes + tg_first_own_gpu());
    return tg_raise_unless_fits(&verdict);
}

static void assign_results(const tg_prepared_plan *prepared) {
    instance copy;
    if (!instance_begin(&copy, &prepared->noted)) return;
    tg_graph_lock();
    for (size_t i = 0; i < prepared->inputs.count; i++) {
        tg_value *value = prepared->inputs.items[i].tensor->value;
        value->node->references++;
        copy.values[prepared->inputs.items[i].value] = value;
    }
    bool is_made = make_nodes_locked(&copy, &prepared->noted);
    tg_graph_unlock();
    for (size_t r = 0; r < prepared->results.count && is_made; r++) {
        const tg_plan_end_point *result = &prepared->results.items[r];
        tg_tensor *source = tg_tensor_new(copy.values[result->value]);
        if (source->value) tg_tensor_set(result->tensor, source);
    }
    tg_graph_lock();
    instance_end_locked(&copy);
    tg_graph_unlock();
}

/* The inputs are realized first and by themselves, so that whatever computes them stays out of this
 * plan's graph. */
static bool realize_inputs(const tg_prepared_plan *prepared) {
    TG_ARRAY(tg_tensor *) tensors = {0};
    if (!TG_RESERVE(tensors, prepared->inputs.count)) return false;
    for (size_t i = 0; i < prepared->inputs.count; i++)
        tensors.items[tensors.count++] = prepared->inputs.items[i].tensor;
    tg_status status = tg_realize_all(tensors.items, tensors.count);
    free(tensors.items);
    return status == TG_OK;
}

tg_status tg_plan_execute(tg_prepared_plan *plan) {
    if (!plan) return tg_raise(TG_ERROR_ARGUMENT, "plan_execute: the plan is NULL");
    if (tg_this_thread()->preparation)
        return tg_raise(TG_ERROR_STATE, "plan_execute: this thread is preparing a plan");
    if (plan->has_executed && plan->unrepeatable)
        return tg_raise(TG_ERROR_STATE,
                        "plan_execute: this plan would repeat %s, so it can be executed only once",
                        plan->unrepeatable);
    if (!realize_inputs(plan)) return tg_latest_error();
    tg_step_begin_with_updates();
    tg_scope scope = tg_scope_begin();
    assign_results(plan);
    tg_status status = tg_scope_pass(scope);
    if (status != TG_OK) {
        tg_step_undo();
        return status;
    }
    status = tg_realize_unchecked(NULL, 0);
    plan->has_executed |= status == TG_OK;
    return status == TG_OK ? tg_check_steps() : status;
}
