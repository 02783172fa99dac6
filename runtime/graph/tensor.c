#include "runtime/graph/tensor.h"

#include "runtime/base/scope.h"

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

void tg_tensor_set_keeping_locked(tg_tensor *tensor, int retains, bool is_storage) {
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

tg_tensor *tg_tensor_of_input(tg_node *node, bool is_stored) {
    tg_tensor *tensor = is_stored ? tg_tensor_new(&node->outputs[0]) : tg_error_tensor();
    tg_graph_lock();
    tg_node_unref_locked(node);
    tg_graph_unlock();
    return tensor;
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

void tg_tensor_point_at_locked(tg_tensor *target, tg_value *value) {
    tg_value *old = target->value;
    attach(target, value);
    detach(target, old);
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
