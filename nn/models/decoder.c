/* The modules of the decoder, from the innermost to the whole. Fresh weights are drawn in the order
 * in which the modules are made, and ops are recorded in the order of the calls. A run's bits
 * depend on both orders. */
#include "nn/models/decoder.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <tilegrad/ops.h>
#include <tilegrad/tape.h>

#include "io/support.h"

/* Runs a part that the model may lack. */
static tg_tensor *through(tg_module *part, tg_tensor *x) {
    return part ? tg_forward(part, x) : x;
}

/* tg_cast would copy a tensor that has the type already. */
static tg_tensor *as_dtype(tg_tensor *x, tg_dtype dtype) {
    return tg_dtype_of(x) == dtype ? x : tg_cast(x, dtype);
}

static tg_tensor *columns(tg_tensor *x, int64_t first, int64_t count) {
    return tg_slice(x, -1, first, first + count, 1);
}

/* Parts. Each add_ function returns NULL, and adds nothing, if the name is NULL. */

/* As in transformers, fresh weights are normal and fresh biases are zero. */
static tg_layer_options normal_weights(double deviation, bool bias) {
    tg_layer_options options = tg_layer_defaults();
    options.weight_initializer = TG_INIT_NORMAL;
    options.weight_scale = deviation;
    options.bias = bias;
    options.bias_initializer = TG_INIT_ZEROS;
    return options;
}

static tg_module *add_linear(tg_module *parent, const char *name, int64_t in, int64_t out,
                             tg_layer_options options) {
    return name ? tg_module_add_child(parent, name, tg_linear_layer(in, out, &options)) : NULL;
}

/* A projection whose result is added to the residual stream. */
static tg_module *add_residual(tg_module *parent, const char *name, const tg_decoder *decoder,
                               int64_t in, bool bias) {
    double deviation = decoder->deviation;
    if (decoder->shrinks_residuals) deviation /= sqrt(2 * (double)decoder->language.layers);
    return add_linear(parent, name, in, decoder->language.width, normal_weights(deviation, bias));
}

static tg_module *add_embedding(tg_module *parent, const char *name, const tg_decoder *decoder,
                                int64_t count) {
    if (!name) return NULL;
    tg_layer_options options = normal_weights(decoder->deviation, false);
    return tg_module_add_child(parent, name,
                               tg_embedding_layer(count, decoder->language.width, &options));
}

static tg_module *add_dropout(tg_module *parent, const char *name, double probability) {
    return name ? tg_module_add_child(parent, name, tg_dropout_layer(probability)) : NULL;
}

typedef struct {
    tg_tensor *weight;
    double eps;
} offset_norm;

/* The sum is taken in f32, since bf16 would round most of a small weight away. */
static tg_tensor *offset_norm_forward(void *state, const tg_module_call *call) {
    const offset_norm *self = state;
    tg_tensor *weight = self->weight;
    if (tg_dtype_of(weight) != TG_F32) weight = tg_cast(weight, TG_F32);
    return tg_rms_norm(tg_call_input(call, 0), tg_add_scalar(weight, 1), self->eps);
}

static tg_module *norm_new(const tg_decoder *decoder, tg_shape features) {
    if (decoder->norm == TG_LAYER_NORM) return tg_layer_norm_layer(features, decoder->eps, NULL);
    if (decoder->norm == TG_RMS_NORM) return tg_rms_norm_layer(features, decoder->eps, NULL);
    tg_module *module = tg_module_begin(offset_norm_forward, sizeof(offset_norm));
    if (!module) return NULL;
    offset_norm *self = tg_module_state(module);
    self->weight = tg_module_add_parameter(module, "weight", tg_zeros(features, TG_F32));
    self->eps = decoder->eps;
    return tg_module_end(module);
}

static tg_module *add_norm(tg_module *parent, const char *name, const tg_decoder *decoder,
                           int64_t width) {
    return name ? tg_module_add_child(parent, name, norm_new(decoder, TG_SHAPE(width))) : NULL;
}

/* Attention */

