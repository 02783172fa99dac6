/* tg_batch_norm. It is composed of reductions and element-wise ops, so the statistics are those of
 * the whole batch however the planner cuts it. */
#include "ops/compose.h"
#include "ops/norm/checks.h"

#include <tilegrad/functional.h>
#include <tilegrad/tape.h>

static const char name[] = "batch_norm";

typedef struct {
    tg_tensor *mean;
    tg_tensor *variance;
} statistics;

static bool check_use(const tg_tensor *x, statistics running,
                      const tg_batch_norm_options *options) {
    if (!(options->momentum >= 0 && options->momentum <= 1))
        return TG_REFUSE(TG_ERROR_ARGUMENT, "%s: the momentum %g is outside 0 to 1", name,
                         options->momentum);
    if (!running.mean != !running.variance || (!options->training && !running.mean))
        return TG_REFUSE(TG_ERROR_ARGUMENT, "%s: the running %s is NULL", name,
                         running.mean ? "variance" : "mean");
    if (options->training && tg_numel(x) < 2 * tg_dim(x, 1))
        return TG_REFUSE(TG_ERROR_SHAPE,
                         "%s: training needs two values in each channel, which the shape %s lacks",
                         name, TG_SHAPE_TEXT(x));
    return tg_check_eps(name, options->eps);
}

/* [C] as [C, 1, ...], to broadcast against x. */
static tg_tensor *per_channel(tg_tensor *vector, const tg_tensor *x) {
    tg_shape shape = {tg_rank(x) - 1, {tg_dim(x, 1), 1, 1, 1, 1, 1, 1, 1}};
    return tg_as_shape(tg_widen(vector), shape);
}

static tg_tensor *channel_means(tg_tensor *x) {
    return tg_mean_over(x, (tg_shape){tg_rank(x) - 1, {0, 2, 3, 4, 5, 6, 7}}, false);
}

static tg_status blend_into(tg_tensor *running, double kept, tg_tensor *batch, double taken) {
    return tg_assign(running, tg_add(tg_mul_scalar(tg_widen(tg_detach(running)), kept),
                                     tg_mul_scalar(tg_detach(batch), taken)));
}

static bool update(statistics running, statistics batch, const tg_tensor *x, double momentum) {
    double count = (double)tg_numel(x) / (double)tg_dim(x, 1);
    double unbiasing = count / (count - 1);
    return blend_into(running.mean, 1 - momentum, batch.mean, momentum) == TG_OK &&
           blend_into(running.variance, 1 - momentum, batch.variance, momentum * unbiasing) ==
               TG_OK;
}

tg_tensor *tg_batch_norm(tg_tensor *x, tg_tensor *weight, tg_tensor *bias, tg_tensor *running_mean,
                         tg_tensor *running_variance, const tg_batch_norm_options *options) {
    tg_batch_norm_options chosen = tg_batch_norm_defaults();
    if (tg_take_options(name, &chosen, options) != TG_OK || !tg_require_float(name, x))
        return tg_error_tensor();
    if (tg_rank(x) < 2)
        return TG_FAIL(TG_ERROR_SHAPE, "%s: the input's shape is %s, not [N, C, ...]", name,
                       TG_SHAPE_TEXT(x));
    tg_shape channels = TG_SHAPE(tg_dim(x, 1));
    statistics running = {running_mean, running_variance};
    if (!tg_check_companion(name, "weight", weight, x, channels) ||
        !tg_check_companion(name, "bias", bias, x, channels) ||
        !tg_check_companion(name, "running mean", running.mean, x, channels) ||
        !tg_check_companion(name, "running variance", running.variance, x, channels) ||
        !check_use(x, running, &chosen))
        return tg_error_tensor();

    tg_tensor *wide = tg_widen(x);
    statistics used = running;
    if (chosen.training) used.mean = channel_means(wide);
    tg_tensor *centred = tg_sub(wide, per_channel(used.mean, x));
    if (chosen.training) used.variance = channel_means(tg_square(centred));
    if (chosen.training && running.mean && !update(running, used, x, chosen.momentum))
        return tg_error_tensor();

    tg_tensor *scale = tg_rsqrt(tg_add_scalar(tg_widen(used.variance), chosen.eps));
    tg_tensor *y = tg_mul(centred, per_channel(weight ? tg_mul(scale, weight) : scale, x));
    return tg_as_dtype(bias ? tg_add(y, per_channel(bias, x)) : y, tg_dtype_of(x));
}
