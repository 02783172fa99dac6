#include "nn/models/decoder_config.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>
#include <tilegrad/ops.h>

#include "io/support.h"

tg_decoder tg_read_any_decoder(json_t *config, const tg_weight_layout *layout) {
    const char *absent[] = {"quantization_config", "pruned_heads",
                            "add_cross_attention", "per_layer_config",
                            "is_encoder_decoder",  "transformers_weights",
                            "configuration_files", "use_bidirectional_attention"};
    for (size_t i = 0; i < TG_LENGTH(absent); i++) tg_config_refuse(config, absent[i]);
    if (json_is_false(json_object_get(config, "is_causal")))
        tg_raise(TG_ERROR_FORMAT, "\"is_causal\": false is not supported");
    /* For a model_type that it knows, transformers runs its own code and not the folder's. A saved
     * folder does not get that code, so its config must not point to it. */
    json_object_del(config, "auto_map");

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
    return (tg_decoder){.language.layout = layout};
}

void tg_check_heads(const tg_decoder *decoder, const char *width_key, const char *heads_key) {
    const tg_language *language = &decoder->language;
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

static const tg_decoder_names llama_names = {
    .tokens = "embed_tokens",
    .layers = "layers",
    .final_norm = "norm",
    .norm_before_attention = "input_layernorm",
    .attention = "self_attn",
    .norm_before_mlp = "post_attention_layernorm",
    .mlp = "mlp",
    .query = "q_proj",
    .key = "k_proj",
    .value = "v_proj",
    .output = "o_proj",
    .gate = "gate_proj",
    .up = "up_proj",
    .down = "down_proj",
};

/* A size that is `derived` from others if it is null, or if it is absent and its default is 0. An
 * absent one then stays absent, because not all of transformers' models take a null. */
static int64_t derivable_size(json_t *config, const char *key, int64_t fallback, int64_t derived,
                              int64_t limit) {
    if (fallback > 0) tg_config_default(config, key, json_integer(fallback));
    return json_object_get(config, key) ? tg_config_optional_size(config, key, derived, limit)
                                        : derived;
}

static void read_heads(json_t *config, tg_decoder *decoder, const tg_llama_defaults *defaults) {
    tg_language *language = &decoder->language;
    language->heads =
        tg_config_size(config, "num_attention_heads", defaults->num_attention_heads, TG_MAX_WIDTH);
    language->groups = derivable_size(config, "num_key_value_heads", defaults->num_key_value_heads,
                                      language->heads, TG_MAX_WIDTH);
    language->head_size = derivable_size(config, "head_dim", defaults->head_dim, 0, TG_MAX_WIDTH);
    if (language->head_size == 0) {
        tg_check_heads(decoder, "hidden_size", "num_attention_heads");
        language->head_size = language->width / language->heads;
    }
    if (language->heads % language->groups != 0)
        tg_raise(TG_ERROR_SHAPE,
                 "%" PRId64 " key-value heads (\"num_key_value_heads\") do not divide the %" PRId64
                 " heads",
                 language->groups, language->heads);
}

/* As in PyTorch, a negative id counts from the end. */
static void read_padding(json_t *config, tg_language *language, int64_t fallback) {
    int64_t vocabulary = language->vocabulary;
    if (fallback != TG_NO_TOKEN)
        tg_config_default(config, "pad_token_id",
                          fallback < vocabulary ? json_integer(fallback) : json_null());
    const json_t *value = json_object_get(config, "pad_token_id");
    int64_t id = json_integer_value(value);
    if (!value || json_is_null(value)) return;
    if (!json_is_integer(value) || id < -vocabulary || id >= vocabulary)
        tg_raise(TG_ERROR_FORMAT, "\"pad_token_id\" must be null or a token of the vocabulary");
    language->has_padding = true;
    language->padding = id < 0 ? id + vocabulary : id;
}

tg_decoder tg_read_like_llama(json_t *config, const tg_weight_layout *layout,
                              const tg_llama_defaults *defaults) {
    tg_decoder decoder = tg_read_any_decoder(config, layout);
    decoder.names = llama_names;
    tg_language *language = &decoder.language;
    language->vocabulary = tg_config_size(config, "vocab_size", defaults->vocab_size, TG_MAX_WIDTH);
    language->context = tg_config_size(config, "max_position_embeddings",
                                       defaults->max_position_embeddings, TG_MAX_CONTEXT);
    language->width = tg_config_size(config, "hidden_size", defaults->hidden_size, TG_MAX_WIDTH);
    language->layers =
        tg_config_size(config, "num_hidden_layers", defaults->num_hidden_layers, TG_MAX_LAYERS);
    read_heads(config, &decoder, defaults);
    read_padding(config, language, defaults->pad_token_id);
    decoder.deviation = tg_config_number(config, "initializer_range", 0.02);
    language->attention_dropout = tg_config_probability(config, "attention_dropout", 0);
    language->is_tied =
        tg_config_switch(config, "tie_word_embeddings", defaults->tie_word_embeddings);
    if (defaults->rope_theta > 0)
        language->rope = tg_config_rope(
            config, &(tg_rope_keys){.theta_key = "rope_theta", .theta = defaults->rope_theta},
            language->head_size, language->context);
    decoder.inner =
        tg_config_size(config, "intermediate_size", defaults->intermediate_size, TG_MAX_WIDTH);
    decoder.activation = tg_config_activation(
        config, defaults->activation_key ? defaults->activation_key : "hidden_act",
        defaults->activation ? defaults->activation : "silu");
    decoder.eps = tg_config_number(config, "rms_norm_eps", defaults->rms_norm_eps);
    return decoder;
}

void tg_read_attention_bias(json_t *config, tg_decoder *decoder, bool fallback) {
    decoder->has_query_key_value_bias = decoder->has_output_bias =
        tg_config_switch(config, "attention_bias", fallback);
}

void tg_read_window(json_t *config, tg_decoder *decoder, int64_t fallback) {
    decoder->window = derivable_size(config, "sliding_window", fallback, 0, INT32_MAX);
}

void tg_read_layer_types(json_t *config, tg_decoder *decoder) {
    const json_t *types = json_object_get(config, "layer_types");
    int64_t layers = decoder->language.layers;
    bool is_given = types && !json_is_null(types);
    if (is_given && json_array_size(types) != (size_t)layers)
        tg_raise(TG_ERROR_FORMAT,
                 "\"layer_types\" must be a list with an entry for each of the %" PRId64 " layers",
                 layers);
    for (int64_t layer = 0; layer < layers && tg_error() == TG_OK; layer++) {
        const char *type = json_string_value(json_array_get(types, (size_t)layer));
        if (is_given) decoder->is_sliding[layer] = type && strcmp(type, "sliding_attention") == 0;
        if (is_given && !decoder->is_sliding[layer] &&
            (!type || strcmp(type, "full_attention") != 0))
            tg_raise(TG_ERROR_FORMAT,
                     "\"layer_types\" may hold only full_attention and sliding_attention, not %s",
                     type ? type : "other values than strings");
        if (decoder->is_sliding[layer] && decoder->window == 0)
            tg_raise(TG_ERROR_FORMAT,
                     "layer %" PRId64 " has sliding attention, but no \"sliding_window\" is in use",
                     layer);
    }
}

void tg_read_qwen_windows(json_t *config, tg_decoder *decoder) {
    if (tg_config_switch(config, "use_sliding_window", false))
        tg_read_window(config, decoder, 4096);
    if (decoder->window > 0)
        for (int64_t layer = tg_config_count(config, "max_window_layers", 28);
             layer < decoder->language.layers; layer++)
            decoder->is_sliding[layer] = true;
    tg_read_layer_types(config, decoder);
}

tg_decoder tg_read_like_gemma(json_t *config, const tg_weight_layout *layout,
                              const tg_llama_defaults *defaults, int64_t period) {
    tg_decoder decoder = tg_read_like_llama(config, layout, defaults);
    tg_check_heads(&decoder, "hidden_size", "num_attention_heads");
    decoder.names.norm_after_attention = "post_attention_layernorm";
    decoder.names.norm_before_mlp = "pre_feedforward_layernorm";
    decoder.names.norm_after_mlp = "post_feedforward_layernorm";
    decoder.norm = TG_OFFSET_RMS_NORM;
    decoder.scales_embedding = true;
    tg_read_attention_bias(config, &decoder, false);
    decoder.attention_scale =
        1 / sqrt((double)tg_config_size(config, "query_pre_attn_scalar", 256, TG_MAX_WIDTH));
    tg_read_window(config, &decoder, 4096);
    for (int64_t layer = 0; layer < decoder.language.layers; layer++)
        decoder.is_sliding[layer] = (layer + 1) % period != 0;
    tg_read_layer_types(config, &decoder);
    return decoder;
}
