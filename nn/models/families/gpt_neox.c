/* GPT-NeoX, of which Pythia is one: GPT-2's layer with rotary positions in a part of each head, and
 * with attention and the MLP side by side. */
#include "nn/models/decoder_config.h"
#include "nn/models/families.h"

static const tg_weight_layout layout = {
    .architecture = "GPTNeoXForCausalLM",
    .body_architecture = "GPTNeoXModel",
    .body = "gpt_neox",
    .head = "embed_out",
    .embedding = "gpt_neox.embed_in.weight",
    .transposed = (const char *[]){NULL},
    .derived =
        (const char *[]){".attention.bias", ".attention.masked_bias", "rotary_emb.inv_freq", NULL},
    .bos = 0,
    .eos = 2,
};

static const tg_decoder_names names = {
    .tokens = "embed_in",
    .embedding_dropout = "emb_dropout",
    .layers = "layers",
    .final_norm = "final_layer_norm",
    .norm_before_attention = "input_layernorm",
    .attention = "attention",
    .norm_before_mlp = "post_attention_layernorm",
    .mlp = "mlp",
    .query_key_value = "query_key_value",
    .output = "dense",
    .attention_dropout = "dropout",
    .up = "dense_h_to_4h",
    .down = "dense_4h_to_h",
    .mlp_dropout = "dropout",
};

static const tg_rope_keys rope = {
    .theta_key = "rotary_emb_base",
    .theta = 10000,
    .fraction_key = "rotary_pct",
    .fraction = 0.25,
};

static tg_status build(tg_model *model) {
    json_t *config = model->config;
    tg_decoder decoder = tg_read_any_decoder(config, &layout);
    decoder.names = names;
    decoder.norm = TG_LAYER_NORM;
    decoder.interleaves_heads = decoder.has_mlp_bias = true;

    tg_language *language = &decoder.language;
    language->vocabulary = tg_config_size(config, "vocab_size", 50432, TG_MAX_WIDTH);
    language->context = tg_config_size(config, "max_position_embeddings", 2048, TG_MAX_CONTEXT);
    language->width = tg_config_size(config, "hidden_size", 6144, TG_MAX_WIDTH);
    language->layers = tg_config_size(config, "num_hidden_layers", 44, TG_MAX_LAYERS);
    language->heads = language->groups =
        tg_config_size(config, "num_attention_heads", 64, TG_MAX_WIDTH);
    language->head_size = language->width / language->heads;
    tg_check_heads(&decoder, "hidden_size", "num_attention_heads");
    language->rope = tg_config_rope(config, &rope, language->head_size, language->context);
    language->attention_dropout = tg_config_probability(config, "attention_dropout", 0);
    language->is_tied = tg_config_switch(config, "tie_word_embeddings", false);
    decoder.deviation = tg_config_number(config, "initializer_range", 0.02);
    decoder.inner = tg_config_size(config, "intermediate_size", 24576, TG_MAX_WIDTH);
    decoder.activation = tg_config_activation(config, "hidden_act", "gelu");
    decoder.eps = tg_config_number(config, "layer_norm_eps", 1e-5);
    decoder.embedding_dropout = decoder.residual_dropout =
        tg_config_probability(config, "hidden_dropout", 0);
    decoder.is_parallel = tg_config_switch(config, "use_parallel_residual", true);
    tg_read_attention_bias(config, &decoder, true);
    tg_config_refuse(config, "sliding_window");
    return tg_build_decoder(model, &decoder);
}

const tg_family tg_family_gpt_neox = {"gpt_neox", build, {"attention_dropout", "hidden_dropout"}};
