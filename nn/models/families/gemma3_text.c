/* Gemma 3's text model: Gemma 2 with a norm on each head's queries and keys in place of the scores'
 * cap, and with a rope of their own for the layers that have a window. */
#include "nn/models/decoder_config.h"
#include "nn/models/families.h"

static const tg_weight_layout layout = {
    .architecture = "Gemma3ForCausalLM",
    .body_architecture = "Gemma3TextModel",
    TG_LLAMA_WEIGHTS,
    .bos = 2,
    .eos = 1,
};

static const tg_llama_defaults defaults = {
    .vocab_size = 262208,
    .max_position_embeddings = 131072,
    .hidden_size = 2304,
    .intermediate_size = 9216,
    .num_hidden_layers = 26,
    .num_attention_heads = 8,
    .num_key_value_heads = 4,
    .head_dim = 256,
    .pad_token_id = 0,
    .rms_norm_eps = 1e-6,
    .tie_word_embeddings = true,
    .activation_key = "hidden_activation",
    .activation = "gelu_pytorch_tanh",
};

static const tg_rope_keys full_rope = {.theta_key = "rope_theta", .theta = 1000000};
static const tg_rope_keys sliding_rope = {.theta_key = "rope_local_base_freq", .theta = 10000};

static tg_status build(tg_model *model) {
    json_t *config = model->config;
    int64_t period = tg_config_size(config, "sliding_window_pattern", 6, INT32_MAX);
    tg_decoder decoder = tg_read_like_gemma(config, &layout, &defaults, period);
    decoder.names.query_norm = "q_norm";
    decoder.names.key_norm = "k_norm";
    tg_language *language = &decoder.language;
    language->rope = tg_config_rope_of_layers(config, "full_attention", &full_rope,
                                              language->head_size, language->context);
    language->sliding_rope = tg_config_rope_of_layers(config, "sliding_attention", &sliding_rope,
                                                      language->head_size, language->context);
    language->logit_cap = tg_config_cap(config, "final_logit_softcapping", 0);
    /* transformers has this key and never applies it, so it is unclear what a model expects. */
    tg_config_refuse(config, "attn_logit_softcapping");
    return tg_build_decoder(model, &decoder);
}

const tg_family tg_family_gemma3_text = {"gemma3_text", build, {"attention_dropout"}};