typedef struct {
    const tg_language *language;
    tg_layer_attention settings;
    bool interleaves_heads, norms_all_heads;
    tg_module *query, *key, *value, *query_key_value, *query_norm, *key_norm, *output, *dropout;
} attention;

typedef struct {
    tg_tensor *q, *k, *v;
} projections;

/* [N, T, heads * size] as [N, T, heads, size]. */
static tg_tensor *by_head(tg_tensor *x, int64_t size) {
    return tg_reshape(x, TG_SHAPE(tg_dim(x, 0), tg_dim(x, 1), -1, size));
}

static projections project(const attention *self, tg_tensor *x) {
    projections result;
    if (!self->query_key_value) {
        result.q = tg_forward(self->query, x);
        result.k = tg_forward(self->key, x);
        result.v = tg_forward(self->value, x);
        return result;
    }
    int64_t size = self->language->head_size;
    int64_t queries = self->interleaves_heads ? size : self->language->heads * size;
    int64_t keys = self->interleaves_heads ? size : self->language->groups * size;
    tg_tensor *all = tg_forward(self->query_key_value, x);
    if (self->interleaves_heads) all = by_head(all, 3 * size);
    result.q = columns(all, 0, queries);
    result.k = columns(all, queries, keys);
    result.v = columns(all, queries + keys, keys);
    return result;
}

static tg_tensor *normalize_heads(const attention *self, tg_module *norm, tg_tensor *x) {
    if (!norm) return x;
    return tg_forward(norm, self->norms_all_heads ? x : by_head(x, self->language->head_size));
}

static tg_tensor *attention_forward(void *state, const tg_module_call *call) {
    const attention *self = state;
    projections in = project(self, tg_call_input(call, 0));
    tg_tensor *q = normalize_heads(self, self->query_norm, in.q);
    tg_tensor *k = normalize_heads(self, self->key_norm, in.k);
    tg_tensor *y =
        tg_language_attend(self->language, &self->settings, q, k, in.v, tg_call_is_training(call));
    return through(self->dropout, tg_forward(self->output, y));
}

static tg_module *attention_new(const tg_decoder *decoder, const tg_language *language,
                                int64_t layer) {
    tg_module *module = tg_module_begin(attention_forward, sizeof(attention));
    if (!module) return NULL;
    attention *self = tg_module_state(module);
    *self = (attention){.language = language,
                        .settings = {.layer = layer,
                                     .scale = decoder->attention_scale,
                                     .window = decoder->is_sliding[layer] ? decoder->window : 0,
                                     .skips_rope = decoder->skips_rope[layer]},
                        .interleaves_heads = decoder->interleaves_heads,
                        .norms_all_heads = decoder->norms_all_heads};
    if (decoder->scales_by_layer) self->settings.scale /= (double)(layer + 1);

    const tg_decoder_names *names = &decoder->names;
    int64_t width = language->width, size = language->head_size;
    int64_t queries = language->heads * size, keys = language->groups * size;
    tg_layer_options fresh = normal_weights(decoder->deviation, decoder->has_query_key_value_bias);
    self->query = add_linear(module, names->query, width, queries, fresh);
    self->key = add_linear(module, names->key, width, keys, fresh);
    self->value = add_linear(module, names->value, width, keys, fresh);
    self->query_key_value =
        add_linear(module, names->query_key_value, width, queries + 2 * keys, fresh);
    self->query_norm =
        add_norm(module, names->query_norm, decoder, self->norms_all_heads ? queries : size);
    self->key_norm =
        add_norm(module, names->key_norm, decoder, self->norms_all_heads ? keys : size);
    self->output = add_residual(module, names->output, decoder, queries, decoder->has_output_bias);
    self->dropout = add_dropout(module, names->attention_dropout, decoder->residual_dropout);
    return tg_module_end(module);
}

/* The MLP */

typedef struct {
    int64_t inner;
    tg_activation function;
    tg_module *gate, *up, *gate_up, *activation, *down, *dropout;
} mlp;

static tg_tensor *activate(const mlp *self, tg_tensor *x) {
    return self->activation ? tg_forward(self->activation, x) : self->function(x);
}

