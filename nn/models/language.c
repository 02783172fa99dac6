/* Running a language model: positions and attention, the loss, and the key-value cache. */
#include "nn/models/language.h"

#include <stdlib.h>
#include <tilegrad/ops.h>
#include <tilegrad/roles.h>
#include <tilegrad/tape.h>
#include <tilegrad/transformer.h>

#include "io/support.h"

/* The first position is added as a scalar, and not given to tg_arange. That makes it an input of
 * the plan, so one plan serves every generated token. */
tg_tensor *tg_language_positions(const tg_language *language, const tg_tensor *tokens) {
    if (language->packing.positions) return language->packing.positions;
    return tg_add_scalar(tg_arange(0, (double)tg_dim(tokens, 1), 1, TG_I32),
                         (double)language->cache.position);
}

/* To [N, heads, T, head_size]. */
static tg_tensor *heads_first(const tg_language *language, tg_tensor *x) {
    tg_shape shape = TG_SHAPE(tg_dim(x, 0), tg_dim(x, 1), -1, language->head_size);
    return tg_transpose(tg_rank(x) == shape.rank ? x : tg_reshape(x, shape), 1, 2);
}

tg_tensor *tg_language_attend(const tg_language *language, const tg_layer_attention *attention,
                              tg_tensor *q, tg_tensor *k, tg_tensor *v, bool training) {
    const tg_kv_cache *cache = &language->cache;
    q = heads_first(language, q);
    k = heads_first(language, k);
    v = heads_first(language, v);
    if (!attention->skips_rope) {
        bool has_own = attention->window > 0 && language->sliding_rope.frequencies;
        const tg_rope *rope = has_own ? &language->sliding_rope : &language->rope;
        q = tg_rope_apply(rope, q, cache->position, &language->packing);
        k = tg_rope_apply(rope, k, cache->position, &language->packing);
    }
    tg_attention_options options = tg_attention_defaults();
    options.causal = true;
    options.scale = attention->scale;
    options.window = attention->window;
    options.soft_cap = language->attention_cap;
    options.dropout = training ? language->attention_dropout : 0;
    options.first_keys = language->packing.first_keys;
    if (cache->keys) {
        tg_assign_slice(cache->keys[attention->layer], -2, cache->position, k);
        tg_assign_slice(cache->values[attention->layer], -2, cache->position, v);
        options.valid_keys = cache->position + tg_dim(k, -2);
        k = cache->keys[attention->layer];
        v = cache->values[attention->layer];
    }
    return tg_flatten(tg_transpose(tg_attention(q, k, v, &options), 1, 2), 2);
}

/* The positions are kept within the row, so that a bad first key is reported by attention, which
 * names it, and not as a bad index into a table of positions. */
static tg_packing packing_of(tg_tensor *first_keys) {
    double length = (double)tg_dim(first_keys, 1);
    tg_tensor *positions = tg_sub(tg_arange(0, length, 1, TG_I32), first_keys);
    return (tg_packing){first_keys, tg_clamp(positions, 0, length - 1)};
}

tg_tensor *tg_language_loss(tg_language *language, tg_module *module, tg_tensor *tokens,
                            tg_tensor *first_keys, tg_tensor *labels,
                            const tg_cross_entropy_options *options) {
    tg_cross_entropy_options capped = tg_cross_entropy_defaults();
    if (tg_take_options("a model's loss", &capped, options) != TG_OK) return tg_error_tensor();
    capped.soft_cap = language->logit_cap;
    if (first_keys) language->packing = packing_of(first_keys);
    tg_tensor *hidden = tg_forward(module, tokens);
    language->packing = (tg_packing){0};
    return tg_linear_cross_entropy(hidden, language->head, labels, &capped);
}

tg_status tg_language_open_cache(tg_language *language, int64_t capacity) {
    tg_tensor **tensors = tg_zeroed(2 * (size_t)language->layers, sizeof *tensors);
    if (!tensors) return TG_ERROR_MEMORY;
    language->cache = (tg_kv_cache){.keys = tensors, .values = tensors + language->layers};
    tg_shape shape = TG_SHAPE(1, language->groups, capacity, language->head_size);
    tg_scope scope = tg_scope_begin();
    for (int64_t i = 0; i < 2 * language->layers; i++)
        tensors[i] = tg_retain(tg_zeros(shape, language->dtype));
    if (language->refills_cache && tg_rope_is_long(&language->rope, capacity))
        language->cache.tokens = tg_retain(tg_zeros(TG_SHAPE(1, capacity), TG_I32));
    return tg_scope_pass(scope);
}

void tg_language_close_cache(tg_language *language) {
    for (int64_t i = 0; language->cache.keys && i < 2 * language->layers; i++)
        tg_release(language->cache.keys[i]);
    free(language->cache.keys);
    tg_release(language->cache.tokens);
    language->cache = (tg_kv_cache){0};
}

/* Notes the new tokens. If they are the first that need the long frequencies, this empties the
 * cache and returns the whole sequence in their place. */
static tg_tensor *tokens_to_feed(tg_language *language, tg_tensor *tokens) {
    tg_kv_cache *cache = &language->cache;
    if (!cache->tokens || tg_rope_is_long(&language->rope, cache->position)) return tokens;
    int64_t length = cache->position + tg_dim(tokens, 1);
    tg_assign_slice(cache->tokens, 1, cache->position, tg_cast(tokens, TG_I32));
    tg_realize(cache->tokens);
    if (!tg_rope_is_long(&language->rope, length)) return tokens;
    cache->position = 0;
    return tg_slice(cache->tokens, 1, 0, length, 1);
}

tg_tensor *tg_language_predict(tg_language *language, tg_module *module, tg_tensor *tokens) {
    tokens = tokens_to_feed(language, tokens);
    int64_t count = tg_dim(tokens, 1);
    tg_tensor *last = tg_slice(tg_forward(module, tokens), 1, count - 1, count, 1);
    language->cache.position += count;
    /* The head is applied in f32, because in bf16 the likeliest tokens' logits would often tie. */
    tg_tensor *head = language->head;
    if (tg_dtype_of(head) != TG_F32 && tg_role_of(head) != TG_ROLE_FROZEN)
        head = tg_cast(head, TG_F32);
    tg_tensor *logits = tg_flatten(tg_linear(tg_cast(last, TG_F32), head, NULL), 0);
    double cap = language->logit_cap;
    return cap > 0 ? tg_mul_scalar(tg_tanh(tg_mul_scalar(logits, 1 / cap)), cap) : logits;
}

void tg_language_free(tg_language *language) {
    if (!language) return;
    tg_language_close_cache(language);
    tg_rope_release(&language->rope);
    tg_rope_release(&language->sliding_rope);
    free(language);
}
