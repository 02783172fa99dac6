/* What the causal language models share. A model's module maps token ids [N, T] to the last hidden
 * states [N, T, width]; the head, which maps those to logits, is applied separately, so that the
 * loss never holds all the logits at once. */
#ifndef TG_NN_MODELS_LANGUAGE_H
#define TG_NN_MODELS_LANGUAGE_H

#include <jansson.h>
#include <tilegrad/nn.h>

enum { TG_MAX_CONTEXT = 1 << 24 };

/* How transformers names and stores a family's weights. The lists end with NULL. */
typedef struct {
    /* The names of transformers' classes for the model with its head, and without it. */
    const char *architecture, *body_architecture;
    const char *body;      /* the child that holds all but the head; files may omit this prefix */
    const char *embedding; /* the weight that a tied head shares */
    const char *const *transposed; /* the endings of weights that are stored as [in, out] */
    const char *const *derived;    /* the endings of stored tensors to skip, such as masks */
    int64_t bos, eos;              /* the default bos_token_id and eos_token_id */
} tg_weight_layout;

/* The key-value cache for generating one sequence. */
typedef struct {
    tg_tensor **keys, **values; /* by layer, each [1, groups, capacity, head_size] */
    int64_t position;           /* of the next token */
} tg_kv_cache;

/* The sizes and state that all language models have. A family fills in the first group of fields
 * from its config, and `frequencies` if its positions are rotary. */
typedef struct {
    int64_t vocabulary, context, width, layers;
    int64_t heads, groups, head_size; /* `groups` is the count of key-value heads */
    double deviation;                 /* the standard deviation of fresh weights */
    double attention_dropout;
    bool is_tied, has_padding; /* a tied model's head is its token embedding */
    int64_t padding;           /* the token whose embedding does not learn from being looked up */
    const tg_weight_layout *layout;

    tg_tensor *head;        /* [vocabulary, width]; the module owns it */
    tg_tensor *frequencies; /* retained, or NULL if positions are not rotary */
    tg_dtype dtype;         /* of the activations */
    tg_kv_cache cache;      /* empty except while generating */
} tg_language;

/* Reading a config. Errors go to the scope. */

/* Refuses keys that no family implements and that would change the results, such as quantization,
 * and an "architectures" other than the layout's. Then sets "architectures" and the dtype as a
 * saved model needs them. */
void tg_language_check_config(json_t *config, const tg_weight_layout *layout);

/* Refuses a count of heads that does not divide the width. The keys are for the message. */
void tg_language_check_heads(const tg_language *language, const char *width_key,
                             const char *heads_key);

/* The function that a key names, such as "gelu" or "silu". NULL on an error. */
typedef tg_tensor *(*tg_activation)(tg_tensor *x);
tg_activation tg_config_activation(json_t *config, const char *key, const char *fallback);

/* Building the module. NULL passes on an error, as in nn.h. */

/* Layers whose fresh weights are normal and whose biases are zero, as in transformers. */
tg_module *tg_language_embedding(const tg_language *language, int64_t count);
tg_module *tg_language_linear(int64_t in, int64_t out, bool bias, double deviation);

/* A pre-norm block: x + attention(norm(x)), and then x + mlp(norm(x)). It takes over the four
 * parts, which are the first norm, the attention, the second norm and the MLP. */
typedef struct {
    const char *name;
    tg_module *module;
} tg_block_part;
tg_module *tg_language_block(const tg_block_part parts[4]);

/* The model's layers in sequence, each made by `make_block`. */
typedef tg_module *(*tg_block_maker)(const tg_language *language, const void *context,
                                     int64_t layer);
tg_module *tg_language_stack(const tg_language *language, tg_block_maker make_block,
                             const void *context);

/* The whole model: takes over the body, and adds or ties the head. */
tg_module *tg_language_complete(tg_language *language, tg_module *body);

/* Running it */

/* Causal attention of one layer, from projections [N, T, heads or groups * head_size] to [N, T,
 * heads * head_size]. A `scale` of 0 means 1 / sqrt(head_size). Applies any rotary positions, and
 * uses and extends any cache. */
tg_tensor *tg_language_attend(const tg_language *language, int64_t layer, tg_tensor *q,
                              tg_tensor *k, tg_tensor *v, double scale, bool training);

/* The cross-entropy of the next tokens `labels` [N, T] after `tokens` [N, T]. */
tg_tensor *tg_language_loss(const tg_language *language, tg_module *module, tg_tensor *tokens,
                            tg_tensor *labels, const tg_cross_entropy_options *options);

/* Makes a key-value cache for `capacity` positions. Until it is closed, each tg_language_predict
 * continues the sequence of the one before. */
tg_status tg_language_open_cache(tg_language *language, int64_t capacity);
void tg_language_close_cache(tg_language *language);

/* Feeds tokens [1, T] after those in the cache, and gives the next token's f32 logits. */
tg_tensor *tg_language_predict(tg_language *language, tg_module *module, tg_tensor *tokens);

void tg_language_free(tg_language *language);

#endif
