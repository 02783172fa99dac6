/* The two public functions with dropout. They are here and not in ops/ because they draw from a
 * generator. */
#include "ops/attention/record.h"
#include "ops/compose.h"
#include "rand/distributions.h"
#include "rand/generator.h"

#include <tilegrad/functional.h>

/* The mask is one byte an element, and applying it fuses with the element-wise ops around it. */
tg_tensor *tg_dropout(tg_generator *generator, tg_tensor *x, double p) {
    if (!tg_require_float("dropout", x)) return tg_error_tensor();
    if (!(p >= 0 && p <= 1))
        return TG_FAIL(TG_ERROR_ARGUMENT, "dropout: the probability %g is outside 0 to 1", p);
    if (p == 0) return tg_reshape(x, tg_shape_of(x));
    tg_tensor *kept = tg_bernoulli(generator, tg_shape_of(x), 1 - p, TG_BOOL);
    return tg_mul_scalar(tg_mul(x, kept), p < 1 ? 1 / (1 - p) : 0);
}

/* Attention's weights never exist as a tensor, so its kernels draw their own mask. */
tg_tensor *tg_attention(tg_tensor *q, tg_tensor *k, tg_tensor *v,
                        const tg_attention_options *options) {
    tg_attention_options chosen;
    if (!tg_check_attention(q, k, v, options, &chosen)) return tg_error_tensor();
    tg_generator_state random = {0};
    if (chosen.dropout > 0) random = tg_generator_advance(chosen.generator);
    return tg_record_attention(q, k, v, chosen, random, tg_bernoulli_threshold(1 - chosen.dropout));
}
