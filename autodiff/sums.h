/* The gradient of one value, while the backward pass gathers it from the value's readers. */
#ifndef TG_AUTODIFF_SUMS_H
#define TG_AUTODIFF_SUMS_H

#include "runtime/base/array.h"
#include "runtime/ir/op.h"

/* A zeroed struct is a sum with no terms yet. */
typedef struct {
    tg_tensor *total;
    TG_ARRAY(tg_patch) patches; /* not yet in the total */
    tg_shape shape;             /* of the value, once there are patches */
} tg_gradient_sum;

void tg_sum_add(tg_gradient_sum *sum, tg_tensor *gradient);
/* Adds a term that is zero outside the patch. `shape` is that of the whole value. */
void tg_sum_add_patch(tg_gradient_sum *sum, tg_shape shape, tg_patch patch);

/* The whole gradient, or NULL if there is no term. */
tg_tensor *tg_sum_finish(tg_gradient_sum *sum);

void tg_sum_free(tg_gradient_sum *sum);

#endif