static tg_tensor *inner_activations(const mlp *self, tg_tensor *x) {
    if (self->gate_up) {
        tg_tensor *both = tg_forward(self->gate_up, x);
        tg_tensor *gate = activate(self, columns(both, 0, self->inner));
        return tg_mul(gate, columns(both, self->inner, self->inner));
    }
    if (!self->gate) return activate(self, tg_forward(self->up, x));
    tg_tensor *gate = activate(self, tg_forward(self->gate, x));
    return tg_mul(gate, tg_forward(self->up, x));
}

static tg_tensor *mlp_forward(void *state, const tg_module_call *call) {
    const mlp *self = state;
    tg_tensor *inner = inner_activations(self, tg_call_input(call, 0));
    return through(self->dropout, tg_forward(self->down, inner));
}

static tg_module *mlp_new(const tg_decoder *decoder) {
    tg_module *module = tg_module_begin(mlp_forward, sizeof(mlp));
    if (!module) return NULL;
    mlp *self = tg_module_state(module);
    *self = (mlp){.inner = decoder->inner, .function = decoder->activation};
    const tg_decoder_names *names = &decoder->names;
    int64_t width = decoder->language.width;
    tg_layer_options fresh = normal_weights(decoder->deviation, decoder->has_mlp_bias);
    self->gate = add_linear(module, names->gate, width, self->inner, fresh);
    self->up = add_linear(module, names->up, width, self->inner, fresh);
    self->gate_up = add_linear(module, names->gate_up, width, 2 * self->inner, fresh);
    if (names->activation)
        self->activation =
            tg_module_add_child(module, names->activation, tg_function_layer(self->function));
    self->down = add_residual(module, names->down, decoder, self->inner, decoder->has_mlp_bias);
    self->dropout = add_dropout(module, names->mlp_dropout, decoder->residual_dropout);
    return tg_module_end(module);
}

/* The layers */

typedef struct {
    tg_module *norm_before, *part, *norm_after;
} branch;

typedef struct {
    branch attention, mlp;
    bool is_parallel;
} block;

static tg_tensor *run_branch(const branch *self, tg_tensor *x) {
    return through(self->norm_after, tg_forward(self->part, through(self->norm_before, x)));
}

static tg_tensor *block_forward(void *state, const tg_module_call *call) {
    const block *self = state;
    tg_tensor *input = tg_call_input(call, 0);
    tg_tensor *x = tg_add(input, run_branch(&self->attention, input));
    return tg_add(x, run_branch(&self->mlp, self->is_parallel ? input : x));
}

static tg_module *block_new(const tg_decoder *decoder, const tg_language *language, int64_t layer) {
    tg_module *module = tg_module_begin(block_forward, sizeof(block));
    if (!module) return NULL;
    block *self = tg_module_state(module);
    self->is_parallel = decoder->is_parallel;
    const tg_decoder_names *names = &decoder->names;
    int64_t width = language->width;
    self->attention.norm_before = add_norm(module, names->norm_before_attention, decoder, width);
    self->attention.part =
        tg_module_add_child(module, names->attention, attention_new(decoder, language, layer));
    self->attention.norm_after = add_norm(module, names->norm_after_attention, decoder, width);
    self->mlp.norm_before = add_norm(module, names->norm_before_mlp, decoder, width);
    self->mlp.part = tg_module_add_child(module, names->mlp, mlp_new(decoder));
    self->mlp.norm_after = add_norm(module, names->norm_after_mlp, decoder, width);
    return tg_module_end(module);
}

static tg_module *layers_new(const tg_decoder *decoder, const tg_language *language) {
    tg_module *layers = tg_sequential_begin();
    for (int64_t layer = 0; layer < language->layers && tg_error() == TG_OK; layer++) {
        char name[24];
        snprintf(name, sizeof name, "%" PRId64, layer);
        tg_module_add_child(layers, name, block_new(decoder, language, layer));
    }
    return tg_module_end(layers);
}

/* The body and the whole */

typedef struct {
    const tg_language *language;
    bool scales_embedding;
    tg_module *tokens, *positions, *dropout, *layers, *norm;
} body;

