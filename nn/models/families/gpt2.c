/* GPT-2, with the names, defaults and initial weights of transformers' GPT2LMHeadModel. */
#include <math.h>
#include <tilegrad/ops.h>

#include "io/support.h"
#include "nn/models/config.h"
#include "nn/models/families.h"

static const tg_weight_layout layout = {
    .architecture = "GPT2LMHeadModel",
    .body_architecture = "GPT2Model",
    .body = "transformer",
    .embedding = "transformer.wte.weight",
    .transposed = (const char *[]){".c_attn.weight", ".c_proj.weight", ".c_fc.weight", NULL},
    .derived = (const char *[]){".attn.bias", ".attn.masked_bias", NULL},
    .bos = 50256,
    .eos = 50256,
};

typedef struct {
    int64_t inner;
    tg_activation activation;
    double eps, embedding_dropout, residual_dropout;
    bool scales_by_size, scales_by_layer;
} settings;

static settings read_config(json_t *config, tg_language *language) {
    const char *aliases[][2] = {{"hidden_size", "n_embd"},
                                {"max_position_embeddings", "n_positions"},
                                {"num_attention_heads", "n_head"},
                                {"num_hidden_layers", "n_layer"}};
    for (size_t i = 0; i < TG_LENGTH(aliases); i++)
        tg_config_rename(config, aliases[i][0], aliases[i][1]);
    tg_language_check_config(config, &layout);
    language->layout = &layout;
    language->vocabulary = tg_config_size(config, "vocab_size", 50257, TG_MAX_WIDTH);
    language->context = tg_config_size(config, "n_positions", 1024, TG_MAX_CONTEXT);
    language->width = tg_config_size(config, "n_embd", 768, TG_MAX_WIDTH);
    language->layers = tg_config_size(config, "n_layer", 12, TG_MAX_LAYERS);
    language->heads = language->groups = tg_config_size(config, "n_head", 12, TG_MAX_WIDTH);
    language->head_size = language->width / language->heads;
    language->deviation = tg_config_number(config, "initializer_range", 0.02);
    language->attention_dropout = tg_config_probability(config, "attn_pdrop", 0.1);
    language->is_tied = tg_config_switch(config, "tie_word_embeddings", true);
    tg_language_check_heads(language, "n_embd", "n_head");

    settings own;
    own.inner = tg_config_optional_size(config, "n_inner", 4 * language->width, TG_MAX_WIDTH);
    own.activation = tg_config_activation(config, "activation_function", "gelu_new");
    own.eps = tg_config_number(config, "layer_norm_epsilon", 1e-5);
    own.embedding_dropout = tg_config_probability(config, "embd_pdrop", 0.1);
    own.residual_dropout = tg_config_probability(config, "resid_pdrop", 0.1);
    own.scales_by_size = tg_config_switch(config, "scale_attn_weights", true);
    own.scales_by_layer = tg_config_switch(config, "scale_attn_by_inverse_layer_idx", false);
    /* "reorder_and_upcast_attn" asks for scores in f32, which they always are. */
    return own;
}

/* Each block adds twice to the residual stream, so smaller weights keep its variance level. */
static tg_module *residual_projection(const tg_language *language, int64_t in) {
    return tg_language_linear(in, language->width, true,
                              language->deviation / sqrt(2 * (double)language->layers));
}

typedef struct {
    const tg_language *language;
    int64_t layer;
    double scale;
    tg_module *in, *out, *dropout;
} attention;

static tg_tensor *attention_forward(void *state, const tg_module_call *call) {
    const attention *self = state;
    int64_t width = self->language->width;
    tg_tensor *qkv = tg_forward(self->in, tg_call_input(call, 0));
    tg_tensor *q = tg_slice(qkv, -1, 0, width, 1);
    tg_tensor *k = tg_slice(qkv, -1, width, 2 * width, 1);
    tg_tensor *v = tg_slice(qkv, -1, 2 * width, 3 * width, 1);
    tg_tensor *y = tg_language_attend(self->language, self->layer, q, k, v, self->scale,
                                      tg_call_is_training(call));
    return tg_forward(self->dropout, tg_forward(self->out, y));
}

