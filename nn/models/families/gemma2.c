/* Gemma 2: norms before and after each branch, a window in every other layer, and soft caps on the
 * scores and the logits. */
#include "nn/models/decoder_config.h"
#include "nn/models/families.h"

static const tg_weight_layout layout = {
    .architecture = "Gemma2ForCausalLM",
    .body_architecture = "Gemma2Model",
    TG_LLAMA_WEIGHTS,
    .bos = 2,
    .eos = 1,
};

static const tg_llama_defaults defaults = {
    .vocab_size = 256000,
    .max_position_embeddings = 8192,
    .hidden_size = 2304,
    .intermediate_size = 9216,
    .num_hidden_layers = 26,
    .num_attention_heads = 8,
    .num_key_value_heads = 4,
    .head_dim = 256,
    .pad_token_id = 0,
    .rms_norm_eps = 1e-6,
    .rope_theta = 10000,
    .tie_word_embeddings = true,
    .activation_key = "hidden_activation",
    .activation = "gelu_pytorch_tanh",
};

static tg_status build(tg_model *model) {
    json_t *config = model->config;
    tg_decoder decoder = tg_read_like_gemma(config, &layout, &defaults, 2);
    decoder.language.attention_cap = tg_config_cap(config, "attn_logit_softcapping", 50);
    decoder.language.logit_cap = tg_config_cap(config, "final_logit_softcapping", 30);
    return tg_build_decoder(model, &decoder);
}

const tg_family tg_family_gemma2 = {"gemma2", build, {"attention_dropout"}};
