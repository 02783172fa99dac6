/* SmolLM3: Llama with no rotary positions in some layers. */
#include "nn/models/decoder_config.h"
#include "nn/models/families.h"

static const tg_weight_layout layout = {
    .architecture = "SmolLM3ForCausalLM",
    .body_architecture = "SmolLM3Model",
    TG_LLAMA_WEIGHTS,
    .bos = 128000,
    .eos = 128001,
};

static const tg_llama_defaults defaults = {
    .vocab_size = 128256,
    .max_position_embeddings = 32768,
    .hidden_size = 2048,
    .intermediate_size = 11008,
    .num_hidden_layers = 36,
    .num_attention_heads = 16,
    .num_key_value_heads = 4,
    .pad_token_id = 128004,
    .rms_norm_eps = 1e-6,
    .rope_theta = 2000000,
    .tie_word_embeddings = true,
};

/* Despite its name, "no_rope_layers" has a 1 for each layer that does have rotary positions. */
static void read_layers_without_rope(json_t *config, tg_decoder *decoder) {
    const json_t *list = json_object_get(config, "no_rope_layers");
    bool is_listed = list && !json_is_null(list);
    int64_t interval = tg_config_size(config, "no_rope_layer_interval", 4, INT32_MAX);
    for (int64_t layer = 0; layer < decoder->language.layers; layer++) {
        const json_t *entry = json_array_get(list, (size_t)layer);
        if (is_listed && !json_is_integer(entry))
            tg_raise(TG_ERROR_FORMAT, "\"no_rope_layers\" must have a 0 or a 1 for each layer");
        decoder->skips_rope[layer] =
            is_listed ? json_integer_value(entry) == 0 : (layer + 1) % interval == 0;
    }
}

static tg_status build(tg_model *model) {
    json_t *config = model->config;
    tg_decoder decoder = tg_read_like_llama(config, &layout, &defaults);
    tg_read_attention_bias(config, &decoder, false);
    decoder.has_mlp_bias = tg_config_switch(config, "mlp_bias", false);
    read_layers_without_rope(config, &decoder);
    tg_read_window(config, &decoder, 0);
    bool has_windows = tg_config_switch(config, "use_sliding_window", false) && decoder.window > 0;
    for (int64_t layer = 0; layer < decoder.language.layers; layer++)
        decoder.is_sliding[layer] = has_windows && decoder.skips_rope[layer];
    tg_read_layer_types(config, &decoder);
    return tg_build_decoder(model, &decoder);
}

const tg_family tg_family_smollm3 = {"smollm3", build, {"attention_dropout"}};
