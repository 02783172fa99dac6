/* Initial values of parameters. The defaults are PyTorch's. */
#include "nn/modules/initializer.h"

#include <math.h>

/* A weight [out, in, ...] has its fan-out along axis 0 and its fan-in along axis 1. Further
 * extents, such as those of a convolution's window, multiply both. */
static double fan(tg_shape weight, int axis) {
    double product = (double)weight.dims[axis];
    for (int i = 2; i < weight.rank; i++) product *= (double)weight.dims[i];
    return fmax(product, 1);
}

static tg_tensor *draw(tg_generator *generator, tg_shape shape, tg_shape weight,
                       tg_initializer initializer, double scale, tg_dtype dtype) {
    bool needs_fans = initializer == TG_INIT_DEFAULT || initializer >= TG_INIT_XAVIER_UNIFORM;
    if (needs_fans && (weight.rank < 2 || weight.rank > TG_MAX_RANK)) {
        tg_raise(TG_ERROR_SHAPE, "this initializer needs a weight of rank 2 or more, not %s",
                 tg_format_shape(weight).text);
        return tg_error_tensor();
    }
    double in = needs_fans ? fan(weight, 1) : 1, out = needs_fans ? fan(weight, 0) : 1;
    double xavier = scale * sqrt(2 / (in + out)), kaiming = scale * sqrt(2 / in), bound;
    switch (initializer) {
    case TG_INIT_ZEROS: return tg_zeros(shape, dtype);
    case TG_INIT_ONES: return tg_ones(shape, dtype);
    case TG_INIT_NORMAL: return tg_normal(generator, shape, 0, scale, dtype);
    case TG_INIT_XAVIER_NORMAL: return tg_normal(generator, shape, 0, xavier, dtype);
    case TG_INIT_KAIMING_NORMAL: return tg_normal(generator, shape, 0, kaiming, dtype);
    case TG_INIT_DEFAULT: bound = 1 / sqrt(in); break;
    case TG_INIT_UNIFORM: bound = scale; break;
    case TG_INIT_XAVIER_UNIFORM: bound = sqrt(3) * xavier; break;
    case TG_INIT_KAIMING_UNIFORM: bound = sqrt(3) * kaiming; break;
    default:
        tg_raise(TG_ERROR_ARGUMENT, "there is no initializer %d", (int)initializer);
        return tg_error_tensor();
    }
    return tg_uniform(generator, shape, -bound, bound, dtype);
}

tg_tensor *tg_initial_value(tg_generator *generator, tg_shape shape, tg_initializer initializer,
                            double scale, tg_dtype dtype) {
    return draw(generator, shape, shape, initializer, scale, dtype);
}

/* NULL for a bias that the options leave out. With `own_seed`, the weight is the first draw of a
 * generator with that seed, and the bias the second. `usual` is what TG_INIT_DEFAULT means here. */
static tg_tensor *layer_value(const tg_layer_options *given, tg_shape shape, tg_shape weight,
                              bool is_bias, tg_initializer usual) {
    tg_layer_options options = tg_layer_defaults();
    if (tg_take_options("a layer", &options, given) != TG_OK) return tg_error_tensor();
    if (is_bias && !options.bias) return NULL;
    tg_initializer chosen = is_bias ? options.bias_initializer : options.weight_initializer;

    tg_generator *generator = options.own_seed ? tg_generator_new(options.seed) : NULL;
    if (options.own_seed && !generator) return tg_error_tensor();
    if (generator) tg_generator_set_state(generator, (tg_generator_state){options.seed, is_bias});
    tg_tensor *value = draw(generator, shape, weight, chosen == TG_INIT_DEFAULT ? usual : chosen,
                            is_bias ? options.bias_scale : options.weight_scale, options.dtype);
    if (generator) tg_generator_free(generator);
    return value;
}

tg_tensor *tg_module_add_weight(tg_module *module, tg_shape shape, tg_initializer usual,
                                const tg_layer_options *options) {
    return tg_module_add_parameter(module, "weight",
                                   layer_value(options, shape, shape, false, usual));
}

static tg_tensor *add_bias_if_any(tg_module *module, tg_tensor *bias) {
    return bias ? tg_module_add_parameter(module, "bias", bias) : NULL;
}

tg_affine tg_module_add_affine(tg_module *module, tg_shape weight,
                               const tg_layer_options *options) {
    tg_affine affine;
    affine.weight = tg_module_add_weight(module, weight, TG_INIT_DEFAULT, options);
    affine.bias = add_bias_if_any(
        module, layer_value(options, TG_SHAPE(weight.dims[0]), weight, true, TG_INIT_DEFAULT));
    return affine;
}

tg_tensor *tg_module_add_bias(tg_module *module, tg_shape shape, const tg_layer_options *options) {
    return add_bias_if_any(module, layer_value(options, shape, shape, true, TG_INIT_ZEROS));
}
