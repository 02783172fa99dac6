/* The parts from which families/ builds its language models, and their key-value cache. */
#include "nn/models/language.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/ops.h>
#include <tilegrad/transformer.h>

#include "io/support.h"
#include "nn/models/config.h"

void tg_language_check_config(json_t *config, const tg_weight_layout *layout) {
    const char *absent[] = {"quantization_config",  "auto_map",           "pruned_heads",
                            "add_cross_attention",  "per_layer_config",   "is_encoder_decoder",
                            "transformers_weights", "configuration_files"};
    for (size_t i = 0; i < TG_LENGTH(absent); i++) tg_config_refuse(config, absent[i]);
    if (json_is_false(json_object_get(config, "is_causal")))
        tg_raise(TG_ERROR_FORMAT, "\"is_causal\": false is not supported");

    const char *named =
        json_string_value(json_array_get(json_object_get(config, "architectures"), 0));
    /* transformers goes by the model_type, so older spellings such as LLaMA live on in configs. */
    if (named && strcasecmp(named, layout->architecture) != 0 &&
        strcasecmp(named, layout->body_architecture) != 0)
        tg_raise(TG_ERROR_FORMAT, "the architecture %s is not supported, only %s", named,
                 layout->architecture);
    json_object_set_new(config, "architectures", json_pack("[s]", layout->architecture));
    /* transformers loads weights in the type that the config names, and ours are saved as f32. */
    json_object_set_new(config, "dtype", json_string("float32"));
    json_object_set_new(config, "torch_dtype", json_string("float32"));
}

void tg_language_check_heads(const tg_language *language, const char *width_key,
                             const char *heads_key) {
    if (language->width % language->heads == 0) return;
    tg_raise(TG_ERROR_SHAPE,
             "%" PRId64 " heads (\"%s\") do not divide the width %" PRId64 " (\"%s\")",
             language->heads, heads_key, language->width, width_key);
}

tg_activation tg_config_activation(json_t *config, const char *key, const char *fallback) {
    static const struct {
        const char *name;
        tg_activation function;
    } known[] = {{"gelu_new", tg_gelu_tanh},  {"gelu_pytorch_tanh", tg_gelu_tanh},
                 {"gelu_fast", tg_gelu_tanh}, {"gelu", tg_gelu},
                 {"relu", tg_relu},           {"silu", tg_silu},
                 {"swish", tg_silu},          {"tanh", tg_tanh}};
    const char *name = tg_config_text(config, key, fallback);
    for (size_t i = 0; i < TG_LENGTH(known); i++)
        if (strcmp(known[i].name, name) == 0) return known[i].function;
    tg_raise(TG_ERROR_FORMAT, "the %s \"%s\" is not supported", key, name);
    return NULL;
}

static tg_layer_options normal_weights(double deviation, bool bias) {
    tg_layer_options options = tg_layer_defaults();
    options.weight_initializer = TG_INIT_NORMAL;
    options.weight_scale = deviation;
    options.bias = bias;
    options.bias_initializer = TG_INIT_ZEROS;
    return options;
}

tg_module *tg_language_embedding(const tg_language *language, int64_t count) {
    tg_layer_options options = normal_weights(language->deviation, false);
    return tg_embedding_layer(count, language->width, &options);
}

tg_module *tg_language_linear(int64_t in, int64_t out, bool bias, double deviation) {
    tg_layer_options options = normal_weights(deviation, bias);
    return tg_linear_layer(in, out, &options);
}

enum { BLOCK_PARTS = 4 };

static tg_tensor *block_forward(void *state, const tg_module_call *call) {
    tg_module **parts = state;
    tg_tensor *x = tg_call_input(call, 0);
    x = tg_add(x, tg_forward(parts[1], tg_forward(parts[0], x)));
    return tg_add(x, tg_forward(parts[3], tg_forward(parts[2], x)));
}

tg_module *tg_language_block(const tg_block_part parts[BLOCK_PARTS]) {
    tg_module *block = tg_module_begin(block_forward, BLOCK_PARTS * sizeof(tg_module *));
    tg_module **children = tg_module_state(block);
    for (int i = 0; i < BLOCK_PARTS; i++) {
        tg_module *child = tg_module_add_child(block, parts[i].name, parts[i].module);
        if (children) children[i] = child;
    }
    return tg_module_end(block);
}

