/* OLMo 2: Llama with its norms after each branch and not before, and with norms on the queries and
 * keys. */
#include "nn/models/decoder_config.h"
#include "nn/models/families.h"

static const tg_weight_layout layout = {
    .architecture = "Olmo2ForCausalLM",
    .body_architecture = "Olmo2Model",
    TG_LLAMA_WEIGHTS,
    .bos = TG_NO_TOKEN,
    .eos = 50279,
};

static const tg_llama_defaults defaults = {
    .vocab_size = 50304,
    .max_position_embeddings = 2048,
    .hidden_size = 4096,
    .intermediate_size = 11008,
    .num_hidden_layers = 32,
    .num_attention_heads = 32,
    .pad_token_id = 1,
    .rms_norm_eps = 1e-5,
    .rope_theta = 10000,
};

static tg_status build(tg_model *model) {
    json_t *config = model->config;
    tg_decoder decoder = tg_read_like_llama(config, &layout, &defaults);
    decoder.names.norm_before_attention = decoder.names.norm_before_mlp = NULL;
    decoder.names.norm_after_attention = "post_attention_layernorm";
    decoder.names.norm_after_mlp = "post_feedforward_layernorm";
    decoder.names.query_norm = "q_norm";
    decoder.names.key_norm = "k_norm";
    decoder.norms_all_heads = true;
    tg_config_refuse(config, "sliding_window");
    tg_read_attention_bias(config, &decoder, false);
    return tg_build_decoder(model, &decoder);
}

const tg_family tg_family_olmo2 = {"olmo2", build, {"attention_dropout"}};