static tg_module *attention_new(const tg_language *language, const settings *own, int64_t layer) {
    tg_module *module = tg_module_begin(attention_forward, sizeof(attention));
    if (!module) return NULL;
    attention *self = tg_module_state(module);
    *self = (attention){.language = language, .layer = layer, .scale = 1};
    if (own->scales_by_size) self->scale /= sqrt((double)language->head_size);
    if (own->scales_by_layer) self->scale /= (double)(layer + 1);
    int64_t width = language->width;
    self->in = tg_module_add_child(module, "c_attn",
                                   tg_language_linear(width, 3 * width, true, language->deviation));
    self->out = tg_module_add_child(module, "c_proj", residual_projection(language, width));
    self->dropout =
        tg_module_add_child(module, "resid_dropout", tg_dropout_layer(own->residual_dropout));
    return tg_module_end(module);
}

static tg_module *mlp_new(const tg_language *language, const settings *own) {
    tg_module *mlp = tg_sequential_begin();
    tg_module_add_child(mlp, "c_fc",
                        tg_language_linear(language->width, own->inner, true, language->deviation));
    tg_module_add_child(mlp, "act", tg_function_layer(own->activation));
    tg_module_add_child(mlp, "c_proj", residual_projection(language, own->inner));
    tg_module_add_child(mlp, "dropout", tg_dropout_layer(own->residual_dropout));
    return tg_module_end(mlp);
}

static tg_module *norm_new(const tg_language *language, const settings *own) {
    return tg_layer_norm_layer(TG_SHAPE(language->width), own->eps, NULL);
}

static tg_module *block_new(const tg_language *language, const void *own, int64_t layer) {
    tg_module *attend = attention_new(language, own, layer), *mlp = mlp_new(language, own);
    return tg_language_block((tg_block_part[]){{"ln_1", norm_new(language, own)},
                                               {"attn", attend},
                                               {"ln_2", norm_new(language, own)},
                                               {"mlp", mlp}});
}

typedef struct {
    const tg_language *language;
    tg_module *tokens, *positions, *dropout, *blocks, *norm;
} body;

static tg_tensor *body_forward(void *state, const tg_module_call *call) {
    const body *self = state;
    tg_tensor *ids = tg_call_input(call, 0);
    /* The first position is added as a scalar, and not given to tg_arange. That makes it an input
     * of the plan, so one plan serves every generated token. */
    tg_tensor *positions = tg_add_scalar(tg_arange(0, (double)tg_dim(ids, 1), 1, TG_I32),
                                         (double)self->language->cache.position);
    tg_tensor *x = tg_forward(self->tokens, ids);
    x = tg_forward(self->dropout, tg_add(x, tg_forward(self->positions, positions)));
    return tg_forward(self->norm, tg_forward(self->blocks, tg_cast(x, self->language->dtype)));
}

static tg_module *body_new(const tg_language *language, const settings *own) {
    tg_module *module = tg_module_begin(body_forward, sizeof(body));
    if (!module) return NULL;
    body *self = tg_module_state(module);
    self->language = language;
    self->tokens =
        tg_module_add_child(module, "wte", tg_language_embedding(language, language->vocabulary));
    self->positions =
        tg_module_add_child(module, "wpe", tg_language_embedding(language, language->context));
    self->dropout = tg_module_add_child(module, "drop", tg_dropout_layer(own->embedding_dropout));
    self->blocks = tg_module_add_child(module, "h", tg_language_stack(language, block_new, own));
    self->norm = tg_module_add_child(module, "ln_f", norm_new(language, own));
    return tg_module_end(module);
}

tg_status tg_build_gpt2(tg_model *model) {
    tg_language *language = model->language = tg_zeroed(1, sizeof *language);
    if (!language) return TG_ERROR_MEMORY;
    settings own = read_config(model->config, language);
    if (tg_error() == TG_OK)
        model->module = tg_language_complete(language, body_new(language, &own));
    return tg_error();
}
