/* Declarations of roles and of the batch axis. They are kept in the tensor, copied into each node
 * that reads it (record.c), and gathered for each value when a graph is captured (capture.c). */
#include "runtime/api/roles.h"

#include "runtime/graph/tensor.h"
#include "runtime/graph/thread.h"

tg_status tg_set_role(tg_tensor *tensor, tg_role role) {
    if (!tg_usable("set_role", tensor)) return tg_latest_error();
    if ((unsigned)role > TG_ROLE_OPTIMIZER_STATE)
        return tg_raise(TG_ERROR_ARGUMENT, "set_role: %d is no role", (int)role);
    tensor->declared.role = (uint8_t)role;
    return TG_OK;
}

tg_role tg_role_of(const tg_tensor *tensor) {
    return tensor ? (tg_role)tensor->declared.role : TG_ROLE_NONE;
}

tg_tensor *tg_set_batch_axis(tg_tensor *x, int axis) {
    if (!tg_usable("set_batch_axis", x) ||
        !tg_resolve_axis("set_batch_axis", &tg_type_of(x)->shape, axis, &axis))
        return tg_error_tensor();
    x->declared.batch_axes = (uint8_t)(1U << axis);
    return x;
}

/* Gradient rules call the same public functions, on operands whose rows need not be samples. */
tg_tensor *tg_imply_batch(tg_tensor *result) {
    if (result->value && tg_rank(result) > 0 && tg_this_thread()->phase == TG_PHASE_FORWARD)
        result->value->implies_batch = true;
    return result;
}
