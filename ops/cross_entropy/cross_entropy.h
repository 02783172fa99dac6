/* Cross-entropy for each row of f32 or f64 logits, whose last dimension has stride 1:
 *
 *   cross_entropy            logits, labels            ->  losses
 *   cross_entropy_gradient   logits, labels, dlosses   ->  dlogits
 *
 * An ignored row gives zeros. A label out of range is a fault, and gives NaN. The gradient works
 * out the softmax again, which costs less than it would to store it. Under a soft cap, each
 * logit is capped as it is read, so the capped ones are not stored either. */
#ifndef TG_OPS_CROSS_ENTROPY_CROSS_ENTROPY_H
#define TG_OPS_CROSS_ENTROPY_CROSS_ENTROPY_H

#include "runtime/base/numeric.h"
#include "runtime/ir/kernel.h"

enum { TG_ARG_IGNORED_LABEL, TG_ARG_SMOOTHING, TG_ARG_SOFT_CAP, TG_CROSS_ENTROPY_ARGS };

/* The cap itself is an arg. Whether there is one changes the kernel's cost, so the plan knows. */
typedef struct {
    bool has_cap;
} tg_loss_attrs;

/* `total` is the sum of exp(x - largest) over the row, and `sum` that of x. */
TG_INLINE double tg_row_loss(double largest, double total, double at_label, double sum,
                             int64_t classes, double smoothing) {
    /* Without smoothing the sum is left out and not multiplied by 0, since a masked class has the
     * logit -inf, and that would give NaN. */
    double target =
        smoothing > 0 ? (1 - smoothing) * at_label + smoothing * sum / (double)classes : at_label;
    return log(total) + (largest - target);
}

/* A logit's gradient is exp(x - largest) * scale - spread, and less by `pull` at the label. */
typedef struct {
    double scale, spread, pull;
} tg_row_slopes;

TG_INLINE tg_row_slopes tg_slopes_of_row(double total, int64_t classes, double smoothing,
                                         double upstream) {
    tg_row_slopes slopes = {upstream / total, upstream * smoothing / (double)classes,
                            upstream * (1 - smoothing)};
    return slopes;
}

TG_DECLARE_KERNELS(cross_entropy);
TG_DECLARE_KERNELS(cross_entropy_gradient);

#endif
