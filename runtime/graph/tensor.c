/* Tensors: the names that a program holds for values. */
#include "runtime/graph/node.h"
#include "runtime/graph/preparation.h"
#include "runtime/graph/step.h"

#include <stdlib.h>
#include <string.h>

static tg_tensor out_of_memory = {.status = TG_ERROR_MEMORY, .message = "out of memory"};

static bool keeps(const tg_tensor *tensor) {
    return tensor->retains > 0 || tensor->is_storage;
}

static void attach(tg_tensor *tensor, tg_value *value) {
    tensor->value = value;
    value->node->references++;
    value->names++;
    value->keepers += keeps(tensor);
}

static void detach(const tg_tensor *tensor, tg_value *value) {
    value->names--;
    value->keepers -= keeps(tensor);
    tg_node_unref_locked(value->node);
}

static void set_keeping(tg_tensor *tensor, int retains, bool is_storage) {
    int kept_before = keeps(tensor);
    tensor->retains = retains;
    tensor->is_storage = is_storage;
    if (!tensor->value) return;
    tensor->value->keepers += keeps(tensor) - kept_before;
    if (keeps(tensor)) tg_value_make_due_locked(tensor->value);
}

tg_tensor *tg_tensor_ref(tg_tensor *tensor) {
    tg_graph_lock();
    tensor->references++;
    tg_graph_unlock();
    return tensor;
}

void tg_tensor_unref(tg_tensor *tensor) {
    tg_graph_lock();
    if (tensor != &out_of_memory && --tensor->references == 0) {
        if (tensor->value) detach(tensor, tensor->value);
        free(tensor);
    }
    tg_graph_unlock();
}

static void release_owned(void *tensor) {
    tg_tensor_unref(tensor);
}

tg_tensor *tg_tensor_into_scope(tg_tensor *tensor) {
    return tg_scope_adopt(tensor, release_owned) ? tensor : &out_of_memory;
}

tg_tensor *tg_tensor_new(tg_value *value) {
    tg_tensor *tensor = value ? malloc(sizeof *tensor) : NULL;
    if (!tensor) {
        tg_raise_out_of_memory();
        return &out_of_memory;
    }
    *tensor = (tg_tensor){.references = 1};
    tg_graph_lock();
    attach(tensor, value);
    tg_graph_unlock();
    return tg_tensor_into_scope(tensor);
}

tg_tensor *tg_error_tensor(void) {
    if (tg_error() == TG_OK) tg_raise(TG_ERROR_STATE, "error_tensor: no error has been raised");
    size_t size = strlen(tg_error_message()) + 1;
    tg_tensor *tensor = malloc(sizeof *tensor + size);
    if (!tensor) return &out_of_memory;
    *tensor = (tg_tensor){.references = 1, .status = tg_error()};
    tensor->message = memcpy(tensor + 1, tg_error_message(), size);
    return tg_tensor_into_scope(tensor);
}

static tg_status check(const char *name, const tg_tensor *tensor) {
    if (!tensor) return tg_raise(TG_ERROR_ARGUMENT, "%s: a tensor is NULL", name);
    return tensor->status == TG_OK ? TG_OK : tg_raise(tensor->status, "%s", tensor->message);
}

bool tg_usable(const char *name, const tg_tensor *tensor) {
    return check(name, tensor) == TG_OK;
}

tg_status tg_check(const tg_tensor *tensor) {
    return check("check", tensor);
}

tg_tensor *tg_retain(tg_tensor *tensor) {
    if (!tensor) return NULL;
    tg_graph_lock();
    tensor->references++;
    set_keeping(tensor, tensor->retains + 1, tensor->is_storage);
    tg_graph_unlock();
    if (tg_this_thread()->preparation) tg_note_retained(tensor);
    return tensor;
}

void tg_release(tg_tensor *tensor) {
    if (!tensor) return;
    tg_graph_lock();
    bool was_retained = tensor->retains > 0;
    if (was_retained) set_keeping(tensor, tensor->retains - 1, tensor->is_storage);
    tg_graph_unlock();
    if (was_retained)
        tg_tensor_unref(tensor);
    else
        tg_raise(TG_ERROR_STATE, "release: the tensor was not retained");
}

tg_status tg_tensor_make_pending(tg_tensor *tensor) {
    tg_thread *thread = tg_this_thread();
    if (thread->preparation) return tg_note_wanted(tensor);
    if (!TG_RESERVE(thread->pending, 1)) return TG_ERROR_MEMORY;
    tg_graph_lock();
    set_keeping(tensor, tensor->retains, true);
    if (tensor->pending_in != thread && !tensor->value->stored) {
        tensor->pending_in = thread;
        tensor->references++;
        thread->pending.items[thread->pending.count++] = tensor;
    }
    tg_graph_unlock();
    return TG_OK;
}

void tg_drop_pending_after(size_t count) {
    tg_thread *thread = tg_this_thread();
    while (thread->pending.count > count) {
        tg_tensor *tensor = thread->pending.items[--thread->pending.count];
        tg_graph_lock();
        if (tensor->pending_in == thread) tensor->pending_in = NULL;
        tg_graph_unlock();
        tg_tensor_unref(tensor);
    }
}

void tg_tensor_point_at_locked(tg_tensor *target, tg_value *value) {
    tg_value *old = target->value;
    attach(target, value);
    detach(target, old);
}

tg_status tg_tensor_set(tg_tensor *target, tg_tensor *source) {
    tg_listener *listener = tg_this_thread()->listener;
    if (listener) listener->assigned(listener, target, source);
    if (tg_this_thread()->preparation) return tg_note_assigned(target, source);
    if (!tg_step_note_assignment(target)) return TG_ERROR_MEMORY;
    tg_graph_lock();
    target->value->superseded = true;
    tg_tensor_point_at_locked(target, source->value);
    tg_graph_unlock();
    return tg_tensor_make_pending(target);
}

tg_shape tg_shape_of(const tg_tensor *tensor) {
    return tensor && tensor->value ? tg_type_of(tensor)->shape : TG_SCALAR;
}

tg_dtype tg_dtype_of(const tg_tensor *tensor) {
    return tensor && tensor->value ? tg_type_of(tensor)->dtype : TG_F32;
}

int tg_rank(const tg_tensor *tensor) {
    return tg_shape_of(tensor).rank;
}

int64_t tg_dim(const tg_tensor *tensor, int axis) {
    tg_shape shape = tg_shape_of(tensor);
    return tg_usable("dim", tensor) && tg_resolve_axis("dim", &shape, axis, &axis)
               ? shape.dims[axis]
               : 0;
}

int64_t tg_numel(const tg_tensor *tensor) {
    tg_shape shape = tg_shape_of(tensor);
    return tg_product(shape.dims, shape.rank);
}
