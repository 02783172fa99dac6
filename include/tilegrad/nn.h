/* Modules: functions of tensors that own their parameters.
 *
 *     tg_module *model = TG_SEQUENTIAL(tg_linear_layer(784, 128, NULL), tg_function_layer(tg_relu),
 *                                      tg_linear_layer(128, 10, NULL));
 *     tg_tensor *logits = tg_forward(model, x);
 *
 * A module belongs to whoever made it, until tg_module_free or until it is given to another module.
 * A constructor that fails returns NULL, and so does one that is given NULL for a part, so a whole
 * model needs one check. Only saving and loading wait. Several threads may run a module that none
 * changes. */
#ifndef TILEGRAD_NN_H
#define TILEGRAD_NN_H

#include <tilegrad/functional.h>
#include <tilegrad/io.h>
#include <tilegrad/random.h>

typedef struct tg_module tg_module;

/* Records the module's forward pass on x. The result belongs to the scope. Does not wait. */
TG_API tg_tensor *tg_forward(tg_module *module, tg_tensor *x);

/* The same with several inputs. NULL is an absent one; tg_detach keeps one from differentiation. */
TG_API tg_tensor *tg_forward_with(tg_module *module, tg_tensor *const *inputs, size_t count);

/* Adds an owner, so that the module can be a part of two others, and returns it. */
TG_API tg_module *tg_module_retain(tg_module *module);

/* Drops an owner. The last one frees the module and its parts. Ignores NULL. */
TG_API void tg_module_free(tg_module *module);

/* Sets the mode of the module and all within it. A module starts in training mode. */
TG_API tg_status tg_module_set_training(tg_module *module, bool training);

/* Freezes or unfreezes all its parameters; tg_set_trainable does so for one. */
TG_API tg_status tg_module_set_trainable(tg_module *module, bool trainable);

/* The parameters, frozen ones too, in the order of adding and under dotted names such as
 * "PREFIX.0.weight". The prefix may be NULL. A shared parameter comes once, under its first name.
 * The caller frees the dict. */
TG_API tg_dict *tg_module_parameters(const tg_module *module, const char *prefix);

/* The same, with the buffers too: all that a saved model holds. */
TG_API tg_dict *tg_module_tensors(const tg_module *module, const char *prefix);

/* The parameter or buffer, or the module, at a dotted name. It belongs to `module`. */
TG_API tg_tensor *tg_module_tensor(const tg_module *module, const char *name);
TG_API tg_module *tg_module_child(const tg_module *module, const char *name);

/* tg_module_tensors as a safetensors file. Saving waits for the values. Loading changes nothing
 * unless the file has exactly the module's names and shapes. */
TG_API tg_status tg_module_save(const tg_module *module, const char *path);
TG_API tg_status tg_module_load(tg_module *module, const char *path);

/* A module of your own
 *
 *     typedef struct { tg_tensor *gain; tg_module *inner; } residual;
 *
 *     static tg_tensor *residual_forward(void *state, const tg_module_call *call) {
 *         residual *self = state;
 *         tg_tensor *x = tg_call_input(call, 0);
 *         return tg_add(x, tg_mul(self->gain, tg_forward(self->inner, x)));
 *     }
 *
 *     tg_module *residual_new(int64_t width) {
 *         tg_module *module = tg_module_begin(residual_forward, sizeof(residual));
 *         if (!module) return NULL;
 *         residual *self = tg_module_state(module);
 *         self->gain = tg_module_add_parameter(module, "gain", tg_ones(TG_SHAPE(width), TG_F32));
 *         self->inner = tg_module_add_child(module, "inner", tg_linear_layer(width, width, NULL));
 *         return tg_module_end(module);
 *     } */

typedef struct tg_module_call tg_module_call;
typedef tg_tensor *(*tg_forward_function)(void *state, const tg_module_call *call);

/* For a forward function: input number `index` of the call, or NULL if it is absent; and whether
 * the module is in training mode. */
