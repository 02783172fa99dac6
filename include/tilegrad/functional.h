/* The mathematics of layers, losses and optimizers, as functions of tensors. nn.h wraps them in
 * modules that own their parameters. As in ops.h, results belong to the scope and no call waits. */
#ifndef TILEGRAD_FUNCTIONAL_H
#define TILEGRAD_FUNCTIONAL_H

#include <tilegrad/random.h>
#include <tilegrad/tensor.h>

/* x times the transposed weight, plus the bias. x [..., in], weight [out, in] and bias [out] or
 * NULL give [..., out]. All have x's type, except that a bf16 x may have f32 parameters, and an
 * f32 x may have frozen ones in bf16, which are widened as they are read. */
TG_API tg_tensor *tg_linear(tg_tensor *x, tg_tensor *weight, tg_tensor *bias);

/* The rows of table [count, width] that the integer `ids` [...] name, as [..., width] in the
 * table's type. An id outside 0 to count - 1 gives NaN, and TG_ERROR_DATA when the result is read.
 */
TG_API tg_tensor *tg_embedding(tg_tensor *table, tg_tensor *ids);

/* (x - mean) / sqrt(variance + eps) * weight + bias, in x's shape and type. The mean and the biased
 * variance are taken over the trailing axes that the weight or the bias has or, if both are NULL,
 * over the last axis. Either may be NULL. Each has x's type or, for bf16 and f16, may be f32.
 * Narrow floats are computed in f32. The gradient cannot be differentiated again. */
TG_API tg_tensor *tg_layer_norm(tg_tensor *x, tg_tensor *weight, tg_tensor *bias, double eps);

/* x / sqrt(mean(x * x) + eps) * weight, and otherwise as tg_layer_norm. */
TG_API tg_tensor *tg_rms_norm(tg_tensor *x, tg_tensor *weight, double eps);

typedef struct {
    size_t size;
    bool training;
    double momentum; /* the share of a running statistic that each batch replaces */
    double eps;
} tg_batch_norm_options;

static inline tg_batch_norm_options tg_batch_norm_defaults(void) {
    tg_batch_norm_options options = {sizeof options, true, 0.1, 1e-5};
    return options;
}

/* Normalizes each channel of x [N, C, ...], to x's shape and type. The other tensors are [C] or
 * NULL, with types as in tg_layer_norm. NULL options are the defaults.
 *
 * Training normalizes by the mean and biased variance of the batch, which needs at least two values
 * in each channel. It also updates the running statistics, with the unbiased variance. Evaluation
 * normalizes by the running statistics. */
TG_API tg_tensor *tg_batch_norm(tg_tensor *x, tg_tensor *weight, tg_tensor *bias,
                                tg_tensor *running_mean, tg_tensor *running_variance,
                                const tg_batch_norm_options *options);

/* Sets each element of a float tensor to 0 with probability p, and divides the rest by 1 - p. A
 * NULL generator is the shared one; p = 0 draws nothing from it, and so serves for evaluation. */
TG_API tg_tensor *tg_dropout(tg_generator *generator, tg_tensor *x, double p);

/* Pairs are {vertical, horizontal}. */
typedef struct {
    size_t size;
    int stride[2];
    int padding[2];
    int dilation[2];
    int64_t groups;
} tg_conv2d_options;

static inline tg_conv2d_options tg_conv2d_defaults(void) {
    tg_conv2d_options options = {sizeof options, {1, 1}, {0, 0}, {1, 1}, 1};
    return options;
}

/* x [N, C, H, W], weight [O, C / groups, KH, KW] and bias [O] or NULL give [N, O, H', W']. All have
 * one float type, other than f64. NULL options are the defaults. W' is found as H' is:
 *
 *     H' = floor((H + 2 * padding - dilation * (KH - 1) - 1) / stride) + 1 */
TG_API tg_tensor *tg_conv2d(tg_tensor *x, tg_tensor *weight, tg_tensor *bias,
                            const tg_conv2d_options *options);

typedef struct {
    size_t size;
    int window[2];
    int stride[2];
    int padding[2]; /* at most half the window */
} tg_pool2d_options;

/* Square windows that do not overlap. */
static inline tg_pool2d_options tg_pool2d_defaults(int window) {
    tg_pool2d_options options = {sizeof options, {window, window}, {window, window}, {0, 0}};
    return options;
}

/* The largest element of each window. [N, C, H, W] gives [N, C, H', W'], as tg_conv2d would with a
 * kernel of the window's size. NULL options are 2 x 2 windows. If several elements tie, the first
 * gets the gradient. */
TG_API tg_tensor *tg_max_pool2d(tg_tensor *x, const tg_pool2d_options *options);

/* The same with each window's mean, in which padding counts as zeros. */
TG_API tg_tensor *tg_average_pool2d(tg_tensor *x, const tg_pool2d_options *options);

#define TG_IGNORED_LABEL (-100)

typedef enum { TG_REDUCE_MEAN = 0, TG_REDUCE_SUM = 1, TG_REDUCE_NONE = 2 } tg_reduction;

typedef struct {
    size_t size;
    int64_t ignored_label; /* such rows add nothing, and the mean does not count them */
    tg_reduction reduction;
    double smoothing; /* the share of the target that is spread over all classes */
    double soft_cap;  /* above 0: each logit x counts as soft_cap * tanh(x / soft_cap) */
} tg_cross_entropy_options;

