/* Llama, from which most other families differ in a few settings. */
#include "nn/models/decoder_config.h"
#include "nn/models/families.h"

static const tg_weight_layout layout = {
    .architecture = "LlamaForCausalLM",
    .body_architecture = "LlamaModel",
    TG_LLAMA_WEIGHTS,
    .bos = 1,
    .eos = 2,
};

static const tg_llama_defaults defaults = {
    .vocab_size = 32000,
    .max_position_embeddings = 2048,
    .hidden_size = 4096,
    .intermediate_size = 11008,
    .num_hidden_layers = 32,
    .num_attention_heads = 32,
    .pad_token_id = TG_NO_TOKEN,
    .rms_norm_eps = 1e-6,
    .rope_theta = 10000,
};

static tg_status build(tg_model *model) {
    json_t *config = model->config;
    tg_decoder decoder = tg_read_like_llama(config, &layout, &defaults);
    tg_check_heads(&decoder, "hidden_size", "num_attention_heads");
    tg_config_refuse(config, "sliding_window");
    tg_read_attention_bias(config, &decoder, false);
    decoder.has_mlp_bias = tg_config_switch(config, "mlp_bias", false);
    return tg_build_decoder(model, &decoder);
}

const tg_family tg_family_llama = {"llama", build, {"attention_dropout"}};
