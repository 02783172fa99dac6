#include "runtime/graph/preparation.h"

#include <search.h>
#include <stdlib.h>
#include <tilegrad/plan.h>

static void release_binding(void *object) {
    tg_binding *binding = object;
    tg_graph_lock();
    if (binding->stand_in) tg_node_unref_locked(binding->stand_in->node);
    if (binding->current) tg_node_unref_locked(binding->current->node);
    if (binding->before_step) tg_node_unref_locked(binding->before_step->node);
    tg_graph_unlock();
    tg_tensor_unref(binding->tensor);
    free(binding);
}

static void release_preparation(void *object) {
    tg_preparation *preparation = object;
    tg_this_thread()->preparation = NULL;
    tdestroy(preparation->by_tensor, release_binding);
    free(preparation->bindings.items);
    free(preparation);
}

tg_status tg_plan_begin(void) {
    tg_thread *thread = tg_this_thread();
    if (thread->preparation)
        return tg_raise(TG_ERROR_STATE, "plan_begin: this thread is already preparing a plan");
    tg_preparation *preparation = calloc(1, sizeof *preparation);
    if (!preparation) return tg_raise_out_of_memory();
    preparation->id = tg_new_id();
    tg_scope scope = preparation->scope = tg_scope_begin();
    if (!tg_scope_is_innermost(scope)) {
        free(preparation);
        return TG_ERROR_MEMORY;
    }
    if (!tg_scope_adopt(preparation, release_preparation)) {
        tg_pop_scope(scope);
        return tg_raise_out_of_memory();
    }
    thread->preparation = preparation;
    return TG_OK;
}

tg_value *tg_stand_in_new(const tg_type *type, const tg_tiling *tiling) {
    tg_stored *stored = tg_stored_new(tiling);
    tg_node *node = stored ? tg_node_new(NULL, type, 1, 0) : NULL;
    if (!node) {
        free(stored);
        return NULL;
    }
    stored->is_stand_in = true;
    node->outputs[0].stored = stored;
    return &node->outputs[0];
}

static int by_tensor(const void *a, const void *b) {
    uintptr_t first = (uintptr_t)((const tg_binding *)a)->tensor;
    uintptr_t second = (uintptr_t)((const tg_binding *)b)->tensor;
    return (first > second) - (first < second);
}

static tg_binding *find_binding(const tg_preparation *preparation, tg_tensor *tensor) {
    tg_binding **found = tfind(&(tg_binding){.tensor = tensor}, &preparation->by_tensor, by_tensor);
    return found ? *found : NULL;
}

static bool was_made_inside(const tg_preparation *preparation, const tg_tensor *tensor) {
    return tensor->value->node->preparation == preparation->id;
}

static void set_current(tg_binding *binding, tg_value *value) {
    tg_graph_lock();
    value->node->references++;
    if (binding->current) tg_node_unref_locked(binding->current->node);
    binding->current = value;
    tg_graph_unlock();
}

static bool give_stand_in(const tg_preparation *preparation, tg_binding *binding) {
    const tg_value *value = binding->tensor->value;
    tg_graph_lock();
    tg_tiling tiling = value->stored ? value->stored->tiling : tg_one_tile();
    tg_graph_unlock();
    binding->stand_in = tg_stand_in_new(&value->type, &tiling);
    if (binding->stand_in) binding->stand_in->node->preparation = preparation->id;
    return binding->stand_in != NULL;
}

static tg_binding *binding_for(tg_preparation *preparation, tg_tensor *tensor) {
    tg_binding *binding = find_binding(preparation, tensor);
    if (binding) return binding;
    binding = calloc(1, sizeof *binding);
    if (binding) binding->tensor = tg_tensor_ref(tensor);
    if (!binding || !TG_RESERVE(preparation->bindings, 1) ||
        !(was_made_inside(preparation, tensor) || give_stand_in(preparation, binding)) ||
        !tsearch(binding, &preparation->by_tensor, by_tensor)) {
        if (binding) release_binding(binding);
        tg_raise_out_of_memory();
        return NULL;
    }
    set_current(binding, binding->stand_in ? binding->stand_in : tensor->value);
    return preparation->bindings.items[preparation->bindings.count++] = binding;
}

tg_value *tg_value_to_read(tg_tensor *tensor) {
    tg_preparation *preparation = tg_this_thread()->preparation;
    if (!preparation ||
        (was_made_inside(preparation, tensor) && !find_binding(preparation, tensor)))
        return tensor->value;
    const tg_binding *binding = binding_for(preparation, tensor);
    return binding ? binding->current : NULL;
}

tg_status tg_note_wanted(tg_tensor *tensor) {
    tg_binding *binding = binding_for(tg_this_thread()->preparation, tensor);
    if (!binding) return TG_ERROR_MEMORY;
    binding->is_wanted = true;
    return TG_OK;
}

tg_status tg_note_assigned(tg_tensor *target, tg_tensor *source) {
    tg_value *value = tg_value_to_read(source);
    if (!value || tg_note_wanted(target) != TG_OK) return TG_ERROR_MEMORY;
    tg_binding *binding = find_binding(tg_this_thread()->preparation, target);
    if (binding->stand_in && !binding->before_step) {
        tg_graph_lock();
        binding->before_step = binding->current;
        binding->before_step->node->references++;
        tg_graph_unlock();
    }
    set_current(binding, value);
    return TG_OK;
}

void tg_note_step_boundary(void) {
    const tg_preparation *preparation = tg_this_thread()->preparation;
    tg_graph_lock();
    for (size_t b = 0; b < preparation->bindings.count; b++) {
        tg_binding *binding = preparation->bindings.items[b];
        if (binding->before_step) tg_node_unref_locked(binding->before_step->node);
        binding->before_step = NULL;
    }
    tg_graph_unlock();
}

void tg_note_retained(tg_tensor *tensor) {
    tg_preparation *preparation = tg_this_thread()->preparation;
    if (tensor->value && was_made_inside(preparation, tensor)) binding_for(preparation, tensor);
}

void tg_note_unrepeatable(const char *what) {
    tg_preparation *preparation = tg_this_thread()->preparation;
    if (preparation) preparation->unrepeatable = what;
}