static inline tg_cross_entropy_options tg_cross_entropy_defaults(void) {
    tg_cross_entropy_options options = {sizeof options, TG_IGNORED_LABEL, TG_REDUCE_MEAN, 0, 0};
    return options;
}

/* Logits [..., classes] and integer labels [...] give the mean loss, in f32 (f64 for f64 logits).
 * With TG_REDUCE_NONE it has the labels' shape. A label out of range is TG_ERROR_DATA when the
 * result is read. NULL options are the defaults. */
TG_API tg_tensor *tg_cross_entropy(tg_tensor *logits, tg_tensor *labels);
TG_API tg_tensor *tg_cross_entropy_with(tg_tensor *logits, tg_tensor *labels,
                                        const tg_cross_entropy_options *options);

/* Losses of a float tensor against a target of the same shape and any type, element by element.
 * The result is f32, or f64 if either is: a scalar or, with TG_REDUCE_NONE, of that shape. The
 * short forms, and NULL options, take the mean. */

typedef struct {
    size_t size;
    tg_reduction reduction;
    int unused; /* so that a later field changes the size */
} tg_loss_options;

static inline tg_loss_options tg_loss_defaults(void) {
    tg_loss_options options = {sizeof options, TG_REDUCE_MEAN, 0};
    return options;
}

TG_API tg_tensor *tg_mean_squared_error(tg_tensor *prediction, tg_tensor *target);
TG_API tg_tensor *tg_mean_squared_error_with(tg_tensor *prediction, tg_tensor *target,
                                             const tg_loss_options *options);

/* Takes logits, not probabilities, and stays finite for large ones. Targets are from 0 to 1. */
TG_API tg_tensor *tg_binary_cross_entropy(tg_tensor *logits, tg_tensor *target);
TG_API tg_tensor *tg_binary_cross_entropy_with(tg_tensor *logits, tg_tensor *target,
                                               const tg_loss_options *options);

/* Optimizer updates
 *
 * Each assigns to `parameter` and its state in one pass over memory, with PyTorch's formulas. All
 * tensors have the parameter's shape and type, f32 or f64. The numbers are inputs of the plan, so
 * they may change in every step. NULL options are the defaults with a rate of 0.001.
 *
 * `scale` is a scalar tensor that multiplies the gradient, or NULL for 1. If it is not finite,
 * nothing changes: this is how a failed forward pass is kept from the weights. */

typedef struct {
    size_t size;
    double lr;
    double momentum;
    bool nesterov;
    double weight_decay; /* added to the gradient */
} tg_sgd_options;

static inline tg_sgd_options tg_sgd_defaults(double lr) {
    tg_sgd_options options = {sizeof options, lr, 0, false, 0};
    return options;
}

/* `velocity` starts as zeros; it may be NULL when the momentum is 0. */
TG_API tg_status tg_sgd_update(tg_tensor *parameter, tg_tensor *gradient, tg_tensor *velocity,
                               tg_tensor *scale, const tg_sgd_options *options);

typedef struct {
    size_t size;
    double lr;
    double beta1;
    double beta2;
    double eps;
    bool decoupled_decay; /* true is AdamW; false is Adam, which adds the decay to the gradient */
    double weight_decay;
} tg_adam_options;

static inline tg_adam_options tg_adam_defaults(double lr) {
    tg_adam_options options = {sizeof options, lr, 0.9, 0.999, 1e-8, false, 0};
    return options;
}

static inline tg_adam_options tg_adamw_defaults(double lr) {
    tg_adam_options options = {sizeof options, lr, 0.9, 0.999, 1e-8, true, 0.01};
    return options;
}

/* Both moments start as zeros, and `step` counts this parameter's updates from 1. */
TG_API tg_status tg_adam_update(tg_tensor *parameter, tg_tensor *gradient, tg_tensor *first_moment,
                                tg_tensor *second_moment, tg_tensor *scale, int64_t step,
                                const tg_adam_options *options);

/* Counts Adam's steps in a tensor, so that a skipped step does not count and the host need not wait
 * to learn of it. Adds 1 to the i64 scalar `steps` if the f32 or f64 scalar `scale` is finite.
 * Returns that step's factors, [3] in the scale's type: the scale, the rate with the first moment's
 * bias correction, and the second moment's correction. Give them to tg_adam_update as its `scale`,
 * with TG_COUNTED_STEP as its `step`. */
TG_API tg_tensor *tg_count_step(tg_tensor *steps, tg_tensor *scale, const tg_adam_options *options);
#define TG_COUNTED_STEP INT64_MIN

/* For an optimizer of your own. Ends a step, which is all that the thread has recorded since
 * tg_tape_reset, and realizes it together with `results`. Does not wait.
 *
 * The scalar `gate` decides whether the step counts. If it turns out not to be finite, each tensor
 * to which the step assigned a computed value keeps its old one. The updates above go by their
 * `scale` instead, so give them one that is not finite whenever the gate is not.
 *
 * If this call fails, as it does for an error tensor, the step is undone: its assignments, updates
 * and random draws. */
TG_API tg_status tg_submit_step(tg_tensor *gate, tg_tensor *const *results, size_t count);

#endif
