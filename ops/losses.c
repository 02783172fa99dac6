/* Mean squared error and binary cross-entropy. They are composed of element-wise ops and a
 * reduction, so they need no kernels or gradient rules of their own. */
#include "ops/compose.h"

#include <tilegrad/functional.h>

typedef tg_tensor *loss_formula(tg_tensor *x, tg_tensor *target);

static tg_tensor *loss(const char *name, loss_formula *formula, tg_tensor *x, tg_tensor *target,
                       const tg_loss_options *options) {
    tg_loss_options chosen = tg_loss_defaults();
    if (tg_take_options(name, &chosen, options) != TG_OK || !tg_require_float(name, x) ||
        !tg_usable(name, target))
        return tg_error_tensor();
    /* Broadcasting [N, 1] against [N] would quietly compare every pair. */
    if (!tg_shape_equal(tg_shape_of(x), tg_shape_of(target)))
        return TG_FAIL(TG_ERROR_SHAPE, "%s: the input is %s, but the target is %s", name,
                       TG_SHAPE_TEXT(x), TG_SHAPE_TEXT(target));
    tg_dtype dtype = tg_wide_dtype(tg_promoted_dtype((tg_tensor *[]){x, target}, 2));
    tg_tensor *losses = tg_imply_batch(formula(tg_as_dtype(x, dtype), tg_as_dtype(target, dtype)));
    switch (chosen.reduction) {
    case TG_REDUCE_MEAN: return tg_mean(losses);
    case TG_REDUCE_SUM: return tg_sum(losses);
    case TG_REDUCE_NONE: return losses;
    }
    return TG_FAIL(TG_ERROR_ARGUMENT, "%s: %d is no reduction", name, (int)chosen.reduction);
}

static tg_tensor *squared_error(tg_tensor *x, tg_tensor *target) {
    return tg_square(tg_sub(x, target));
}

/* log(1 + exp(x)) - x target, with one formula for each sign of x so that exp cannot overflow. Each
 * formula is smooth, so this has the right derivatives at 0, which the usual one with abs and max
 * does not. */
static tg_tensor *logistic_loss(tg_tensor *x, tg_tensor *target) {
    tg_tensor *is_negative = tg_less(x, tg_scalar(0, tg_dtype_of(x)));
    tg_tensor *slope = tg_sub(tg_cast(tg_logical_not(is_negative), tg_dtype_of(x)), target);
    return tg_add(tg_mul(x, slope), tg_log1p(tg_exp(tg_where(is_negative, x, tg_neg(x)))));
}

tg_tensor *tg_mean_squared_error_with(tg_tensor *prediction, tg_tensor *target,
                                      const tg_loss_options *options) {
    return loss("mean_squared_error", squared_error, prediction, target, options);
}

tg_tensor *tg_mean_squared_error(tg_tensor *prediction, tg_tensor *target) {
    return tg_mean_squared_error_with(prediction, target, NULL);
}

tg_tensor *tg_binary_cross_entropy_with(tg_tensor *logits, tg_tensor *target,
                                        const tg_loss_options *options) {
    return loss("binary_cross_entropy", logistic_loss, logits, target, options);
}

tg_tensor *tg_binary_cross_entropy(tg_tensor *logits, tg_tensor *target) {
    return tg_binary_cross_entropy_with(logits, target, NULL);
}
