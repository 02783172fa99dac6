/* A causal language model as it runs: its sizes, its positions, its loss and its key-value cache.
 * decoder.h builds its module, which maps token ids [N, T] to the last hidden states [N, T, width].
 * The head, which maps those to logits, is applied separately, so that the loss never holds all the
 * logits at once. */
#ifndef TG_NN_MODELS_LANGUAGE_H
#define TG_NN_MODELS_LANGUAGE_H

#include <jansson.h>
#include <tilegrad/nn.h>

#include "nn/models/rope.h"

enum { TG_MAX_CONTEXT = 1 << 24, TG_NO_TOKEN = -1 };

/* How transformers names and stores a family's weights. The lists end with NULL. */
typedef struct {
    /* The names of transformers' classes for the model with its head, and without it. */
    const char *architecture, *body_architecture;
    const char *body;      /* the child that holds all but the head; files may omit this prefix */
    const char *head;      /* the child that is the head, unless that is tied */
    const char *embedding; /* the weight that a tied head shares */
    const char *const *transposed; /* the endings of weights that are stored as [in, out] */
    const char *const *derived;    /* the endings of stored tensors to skip, such as masks */
    int64_t bos, eos;              /* the default bos_token_id and eos_token_id, or TG_NO_TOKEN */
} tg_weight_layout;

/* The key-value cache for generating one sequence. */
typedef struct {
    tg_tensor **keys, **values; /* by layer, each [1, groups, capacity, head_size] */
    tg_tensor *tokens;          /* [1, capacity], only if the cache may have to be filled again */
    int64_t position;           /* of the next token */
} tg_kv_cache;

/* A family fills in the first group of fields from its config. */
typedef struct {
    const tg_weight_layout *layout;
    int64_t vocabulary, context, width, layers;
    int64_t heads, groups, head_size; /* `groups` is the count of key-value heads */
    bool is_tied, has_padding;        /* a tied model's head is its token embedding */
    int64_t padding;       /* the token whose embedding does not learn from being looked up */
    bool learns_positions; /* in a table with a row for each position of the context */
    /* Layers with a sliding window use the second if it has frequencies. Both are retained. */
    tg_rope rope, sliding_rope;
    /* When a generated sequence outgrows LongRoPE's short frequencies, all its keys and values are
     * computed again with the long ones. Otherwise the earlier ones stay as they are. */
    bool refills_cache;
    double attention_dropout;
    double attention_cap, logit_cap; /* the soft caps of the scores and the logits, or 0 */

    tg_tensor *head;    /* [vocabulary, width]; the module owns it */
    tg_dtype dtype;     /* of the activations */
    tg_kv_cache cache;  /* empty except while generating */
    tg_packing packing; /* empty except while the loss of packed rows is recorded */
} tg_language;

/* Positions enter a model through the next two functions, and nowhere else. */

/* The positions of tokens [N, T], for a model that learns them: [T], or [N, T] in packed rows. */
tg_tensor *tg_language_positions(const tg_language *language, const tg_tensor *tokens);

/* What may differ between the attention of one layer and another's. */
typedef struct {
    int64_t layer;
    double scale;   /* of the scores; 0 means 1 / sqrt(head_size) */
    int64_t window; /* how many keys a query sees, its own included; 0 for all */
    bool skips_rope;
} tg_layer_attention;

/* Causal attention of one layer, from q, k and v [N, T, heads or groups, head_size], whose last two
 * axes may be merged, to [N, T, heads * head_size]. Applies any rotary positions, and uses and
 * extends any cache. */
tg_tensor *tg_language_attend(const tg_language *language, const tg_layer_attention *attention,
                              tg_tensor *q, tg_tensor *k, tg_tensor *v, bool training);

/* The cross-entropy of the next tokens `labels` [N, T] after `tokens` [N, T]. `first_keys` is NULL
 * unless the rows are packed. */
tg_tensor *tg_language_loss(tg_language *language, tg_module *module, tg_tensor *tokens,
                            tg_tensor *first_keys, tg_tensor *labels,
                            const tg_cross_entropy_options *options);

/* Makes a key-value cache for `capacity` positions. Until it is closed, each tg_language_predict
 * continues the sequence of the one before. */
tg_status tg_language_open_cache(tg_language *language, int64_t capacity);
void tg_language_close_cache(tg_language *language);

/* Feeds tokens [1, T] after those in the cache, and gives the next token's f32 logits. */
tg_tensor *tg_language_predict(tg_language *language, tg_module *module, tg_tensor *tokens);

void tg_language_free(tg_language *language);

#endif
