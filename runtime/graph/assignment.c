#include "runtime/graph/assignment.h"

#include "runtime/graph/preparation.h"
#include "runtime/graph/step.h"
#include "runtime/graph/thread.h"

tg_tensor *tg_retain(tg_tensor *tensor) {
    if (!tensor) return NULL;
    tg_graph_lock();
    tensor->references++;
    tg_tensor_set_keeping_locked(tensor, tensor->retains + 1, tensor->is_storage);
    tg_graph_unlock();
    if (tg_this_thread()->preparation) tg_note_retained(tensor);
    return tensor;
}

void tg_release(tg_tensor *tensor) {
    if (!tensor) return;
    tg_graph_lock();
    bool was_retained = tensor->retains > 0;
    if (was_retained) tg_tensor_set_keeping_locked(tensor, tensor->retains - 1, tensor->is_storage);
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
    tg_tensor_set_keeping_locked(tensor, tensor->retains, true);
    if (tensor->pending_in != thread && !tensor->value->stored) {
        tensor->pending_in = thread;
        tensor->references++;
        thread->pending.items[thread->pending.count++] = tensor;
    }
    tg_graph_unlock();
    return TG_OK;
}

tg_status tg_tensor_set_lazily(tg_tensor *target, tg_tensor *source) {
    if (tg_this_thread()->dry_run && !tg_this_thread()->preparation &&
        !(tg_is_of_dry_run(target->value) && tg_is_of_dry_run(source->value)))
        return tg_raise(
            TG_ERROR_STATE,
            "rehearse: the job assigns to or from a tensor that it has not made itself");
    tg_listener *listener = tg_this_thread()->listener;
    if (listener) listener->assigned(listener, target, source);
    if (tg_this_thread()->preparation) return tg_note_assigned(target, source);
    if (!tg_step_note_assignment(target)) return TG_ERROR_MEMORY;
    tg_graph_lock();
    target->value->superseded = true;
    tg_tensor_point_at_locked(target, source->value);
    tg_tensor_set_keeping_locked(target, target->retains, true);
    tg_graph_unlock();
    return TG_OK;
}

tg_status tg_tensor_set(tg_tensor *target, tg_tensor *source) {
    tg_status status = tg_tensor_set_lazily(target, source);
    if (status != TG_OK || tg_this_thread()->preparation) return status;
    return tg_tensor_make_pending(target);
}