TG_API tg_tensor *tg_call_input(const tg_module_call *call, size_t index);
TG_API bool tg_call_is_training(const tg_module_call *call);

/* Starts a module whose state is `state_size` zeroed bytes. With no forward function it only holds
 * parameters or other modules. */
TG_API tg_module *tg_module_begin(tg_forward_function forward, size_t state_size);

/* The module's state: those bytes, which belong to the module. */
TG_API void *tg_module_state(const tg_module *module);

/* The calls that add a member return it, and it belongs to the module. Its name must have no dot,
 * and be new to the module. */

/* Makes the float tensor `value` a parameter: trainable, and kept as long as the module. Change it
 * with tg_assign or tg_assign_add. A tensor that is a parameter already is an error. */
TG_API tg_tensor *tg_module_add_parameter(tg_module *module, const char *name, tg_tensor *value);

/* Adds a parameter that exists already, as tied weights need. */
TG_API tg_tensor *tg_module_share_parameter(tg_module *module, const char *name,
                                            tg_tensor *parameter);

/* Adds a tensor that is saved with the module but not trained, such as a running mean. */
TG_API tg_tensor *tg_module_add_buffer(tg_module *module, const char *name, tg_tensor *value);

#define TG_MAX_MODULE_DEPTH 256

/* Takes over `child`, even on failure. Modules nest at most TG_MAX_MODULE_DEPTH deep. */
TG_API tg_module *tg_module_add_child(tg_module *module, const char *name, tg_module *child);

/* Completes the module and returns it; or, if a member could not be added, frees it. */
TG_API tg_module *tg_module_end(tg_module *module);

/* The name under which a tensor became a parameter, or NULL if it is none. */
TG_API const char *tg_parameter_name(const tg_tensor *tensor);

/* Initial values */

/* A weight [out, in, ...] has the fan in `in` * K and the fan out `out` * K, where K is the product
 * of its other extents. */
typedef enum {
    TG_INIT_DEFAULT = 0, /* as PyTorch's linear layer: uniform within 1 / sqrt(fan in) */
    TG_INIT_ZEROS = 1,
    TG_INIT_ONES = 2,
    TG_INIT_UNIFORM = 3,        /* within -scale and scale */
    TG_INIT_NORMAL = 4,         /* deviation: scale */
    TG_INIT_XAVIER_UNIFORM = 5, /* deviation: scale * sqrt(2 / (fan in + fan out)) */
    TG_INIT_XAVIER_NORMAL = 6,
    TG_INIT_KAIMING_UNIFORM = 7, /* deviation: scale * sqrt(2 / fan in), so 1 suits ReLU */
    TG_INIT_KAIMING_NORMAL = 8
} tg_initializer;

/* A new tensor of the scope. The first three initializers ignore `scale`. */
TG_API tg_tensor *tg_initial_value(tg_generator *generator, tg_shape shape,
                                   tg_initializer initializer, double scale, tg_dtype dtype);

/* Built-in layers. Each returns a module for the caller to free, or NULL. NULL options are the
 * defaults. */

typedef struct {
    size_t size;
    tg_dtype dtype;
    bool bias;
    tg_initializer weight_initializer;
    double weight_scale;
    tg_initializer bias_initializer; /* any fans are the weight's */
    double bias_scale;
    bool own_seed; /* true: draw from `seed`, and leave the shared generator as it is */
    uint64_t seed;
} tg_layer_options;

static inline tg_layer_options tg_layer_defaults(void) {
    tg_layer_options options = {
        sizeof options, TG_F32, true, TG_INIT_DEFAULT, 1, TG_INIT_DEFAULT, 1, false, 0};
    return options;
}

/* tg_linear with "weight" [out, in] and "bias" [out]. It takes [..., in] to [..., out]. */
TG_API tg_module *tg_linear_layer(int64_t in, int64_t out, const tg_layer_options *options);

/* Adds "bias" [features] along the last axis. It starts as zeros by default. */
TG_API tg_module *tg_bias_layer(int64_t features, const tg_layer_options *options);

