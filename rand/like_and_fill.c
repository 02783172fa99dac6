/* The tg_*_like functions, which draw in the shape of another tensor, and the tg_fill_* functions,
 * which assign such a draw to it. */
#include "runtime/graph/tensor.h"

#include <tilegrad/random.h>

tg_tensor *tg_uniform_like(tg_generator *generator, const tg_tensor *like, double lower,
                           double upper, tg_dtype dtype) {
    if (!tg_usable("uniform", like)) return tg_error_tensor();
    return tg_uniform(generator, tg_shape_of(like), lower, upper, dtype);
}

tg_tensor *tg_normal_like(tg_generator *generator, const tg_tensor *like, double mean,
                          double deviation, tg_dtype dtype) {
    if (!tg_usable("normal", like)) return tg_error_tensor();
    return tg_normal(generator, tg_shape_of(like), mean, deviation, dtype);
}

tg_tensor *tg_bernoulli_like(tg_generator *generator, const tg_tensor *like, double p,
                             tg_dtype dtype) {
    if (!tg_usable("bernoulli", like)) return tg_error_tensor();
    return tg_bernoulli(generator, tg_shape_of(like), p, dtype);
}

tg_status tg_fill_uniform(tg_generator *generator, tg_tensor *target, double lower, double upper) {
    return tg_assign(target, tg_uniform_like(generator, target, lower, upper, tg_dtype_of(target)));
}

tg_status tg_fill_normal(tg_generator *generator, tg_tensor *target, double mean,
                         double deviation) {
    return tg_assign(target,
                     tg_normal_like(generator, target, mean, deviation, tg_dtype_of(target)));
}

tg_status tg_fill_bernoulli(tg_generator *generator, tg_tensor *target, double p) {
    return tg_assign(target, tg_bernoulli_like(generator, target, p, tg_dtype_of(target)));
}
