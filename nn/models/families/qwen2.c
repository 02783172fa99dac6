/* Qwen2 and Qwen2.5: Llama with biases for the queries, keys and values. */
#include "nn/models/decoder_config.h"
#include "nn/models/families.h"

static const tg_weight_layout layout = {
    .architecture = "Qwen2ForCausalLM",
    .body_architecture = "Qwen2Model",
    TG_LLAMA_WEIGHTS,
    .bos = TG_NO_TOKEN,
    .eos = TG_NO_TOKEN,
};

static const tg_llama_defaults defaults = {
    .vocab_size = 151936,
    .max_position_embeddings = 32768,
    .hidden_size = 4096,
    .intermediate_size = 22016,
    .num_hidden_layers = 32,
    .num_attention_heads = 32,
    .num_key_value_heads = 32,
    .pad_token_id = TG_NO_TOKEN,
    .rms_norm_eps = 1e-6,
    .rope_theta = 10000,
};

static tg_status build(tg_model *model) {
    json_t *config = model->config;
    tg_decoder decoder = tg_read_like_llama(config, &layout, &defaults);
    decoder.has_query_key_value_bias = true;
    tg_read_qwen_windows(config, &decoder);
    return tg_build_decoder(model, &decoder);
}

const tg_family tg_family_qwen2 = {"qwen2", build, {"attention_dropout"}};
