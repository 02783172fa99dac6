/* Phi-3, Phi-3.5 and Phi-4: Llama with one projection for the queries, keys and values and one for
 * the gate and its input, with dropout after each branch, and with LongRoPE. */
#include "nn/models/decoder_config.h"
#include "nn/models/families.h"

static const tg_weight_layout layout = {
    .architecture = "Phi3ForCausalLM",
    .body_architecture = "Phi3Model",
    TG_LLAMA_WEIGHTS,
    .bos = 1,
    .eos = 32000,
};

static const tg_llama_defaults defaults = {
    .vocab_size = 32064,
    .max_position_embeddings = 4096,
    .hidden_size = 3072,
    .intermediate_size = 8192,
    .num_hidden_layers = 32,
    .num_attention_heads = 32,
    .pad_token_id = 32000,
    .rms_norm_eps = 1e-5,
};

static const tg_rope_keys rope = {
    .theta_key = "rope_theta",
    .theta = 10000,
    .fraction_key = "partial_rotary_factor",
    .fraction = 1,
    .has_only_longrope = true,
};

static tg_status build(tg_model *model) {
    json_t *config = model->config;
    tg_decoder decoder = tg_read_like_llama(config, &layout, &defaults);
    tg_decoder_names *names = &decoder.names;
    names->query = names->key = names->value = names->gate = names->up = NULL;
    names->query_key_value = "qkv_proj";
    names->gate_up = "gate_up_proj";
    /* The config also has an "embd_pdrop", which transformers never applies. */
    names->attention_dropout = names->mlp_dropout = "dropout";
    decoder.residual_dropout = tg_config_probability(config, "resid_pdrop", 0);

    tg_language *language = &decoder.language;
    tg_config_size(config, "original_max_position_embeddings", 4096, TG_MAX_CONTEXT);
    language->rope = tg_config_rope(config, &rope, language->head_size, language->context);
    language->refills_cache = true;
    tg_read_window(config, &decoder, 0);
    for (int64_t layer = 0; layer < language->layers; layer++) decoder.is_sliding[layer] = true;
    return tg_build_decoder(model, &decoder);
}

const tg_family tg_family_phi3 = {"phi3", build, {"attention_dropout", "resid_pdrop"}};