/* tg_conv2d with "weight" [out, in / groups, KH, KW] and "bias" [out]. `kernel` is TG_SHAPE(KH,
 * KW), or TG_SHAPE(K) for a square. It takes [N, in, H, W] to [N, out, H', W']. */
TG_API tg_module *tg_conv2d_layer(int64_t in, int64_t out, tg_shape kernel,
                                  const tg_conv2d_options *geometry,
                                  const tg_layer_options *options);

/* tg_max_pool2d, tg_average_pool2d and tg_flatten, which have no parameters. */
TG_API tg_module *tg_max_pool2d_layer(const tg_pool2d_options *options);
TG_API tg_module *tg_average_pool2d_layer(const tg_pool2d_options *options);
TG_API tg_module *tg_flatten_layer(int first_axis);

/* tg_embedding with "weight" [count, width], which is drawn from a normal distribution by default.
 * It takes ids [...] to [..., width]. */
TG_API tg_module *tg_embedding_layer(int64_t count, int64_t width, const tg_layer_options *options);

/* The norms keep their input's shape. Their weights start as ones by default, and their biases as
 * zeros. */

/* tg_layer_norm with "weight" and "bias" in the shape `features`, such as TG_SHAPE(768). */
TG_API tg_module *tg_layer_norm_layer(tg_shape features, double eps,
                                      const tg_layer_options *options);

/* tg_rms_norm with "weight" in the shape `features`. */
TG_API tg_module *tg_rms_norm_layer(tg_shape features, double eps, const tg_layer_options *options);

/* tg_batch_norm with "weight" and "bias", and the buffers "running_mean" and "running_var", each
 * [channels]. `norm->training` is ignored in favour of the module's mode. A call in training mode
 * updates the buffers, so it counts as changing the module. */
TG_API tg_module *tg_batch_norm_layer(int64_t channels, const tg_batch_norm_options *norm,
                                      const tg_layer_options *options);

/* In training mode, tg_dropout with the shared generator. Otherwise it passes its input on. */
TG_API tg_module *tg_dropout_layer(double p);

typedef struct {
    size_t size;
    bool causal;
    int64_t groups; /* the count of key-value heads; 0 is one for each head */
    double dropout; /* of the attention weights, in training mode */
} tg_attention_layer_options;

static inline tg_attention_layer_options tg_attention_layer_defaults(void) {
    tg_attention_layer_options options = {sizeof options, false, 0, 0};
    return options;
}

/* tg_attention between the linear layers "query", "key", "value" and "output". It takes x
 * [..., T, width] to the same shape. An optional second input [..., S, width] gives the keys and
 * values in x's place, and an optional third is the mask that tg_attention takes. */
TG_API tg_module *tg_attention_layer(int64_t width, int64_t heads,
                                     const tg_attention_layer_options *attention,
                                     const tg_layer_options *options);

/* Any function of one tensor, such as tg_relu or tg_gelu. */
TG_API tg_module *tg_function_layer(tg_tensor *(*function)(tg_tensor *));

/* Runs the layers in turn, and names them "0", "1" and so on. Each gets the result of the one
 * before as its first input, and the sequence's other inputs. Takes over the layers, even on
 * failure. */
TG_API tg_module *tg_sequential(tg_module *const *layers, size_t count);

/* The same with names of your own: add the layers as children, then call tg_module_end. */
TG_API tg_module *tg_sequential_begin(void);

#ifdef __cplusplus
template <typename... Layer> tg_module *TG_SEQUENTIAL(Layer... layers) {
    tg_module *const list[] = {layers...};
    return tg_sequential(list, sizeof...(layers));
}
#else
#define TG_SEQUENTIAL(...)                                                                         \
    tg_sequential((tg_module *[]){__VA_ARGS__},                                                    \
                  sizeof((tg_module *[]){__VA_ARGS__}) / sizeof(tg_module *))
#endif

#endif
