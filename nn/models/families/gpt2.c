/* GPT-2: learned positions, layer norms, biases everywhere and an MLP with no gate. */
#include <math.h>

#include "io/support.h"
#include "nn/models/decoder_config.h"
#include "nn/models/families.h"

static const tg_weight_layout layout = {
    .architecture = "GPT2LMHeadModel",
    .body_architecture = "GPT2Model",
    .body = "transformer",
    .head = "lm_head",
    .embedding = "transformer.wte.weight",
    .transposed = (const char *[]){".c_attn.weight", ".c_proj.weight", ".c_fc.weight", NULL},
    .derived = (const char *[]){".attn.bias", ".attn.masked_bias", NULL},
    .bos = 50256,
    .eos = 50256,
};

static const tg_decoder_names names = {
    .tokens = "wte",
    .positions = "wpe",
    .embedding_dropout = "drop",
    .layers = "h",
    .final_norm = "ln_f",
    .norm_before_attention = "ln_1",
    .attention = "attn",
    .norm_before_mlp = "ln_2",
    .mlp = "mlp",
    .query_key_value = "c_attn",
    .output = "c_proj",
    .attention_dropout = "resid_dropout",
    .up = "c_fc",
    .activation = "act",
    .down = "c_proj",
    .mlp_dropout = "dropout",
};

static tg_status build(tg_model *model) {
    json_t *config = model->config;
    const char *aliases[][2] = {{"hidden_size", "n_embd"},
                                {"max_position_embeddings", "n_positions"},
                                {"num_attention_heads", "n_head"},
                                {"num_hidden_layers", "n_layer"}};
    for (size_t i = 0; i < TG_LENGTH(aliases); i++)
        tg_config_rename(config, aliases[i][0], aliases[i][1]);
    tg_decoder decoder = tg_read_any_decoder(config, &layout);
    decoder.names = names;
    decoder.norm = TG_LAYER_NORM;
    decoder.has_query_key_value_bias = decoder.has_output_bias = decoder.has_mlp_bias = true;
    decoder.shrinks_residuals = true;

    tg_language *language = &decoder.language;
    language->vocabulary = tg_config_size(config, "vocab_size", 50257, TG_MAX_WIDTH);
    language->context = tg_config_size(config, "n_positions", 1024, TG_MAX_CONTEXT);
    language->width = tg_config_size(config, "n_embd", 768, TG_MAX_WIDTH);
    language->layers = tg_config_size(config, "n_layer", 12, TG_MAX_LAYERS);
    language->heads = language->groups = tg_config_size(config, "n_head", 12, TG_MAX_WIDTH);
    language->head_size = language->width / language->heads;
    decoder.deviation = tg_config_number(config, "initializer_range", 0.02);
    language->attention_dropout = tg_config_probability(config, "attn_pdrop", 0.1);
    language->is_tied = tg_config_switch(config, "tie_word_embeddings", true);
    tg_check_heads(&decoder, "n_embd", "n_head");
    decoder.inner = tg_config_optional_size(config, "n_inner", 4 * language->width, TG_MAX_WIDTH);
    decoder.activation = tg_config_activation(config, "activation_function", "gelu_new");
    decoder.eps = tg_config_number(config, "layer_norm_epsilon", 1e-5);
    decoder.embedding_dropout = tg_config_probability(config, "embd_pdrop", 0.1);
    decoder.residual_dropout = tg_config_probability(config, "resid_pdrop", 0.1);
    bool scales_by_size = tg_config_switch(config, "scale_attn_weights", true);
    decoder.attention_scale = scales_by_size ? 1 / sqrt((double)language->head_size) : 1;
    decoder.scales_by_layer = tg_config_switch(config, "scale_attn_by_inverse_layer_idx", false);
    /* "reorder_and_upcast_attn" asks for scores in f32, which they always are. */
    return tg_build_decoder(model, &decoder);
}

const tg_family tg_family_gpt2 = {"gpt2", build, {"embd_pdrop", "attn_pdrop", "resid_pdrop"}};
