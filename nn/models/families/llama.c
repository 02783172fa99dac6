/* Llama, with the names and defaults of transformers' LlamaForCausalLM. */
#include <inttypes.h>
#include <tilegrad/ops.h>
#include <tilegrad/tape.h>

#include "io/support.h"
#include "nn/models/config.h"
#include "nn/models/families.h"
#include "nn/models/rope.h"

static const tg_weight_layout layout = {
    .architecture = "LlamaForCausalLM",
    .body_architecture = "LlamaModel",
    .body = "model",
    .embedding = "model.embed_tokens.weight",
    .transposed = (const char *[]){NULL},
    .derived = (const char *[]){"rotary_emb.inv_freq", NULL},
    .bos = 1,
    .eos = 2,
};

typedef struct {
    int64_t inner;
    tg_activation activation;
    double eps;
    bool attention_bias, mlp_bias;
} settings;

/* As in PyTorch, a negative id counts from the end. */
static void read_padding(const json_t *config, tg_language *language) {
    const json_t *value = json_object_get(config, "pad_token_id");
    int64_t id = json_integer_value(value), vocabulary = language->vocabulary;
    if (!value || json_is_null(value)) return;
    if (!json_is_integer(value) || id < -vocabulary || id >= vocabulary)
        tg_raise(TG_ERROR_FORMAT, "\"pad_token_id\" must be null or a token of the vocabulary");
    language->has_padding = true;
    language->padding = id < 0 ? id + vocabulary : id;
}

static void read_heads(json_t *config, tg_language *language) {
    language->heads = tg_config_size(config, "num_attention_heads", 32, TG_MAX_WIDTH);
    language->groups =
        tg_config_optional_size(config, "num_key_value_heads", language->heads, TG_MAX_WIDTH);
    language->head_size = tg_config_optional_size(config, "head_dim",
                                                  language->width / language->heads, TG_MAX_WIDTH);
    tg_language_check_heads(language, "hidden_size", "num_attention_heads");
    if (language->heads % language->groups != 0)
        tg_raise(TG_ERROR_SHAPE,
                 "%" PRId64 " key-value heads (\"num_key_value_heads\") do not divide the %" PRId64
                 " heads",
                 language->groups, language->heads);
}

static settings read_config(json_t *config, tg_language *language) {
    tg_language_check_config(config, &layout);
    tg_config_refuse(config, "sliding_window");
    language->layout = &layout;
    language->vocabulary = tg_config_size(config, "vocab_size", 32000, TG_MAX_WIDTH);
    language->context = tg_config_size(config, "max_position_embeddings", 2048, TG_MAX_CONTEXT);
    language->width = tg_config_size(config, "hidden_size", 4096, TG_MAX_WIDTH);
    language->layers = tg_config_size(config, "num_hidden_layers", 32, TG_MAX_LAYERS);
    read_heads(config, language);
    read_padding(config, language);
    language->deviation = tg_config_number(config, "initializer_range", 0.02);
    language->attention_dropout = tg_config_probability(config, "attention_dropout", 0);
    language->is_tied = tg_config_switch(config, "tie_word_embeddings", false);
    language->frequencies =
        tg_retain(tg_config_rope(config, language->head_size, language->context));

    settings own;
    own.inner = tg_config_size(config, "intermediate_size", 11008, TG_MAX_WIDTH);
    own.activation = tg_config_activation(config, "hidden_act", "silu");
    own.eps = tg_config_number(config, "rms_norm_eps", 1e-6);
    own.attention_bias = tg_config_switch(config, "attention_bias", false);
    own.mlp_bias = tg_config_switch(config, "mlp_bias", false);
    return own;
}

static tg_module *add_linear(tg_module *parent, const char *name, const tg_language *language,
                             int64_t in, int64_t out, bool bias) {
    return tg_module_add_child(parent, name,
                               tg_language_linear(in, out, bias, language->deviation));
}

typedef struct {
    const tg_language *language;
    int64_t layer;
    tg_module *q, *k, *v, *out;
} attention;

static tg_tensor *attention_forward(void *state, const tg_module_call *call) {
    const attention *self = state;
    tg_tensor *x = tg_call_input(call, 0);
    tg_tensor *q = tg_forward(self->q, x), *k = tg_forward(self->k, x), *v = tg_forward(self->v, x);
    return tg_forward(self->out, tg_language_attend(self->language, self->layer, q, k, v, 0,
                                                    tg_call_is_training(call)));
}

