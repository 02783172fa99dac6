/* Optimizer steps, each one pass over f32 or f64 tensors of one shape:
 *
 *   sgd    scale, gradient, parameter, optional velocity   ->  parameter, optional velocity
 *   adam   scale, gradient, parameter, two moments         ->  parameter, two moments
 *
 * Result o replaces input TG_UPDATE_STATE + o, and is often the same memory. If the scalar `scale`
 * is not finite, the results are those inputs unchanged.
 *
 * Only the tasks know whether a step is skipped, so they also count the steps:
 *
 *   count_step   scale, steps   ->  steps, factors
 *
 * The *factors* are the scale, the step size and the second moment's bias correction, of which the
 * last two depend on the count. Adam can take them in place of its scale. */
#ifndef TG_OPS_UPDATE_UPDATE_H
#define TG_OPS_UPDATE_UPDATE_H

#include "ops/real_math.h"
#include "runtime/base/numeric.h"
#include "runtime/ir/kernel.h"

#include <float.h>

enum { TG_UPDATE_SCALE, TG_UPDATE_GRADIENT, TG_UPDATE_STATE };

/* The args, which the kernels round to `real` in an array `k`. They express every variant of an
 * optimizer (Nesterov's momentum, coupled or decoupled decay) as coefficients of one formula, so
 * the kernels have no branches for them. */
enum {
    TG_SGD_LR,
    TG_SGD_DECAY,
    TG_SGD_MOMENTUM,
    TG_SGD_OF_VELOCITY,
    TG_SGD_OF_GRADIENT,
    TG_SGD_ARGS
};
enum {
    TG_ADAM_STEP_SIZE,
    TG_ADAM_DECAY,
    TG_ADAM_SHRINK,
    TG_ADAM_RATE1,
    TG_ADAM_BETA2,
    TG_ADAM_RATE2,
    TG_ADAM_CORRECTION2,
    TG_ADAM_EPS,
    TG_ADAM_ARGS
};

enum { TG_COUNT_STEP_LR, TG_COUNT_STEP_BETA1, TG_COUNT_STEP_BETA2, TG_COUNT_STEP_ARGS };
enum { TG_FACTOR_SCALE, TG_FACTOR_STEP_SIZE, TG_FACTOR_CORRECTION2, TG_FACTORS };

/* Whether Adam's first input holds the factors and not just the scale. A real correction is at
 * least 1, so an arg of 0 can signal that. */
#define TG_TAKES_FACTORS(k) ((k)[TG_ADAM_CORRECTION2] == 0)

typedef struct {
    const void *scale;
    const int64_t *steps;
    int64_t *new_steps;
    void *factors;
    tg_dtype dtype; /* of the scale and the factors */
    double lr, beta1, beta2;
} tg_step_count;

static inline tg_step_count tg_step_count_of(const tg_call *call) {
    tg_step_count count = {call->inputs[0].data,
                           (const int64_t *)call->inputs[1].data,
                           (int64_t *)call->outputs[0].data,
                           call->outputs[1].data,
                           call->inputs[0].dtype,
                           call->args[TG_COUNT_STEP_LR].number,
                           call->args[TG_COUNT_STEP_BETA1].number,
                           call->args[TG_COUNT_STEP_BETA2].number};
    return count;
}

TG_INLINE void tg_advance_step_count(tg_step_count c) {
    double scale = tg_load_double(c.scale, c.dtype, 0);
    int64_t step = *c.steps + 1;
    *c.new_steps = isfinite(scale) ? step : step - 1;
    tg_store_double(c.factors, c.dtype, TG_FACTOR_SCALE, scale);
    tg_store_double(c.factors, c.dtype, TG_FACTOR_STEP_SIZE,
                    c.lr / (1 - pow(c.beta1, (double)step)));
    tg_store_double(c.factors, c.dtype, TG_FACTOR_CORRECTION2,
                    1 / sqrt(1 - pow(c.beta2, (double)step)));
}

/* Makes a subnormal number zero. The moments of a weight that gets no gradient decay until rounding
 * holds them at a subnormal number for good. They add nothing there, and some processors take 20
 * times as long over them. */
#define TG_FLUSHED(x)                                                                              \
    (real_call(fabs, x) < (real)(sizeof(real) == sizeof(float) ? FLT_MIN : DBL_MIN) ? 0 : (x))

/* The formulas, on variables of the type `real`. `g` is the gradient, already scaled. */
#define TG_SGD_STEP(k, g, p, velocity)                                                             \
    do {                                                                                           \
        (g) += (k)[TG_SGD_DECAY] * (p);                                                            \
        (velocity) = (k)[TG_SGD_MOMENTUM] * (velocity) + (g);                                      \
        (p) -= (k)[TG_SGD_LR] *                                                                    \
               ((k)[TG_SGD_OF_VELOCITY] * (velocity) + (k)[TG_SGD_OF_GRADIENT] * (g));             \
        (velocity) = TG_FLUSHED(velocity);                                                         \
    } while (0)

#define TG_ADAM_STEP(k, g, p, m, v)                                                                \
    do {                                                                                           \
        (g) += (k)[TG_ADAM_DECAY] * (p);                                                           \
        (m) += (k)[TG_ADAM_RATE1] * ((g) - (m));                                                   \
        (v) = (k)[TG_ADAM_BETA2] * (v) + (k)[TG_ADAM_RATE2] * (g) * (g);                           \
        (p) = (k)[TG_ADAM_SHRINK] * (p) -                                                          \
              (k)[TG_ADAM_STEP_SIZE] * (m) /                                                       \
                  (real_call(sqrt, v) * (k)[TG_ADAM_CORRECTION2] + (k)[TG_ADAM_EPS]);              \
        (m) = TG_FLUSHED(m);                                                                       \
        (v) = TG_FLUSHED(v);                                                                       \
    } while (0)

TG_DECLARE_KERNELS(sgd);
TG_DECLARE_KERNELS(adam);
TG_DECLARE_KERNELS(count_step);

/* As many as a launch's parameters have room for. */
enum { TG_MOST_UPDATES_IN_LAUNCH = 37 };

#ifdef __cplusplus
extern "C" {
#endif

/* Contiguous f32 tensors can share a launch. */
int tg_update_sharing_limit(const tg_call *call);
bool tg_sgd_cuda_shared_launch(const tg_call *calls, int count);
bool tg_adam_cuda_shared_launch(const tg_call *calls, int count);

#ifdef __cplusplus
}
#endif

#endif
