/* The layer norm, RMS norm and batch norm layers. */
#include "nn/modules/initializer.h"

typedef struct {
    tg_tensor *weight, *bias;
    double eps;
} row_norm;

static tg_tensor *layer_norm_forward(void *state, const tg_module_call *call) {
    const row_norm *self = state;
    return tg_layer_norm(tg_call_input(call, 0), self->weight, self->bias, self->eps);
}

static tg_tensor *rms_norm_forward(void *state, const tg_module_call *call) {
    const row_norm *self = state;
    return tg_rms_norm(tg_call_input(call, 0), self->weight, self->eps);
}

static tg_module *row_norm_layer(tg_forward_function forward, bool may_have_bias, tg_shape features,
                                 double eps, const tg_layer_options *options) {
    tg_module *module = tg_module_begin(forward, sizeof(row_norm));
    if (!module) return NULL;
    row_norm *self = tg_module_state(module);
    self->weight = tg_module_add_weight(module, features, TG_INIT_ONES, options);
    if (may_have_bias) self->bias = tg_module_add_bias(module, features, options);
    self->eps = eps;
    return tg_module_end(module);
}

tg_module *tg_layer_norm_layer(tg_shape features, double eps, const tg_layer_options *options) {
    return row_norm_layer(layer_norm_forward, true, features, eps, options);
}

tg_module *tg_rms_norm_layer(tg_shape features, double eps, const tg_layer_options *options) {
    return row_norm_layer(rms_norm_forward, false, features, eps, options);
}

typedef struct {
    tg_tensor *weight, *bias, *mean, *variance;
    tg_batch_norm_options settings;
} batch_norm;

static tg_tensor *batch_norm_forward(void *state, const tg_module_call *call) {
    const batch_norm *self = state;
    tg_batch_norm_options settings = self->settings;
    settings.training = tg_call_is_training(call);
    return tg_batch_norm(tg_call_input(call, 0), self->weight, self->bias, self->mean,
                         self->variance, &settings);
}

tg_module *tg_batch_norm_layer(int64_t channels, const tg_batch_norm_options *norm,
                               const tg_layer_options *options) {
    tg_batch_norm_options resolved = tg_batch_norm_defaults();
    if (tg_take_options("tg_batch_norm_layer", &resolved, norm) != TG_OK) return NULL;
    tg_module *module = tg_module_begin(batch_norm_forward, sizeof(batch_norm));
    if (!module) return NULL;
    batch_norm *self = tg_module_state(module);
    tg_shape shape = TG_SHAPE(channels);
    self->weight = tg_module_add_weight(module, shape, TG_INIT_ONES, options);
    self->bias = tg_module_add_bias(module, shape, options);
    /* In a narrow type, a running mean would lose each batch's small share to rounding. */
    tg_dtype dtype = tg_dtype_of(self->weight) == TG_F64 ? TG_F64 : TG_F32;
    self->mean = tg_module_add_buffer(module, "running_mean", tg_zeros(shape, dtype));
    self->variance = tg_module_add_buffer(module, "running_var", tg_ones(shape, dtype));
    self->settings = resolved;
    return tg_module_end(module);
}