static tg_module *attention_new(const tg_language *language, bool bias, int64_t layer) {
    tg_module *module = tg_module_begin(attention_forward, sizeof(attention));
    if (!module) return NULL;
    attention *self = tg_module_state(module);
    *self = (attention){.language = language, .layer = layer};
    int64_t width = language->width, queries = language->heads * language->head_size;
    int64_t keys = language->groups * language->head_size;
    self->q = add_linear(module, "q_proj", language, width, queries, bias);
    self->k = add_linear(module, "k_proj", language, width, keys, bias);
    self->v = add_linear(module, "v_proj", language, width, keys, bias);
    self->out = add_linear(module, "o_proj", language, queries, width, bias);
    return tg_module_end(module);
}

typedef struct {
    tg_activation activation;
    tg_module *gate, *up, *down;
} mlp;

static tg_tensor *mlp_forward(void *state, const tg_module_call *call) {
    const mlp *self = state;
    tg_tensor *x = tg_call_input(call, 0), *gate = self->activation(tg_forward(self->gate, x));
    return tg_forward(self->down, tg_mul(gate, tg_forward(self->up, x)));
}

static tg_module *mlp_new(const tg_language *language, const settings *own) {
    tg_module *module = tg_module_begin(mlp_forward, sizeof(mlp));
    if (!module) return NULL;
    mlp *self = tg_module_state(module);
    self->activation = own->activation;
    int64_t width = language->width;
    self->gate = add_linear(module, "gate_proj", language, width, own->inner, own->mlp_bias);
    self->up = add_linear(module, "up_proj", language, width, own->inner, own->mlp_bias);
    self->down = add_linear(module, "down_proj", language, own->inner, width, own->mlp_bias);
    return tg_module_end(module);
}

static tg_module *norm_new(const tg_language *language, const settings *own) {
    return tg_rms_norm_layer(TG_SHAPE(language->width), own->eps, NULL);
}

static tg_module *block_new(const tg_language *language, const void *context, int64_t layer) {
    const settings *own = context;
    tg_module *attend = attention_new(language, own->attention_bias, layer);
    tg_module *gated = mlp_new(language, own);
    return tg_language_block(
        (tg_block_part[]){{"input_layernorm", norm_new(language, own)},
                          {"self_attn", attend},
                          {"post_attention_layernorm", norm_new(language, own)},
                          {"mlp", gated}});
}

typedef struct {
    const tg_language *language;
    tg_module *tokens, *blocks, *norm;
} body;

static tg_tensor *body_forward(void *state, const tg_module_call *call) {
    const body *self = state;
    tg_tensor *ids = tg_call_input(call, 0), *x = tg_forward(self->tokens, ids);
    if (self->language->has_padding) {
        /* As with PyTorch's padding_idx, the padding token's row gets no gradient from being looked
         * up. */
        tg_tensor *is_padding = tg_equal(ids, tg_scalar((double)self->language->padding, TG_I32));
        x = tg_where(tg_unsqueeze(is_padding, -1), tg_detach(x), x);
    }
    return tg_forward(self->norm, tg_forward(self->blocks, tg_cast(x, self->language->dtype)));
}

static tg_module *body_new(const tg_language *language, const settings *own) {
    tg_module *module = tg_module_begin(body_forward, sizeof(body));
    if (!module) return NULL;
    body *self = tg_module_state(module);
    *self = (body){.language = language};
    self->tokens = tg_module_add_child(module, "embed_tokens",
                                       tg_language_embedding(language, language->vocabulary));
    self->blocks =
        tg_module_add_child(module, "layers", tg_language_stack(language, block_new, own));
    self->norm = tg_module_add_child(module, "norm", norm_new(language, own));
    return tg_module_end(module);
}

tg_status tg_build_llama(tg_model *model) {
    tg_language *language = model->language = tg_zeroed(1, sizeof *language);
    if (!language) return TG_ERROR_MEMORY;
    settings own = read_config(model->config, language);
    if (tg_error() == TG_OK)
        model->module = tg_language_complete(language, body_new(language, &own));
    return tg_error();
}