/* transformers rounds the scale to the model's type, and Gemma was trained with it so: in bf16,
 * sqrt(3072) is 55.5. That type has 8 significant bits. */
static double embedding_scale(const tg_language *language) {
    int exponent;
    double scale = (float)sqrt((double)language->width), fraction = frexp(scale, &exponent);
    return language->dtype == TG_BF16 ? ldexp(nearbyint(ldexp(fraction, 8)), exponent - 8) : scale;
}

static tg_tensor *body_forward(void *state, const tg_module_call *call) {
    const body *self = state;
    const tg_language *language = self->language;
    tg_tensor *ids = tg_call_input(call, 0);
    tg_tensor *positions = self->positions ? tg_language_positions(language, ids) : NULL;
    tg_tensor *x = tg_forward(self->tokens, ids);
    if (language->dtype == TG_F32) x = as_dtype(x, TG_F32); /* a frozen table may be bf16 */
    if (language->has_padding) {
        /* As with PyTorch's padding_idx, the padding token's row gets no gradient from being looked
         * up. */
        tg_tensor *is_padding = tg_equal(ids, tg_scalar((double)language->padding, TG_I32));
        x = tg_where(tg_unsqueeze(is_padding, -1), tg_detach(x), x);
    }
    if (self->scales_embedding) x = tg_mul_scalar(tg_cast(x, TG_F32), embedding_scale(language));
    if (positions) x = tg_add(x, tg_forward(self->positions, positions));
    x = as_dtype(through(self->dropout, x), language->dtype);
    return tg_forward(self->norm, tg_forward(self->layers, x));
}

static tg_module *body_new(const tg_decoder *decoder, const tg_language *language) {
    tg_module *module = tg_module_begin(body_forward, sizeof(body));
    if (!module) return NULL;
    body *self = tg_module_state(module);
    *self = (body){.language = language, .scales_embedding = decoder->scales_embedding};
    const tg_decoder_names *names = &decoder->names;
    self->tokens = add_embedding(module, names->tokens, decoder, language->vocabulary);
    self->positions = add_embedding(module, names->positions, decoder, language->context);
    self->dropout = add_dropout(module, names->embedding_dropout, decoder->embedding_dropout);
    self->layers = tg_module_add_child(module, names->layers, layers_new(decoder, language));
    self->norm = add_norm(module, names->final_norm, decoder, language->width);
    return tg_module_end(module);
}

static tg_tensor *whole_forward(void *inner, const tg_module_call *call) {
    return tg_forward(*(tg_module **)inner, tg_call_input(call, 0));
}

static tg_module *whole_new(const tg_decoder *decoder, tg_language *language) {
    tg_module *module = tg_module_begin(whole_forward, sizeof(tg_module *));
    if (!module) return NULL;
    const tg_weight_layout *layout = language->layout;
    tg_module **inner = tg_module_state(module);
    *inner = tg_module_add_child(module, layout->body, body_new(decoder, language));
    tg_module *head = add_linear(module, language->is_tied ? NULL : layout->head, language->width,
                                 language->vocabulary, normal_weights(decoder->deviation, false));
    module = tg_module_end(module);
    if (module)
        language->head =
            head ? tg_module_tensor(head, "weight") : tg_module_tensor(module, layout->embedding);
    return module;
}

tg_status tg_build_decoder(tg_model *model, const tg_decoder *decoder) {
    if (tg_error() != TG_OK) return tg_error();
    tg_language *language = model->language = tg_zeroed(1, sizeof *language);
    if (!language) return TG_ERROR_MEMORY;
    *language = decoder->language;
    language->learns_positions = decoder->names.positions != NULL;
    /* A published config often keeps the original context when YaRN is added to it. */
    language->context = (int64_t)fmin(
        fmax((double)language->context, language->rope.extended_context), TG_MAX_CONTEXT);
    tg_rope_retain(&language->rope);
    tg_rope_retain(&language->sliding_rope);
    model->module = whole_new(decoder, language);
    return tg_error();
}