tg_module *tg_language_stack(const tg_language *language, tg_block_maker make_block,
                             const void *context) {
    tg_module *stack = tg_sequential_begin();
    for (int64_t layer = 0; layer < language->layers && tg_error() == TG_OK; layer++) {
        char name[24];
        snprintf(name, sizeof name, "%" PRId64, layer);
        tg_module_add_child(stack, name, make_block(language, context, layer));
    }
    return tg_module_end(stack);
}

static tg_tensor *whole_forward(void *body, const tg_module_call *call) {
    return tg_forward(*(tg_module **)body, tg_call_input(call, 0));
}

tg_module *tg_language_complete(tg_language *language, tg_module *body) {
    tg_module *whole = tg_module_begin(whole_forward, sizeof body);
    if (tg_module_add_child(whole, language->layout->body, body))
        *(tg_module **)tg_module_state(whole) = body;
    if (!language->is_tied)
        tg_module_add_child(
            whole, "lm_head",
            tg_language_linear(language->width, language->vocabulary, false, language->deviation));
    whole = tg_module_end(whole);
    language->head =
        tg_module_tensor(whole, language->is_tied ? language->layout->embedding : "lm_head.weight");
    return whole;
}

/* [N, T, heads * head_size] as [N, heads, T, head_size]. */
static tg_tensor *split_heads(const tg_language *language, tg_tensor *x) {
    tg_shape shape = TG_SHAPE(tg_dim(x, 0), tg_dim(x, 1), -1, language->head_size);
    return tg_transpose(tg_reshape(x, shape), 1, 2);
}

tg_tensor *tg_language_attend(const tg_language *language, int64_t layer, tg_tensor *q,
                              tg_tensor *k, tg_tensor *v, double scale, bool training) {
    const tg_kv_cache *cache = &language->cache;
    q = split_heads(language, q);
    k = split_heads(language, k);
    v = split_heads(language, v);
    if (language->frequencies) {
        q = tg_rotary(q, language->frequencies, cache->position);
        k = tg_rotary(k, language->frequencies, cache->position);
    }
    tg_attention_options options = tg_attention_defaults();
    options.causal = true;
    options.scale = scale;
    options.dropout = training ? language->attention_dropout : 0;
    if (cache->keys) {
        tg_assign_slice(cache->keys[layer], -2, cache->position, k);
        tg_assign_slice(cache->values[layer], -2, cache->position, v);
        options.valid_keys = cache->position + tg_dim(k, -2);
        k = cache->keys[layer];
        v = cache->values[layer];
    }
    return tg_flatten(tg_transpose(tg_attention(q, k, v, &options), 1, 2), 2);
}

tg_tensor *tg_language_loss(const tg_language *language, tg_module *module, tg_tensor *tokens,
                            tg_tensor *labels, const tg_cross_entropy_options *options) {
    return tg_linear_cross_entropy(tg_forward(module, tokens), language->head, labels, options);
}

tg_status tg_language_open_cache(tg_language *language, int64_t capacity) {
    tg_tensor **tensors = tg_zeroed(2 * (size_t)language->layers, sizeof *tensors);
    if (!tensors) return TG_ERROR_MEMORY;
    language->cache = (tg_kv_cache){tensors, tensors + language->layers, 0};
    tg_shape shape = TG_SHAPE(1, language->groups, capacity, language->head_size);
    tg_scope scope = tg_scope_begin();
    for (int64_t i = 0; i < 2 * language->layers; i++)
        tensors[i] = tg_retain(tg_zeros(shape, language->dtype));
    return tg_scope_pass(scope);
}

void tg_language_close_cache(tg_language *language) {
    for (int64_t i = 0; language->cache.keys && i < 2 * language->layers; i++)
        tg_release(language->cache.keys[i]);
    free(language->cache.keys);
    language->cache = (tg_kv_cache){0};
}

tg_tensor *tg_language_predict(tg_language *language, tg_module *module, tg_tensor *tokens) {
    int64_t count = tg_dim(tokens, 1);
    tg_tensor *last = tg_slice(tg_forward(module, tokens), 1, count - 1, count, 1);
    language->cache.position += count;
    /* The head is applied in f32, because in bf16 the likeliest tokens' logits would often tie. */
    return tg_flatten(tg_linear(tg_cast(last, TG_F32), language->head, NULL), 0);
}

void tg_language_free(tg_language *language) {
    if (!language) return;
    tg_language_close_cache(language);
    tg_release(language->frequencies);
    free(language);
}
