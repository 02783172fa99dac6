/* The built-in layers. Each is written as a user's own would be. */
#include "nn/layers/basic.h"

#include <inttypes.h>
#include <string.h>
#include <tilegrad/ops.h>

#include "nn/modules/initializer.h"
#include "nn/modules/module.h"

static tg_tensor *bias_forward(void *state, const tg_module_call *call) {
    tg_tensor *x = tg_call_input(call, 0), *bias = *(tg_tensor **)state;
    return bias ? tg_add(x, bias) : x;
}

tg_module *tg_bias_layer(int64_t features, const tg_layer_options *options) {
    tg_module *module = tg_module_begin(bias_forward, sizeof(tg_tensor *));
    if (!module) return NULL;
    tg_tensor **bias = tg_module_state(module);
    *bias = tg_module_add_bias(module, TG_SHAPE(features), options);
    return tg_module_end(module);
}

typedef struct {
    tg_affine parameters;
    tg_conv2d_options geometry;
} conv2d_layer;

static tg_tensor *conv2d_forward(void *state, const tg_module_call *call) {
    const conv2d_layer *self = state;
    tg_tensor *x = tg_call_input(call, 0);
    tg_affine used = self->parameters;
    /* Like a linear layer, it takes bf16 activations with f32 master weights. */
    if (tg_dtype_of(x) == TG_BF16 && tg_dtype_of(used.weight) == TG_F32)
        used = (tg_affine){tg_cast(used.weight, TG_BF16),
                           used.bias ? tg_cast(used.bias, TG_BF16) : NULL};
    return tg_conv2d(x, used.weight, used.bias, &self->geometry);
}

static tg_status check_conv2d(int64_t in, int64_t out, tg_shape kernel, int64_t groups) {
    if (kernel.rank != 1 && kernel.rank != 2)
        return tg_raise(TG_ERROR_SHAPE, "tg_conv2d_layer: a kernel has 1 or 2 extents, not %d",
                        kernel.rank);
    if (groups < 1 || in % groups != 0 || out % groups != 0)
        return tg_raise(TG_ERROR_SHAPE,
                        "tg_conv2d_layer: %" PRId64 " groups do not divide %" PRId64 " and %" PRId64
                        " channels",
                        groups, in, out);
    return TG_OK;
}

tg_module *tg_conv2d_layer(int64_t in, int64_t out, tg_shape kernel,
                           const tg_conv2d_options *geometry, const tg_layer_options *options) {
    tg_conv2d_options resolved = tg_conv2d_defaults();
    if (tg_take_options("tg_conv2d_layer", &resolved, geometry) != TG_OK ||
        check_conv2d(in, out, kernel, resolved.groups) != TG_OK)
        return NULL;
    tg_module *module = tg_module_begin(conv2d_forward, sizeof(conv2d_layer));
    if (!module) return NULL;
    conv2d_layer *self = tg_module_state(module);
    tg_shape weight =
        TG_SHAPE(out, in / resolved.groups, kernel.dims[0], kernel.dims[kernel.rank - 1]);
    *self = (conv2d_layer){tg_module_add_affine(module, weight, options), resolved};
    return tg_module_end(module);
}

static tg_tensor *embedding_forward(void *table, const tg_module_call *call) {
    return tg_embedding(*(tg_tensor **)table, tg_call_input(call, 0));
}

tg_module *tg_embedding_layer(int64_t count, int64_t width, const tg_layer_options *options) {
    tg_module *module = tg_module_begin(embedding_forward, sizeof(tg_tensor *));
    if (!module) return NULL;
    tg_tensor **table = tg_module_state(module);
    *table = tg_module_add_weight(module, TG_SHAPE(count, width), TG_INIT_NORMAL, options);
    return tg_module_end(module);
}

bool tg_is_embedding_layer(const tg_module *module) {
    return module && module->forward == embedding_forward;
}

/* A layer whose whole state is one setting. */
static tg_module *plain_layer(tg_forward_function forward, const void *setting, size_t size) {
    tg_module *module = tg_module_begin(forward, size);
    if (module) memcpy(tg_module_state(module), setting, size);
    return tg_module_end(module);
}

static tg_tensor *max_pool2d_forward(void *options, const tg_module_call *call) {
    return tg_max_pool2d(tg_call_input(call, 0), options);
}

static tg_tensor *average_pool2d_forward(void *options, const tg_module_call *call) {
    return tg_average_pool2d(tg_call_input(call, 0), options);
}

static tg_module *pool2d_layer(const char *name, tg_forward_function forward,
                               const tg_pool2d_options *options) {
    tg_pool2d_options resolved = tg_pool2d_defaults(2);
    if (tg_take_options(name, &resolved, options) != TG_OK) return NULL;
    return plain_layer(forward, &resolved, sizeof resolved);
}

tg_module *tg_max_pool2d_layer(const tg_pool2d_options *options) {
    return pool2d_layer("tg_max_pool2d_layer", max_pool2d_forward, options);
}

tg_module *tg_average_pool2d_layer(const tg_pool2d_options *options) {
    return pool2d_layer("tg_average_pool2d_layer", average_pool2d_forward, options);
}

static tg_tensor *dropout_forward(void *p, const tg_module_call *call) {
    return tg_dropout(NULL, tg_call_input(call, 0), tg_call_is_training(call) ? *(double *)p : 0);
}

tg_module *tg_dropout_layer(double p) {
    if (p >= 0 && p <= 1) return plain_layer(dropout_forward, &p, sizeof p);
    tg_raise(TG_ERROR_ARGUMENT, "tg_dropout_layer: the probability %g is outside 0 to 1", p);
    return NULL;
}

static tg_tensor *flatten_forward(void *first_axis, const tg_module_call *call) {
    return tg_flatten(tg_call_input(call, 0), *(const int *)first_axis);
}

tg_module *tg_flatten_layer(int first_axis) {
    return plain_layer(flatten_forward, &first_axis, sizeof first_axis);
}

typedef tg_tensor *(*unary_function)(tg_tensor *);

static tg_tensor *function_forward(void *function, const tg_module_call *call) {
    return (*(unary_function *)function)(tg_call_input(call, 0));
}

tg_module *tg_function_layer(unary_function function) {
    if (function) return plain_layer(function_forward, &function, sizeof function);
    tg_raise(TG_ERROR_ARGUMENT, "tg_function_layer: the function is NULL");
    return NULL;
}
