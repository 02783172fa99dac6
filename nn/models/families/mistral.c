/* Mistral: Llama with a sliding window, in every layer unless "layer_types" says otherwise.
 * transformers saves a model that has that key under the model_type "ministral". */
#include "nn/models/decoder_config.h"
#include "nn/models/families.h"

static const tg_weight_layout layout = {
    .architecture = "MistralForCausalLM",
    .body_architecture = "MistralModel",
    TG_LLAMA_WEIGHTS,
    .bos = 1,
    .eos = 2,
};

static const tg_weight_layout ministral_layout = {
    .architecture = "MinistralForCausalLM",
    .body_architecture = "MinistralModel",
    TG_LLAMA_WEIGHTS,
    .bos = 1,
    .eos = 2,
};

static const tg_llama_defaults defaults = {
    .vocab_size = 32000,
    .max_position_embeddings = 131072,
    .hidden_size = 4096,
    .intermediate_size = 14336,
    .num_hidden_layers = 32,
    .num_attention_heads = 32,
    .num_key_value_heads = 8,
    .pad_token_id = TG_NO_TOKEN,
    .rms_norm_eps = 1e-6,
    .rope_theta = 10000,
};

static tg_status build_as(tg_model *model, const tg_weight_layout *names) {
    json_t *config = model->config;
    tg_decoder decoder = tg_read_like_llama(config, names, &defaults);
    tg_read_window(config, &decoder, 4096);
    for (int64_t layer = 0; layer < decoder.language.layers; layer++)
        decoder.is_sliding[layer] = decoder.window > 0;
    tg_read_layer_types(config, &decoder);
    return tg_build_decoder(model, &decoder);
}

static tg_status build(tg_model *model) {
    return build_as(model, &layout);
}

static tg_status build_ministral(tg_model *model) {
    return build_as(model, &ministral_layout);
}

const tg_family tg_family_mistral = {"mistral", build, {"attention_dropout"}};
const tg_family tg_family_ministral = {"ministral", build_ministral, {"attention_dropout"}};
