/* The public functions that give a tensor a new value. They need no op of their own: the tensor
 * simply names another node's result from then on. */
#include "ops/compose.h"
#include "runtime/graph/assignment.h"
#include "runtime/graph/thread.h"

tg_status tg_assign(tg_tensor *target, tg_tensor *value) {
    if (!tg_usable("assign", target) || !tg_usable("assign", value)) return tg_latest_error();
    tg_shape shape = tg_shape_of(target);
    tg_shape both = tg_shape_of(value);
    if (!tg_broadcast_into(&both, &shape) || !tg_shape_equal(both, shape))
        return tg_raise(TG_ERROR_SHAPE, "assign: a %s value does not fit a %s tensor",
                        TG_SHAPE_TEXT(value), TG_SHAPE_TEXT(target));
    value = tg_as_dtype(value, tg_dtype_of(target));
    if (!tg_shape_equal(tg_shape_of(value), shape)) value = tg_expand(value, shape);
    return tg_usable("assign", value) ? tg_tensor_set(target, value) : tg_latest_error();
}

tg_status tg_convert(tg_tensor *target, tg_dtype dtype) {
    if (!tg_usable("convert", target)) return tg_latest_error();
    if (target->trainable) return tg_raise(TG_ERROR_STATE, "convert: the tensor is trainable");
    if (tg_this_thread()->preparation)
        return tg_raise(TG_ERROR_STATE, "convert: a prepared plan cannot change a tensor's type");
    if (dtype == tg_dtype_of(target)) return TG_OK;
    tg_tensor *value = tg_cast(target, dtype);
    return tg_usable("convert", value) ? tg_tensor_set_lazily(target, value) : tg_latest_error();
}

tg_status tg_assign_add(tg_tensor *target, tg_tensor *increment) {
    if (!tg_usable("assign_add", target) || !tg_usable("assign_add", increment))
        return tg_latest_error();
    return tg_assign(target, tg_add(target, increment));
}

tg_status tg_fill(tg_tensor *target, double value) {
    if (!tg_usable("fill", target)) return tg_latest_error();
    return tg_assign(target, tg_full(tg_shape_of(target), value, tg_dtype_of(target)));
}
