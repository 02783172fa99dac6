/* The mask is one byte an element, and applying it fuses with the element-wise ops around it. */
#include "ops/compose.h"

#include <tilegrad/functional.h>

tg_tensor *tg_dropout(tg_generator *generator, tg_tensor *x, double p) {
    if (!tg_require_float("dropout", x)) return tg_error_tensor();
    if (!(p >= 0 && p <= 1))
        return TG_FAIL(TG_ERROR_ARGUMENT, "dropout: the probability %g is outside 0 to 1", p);
    if (p == 0) return tg_reshape(x, tg_shape_of(x));
    tg_tensor *kept = tg_bernoulli(generator, tg_shape_of(x), 1 - p, TG_BOOL);
    return tg_mul_scalar(tg_mul(x, kept), p < 1 ? 1 / (1 - p) : 0);
}
