/* Attention, on operands of five dimensions: batch, key head, member, row and column. In
 * grouped-query attention several query heads share one key head, and they are its *members*. Keys
 * and values have one member.
 *
 *   attention            q, k, v, [mask], [first keys]                     ->  y, logsumexp
 *   attention_gradient   q, k, v, y, logsumexp, dy, [mask], [first keys]   ->  dq, dk, dv
 *
 * A *packed* call has several examples in a sequence, and an i32 for each batch and query with the
 * first key of that query's example.
 *
 * Other elements are f32, f64 or bf16, and rows are contiguous in all but the mask. A query's
 * logsumexp is the logarithm of its softmax's denominator, in f32 or f64, or 0 if it sees no key.
 * From that and y, a fused kernel can work out any block of the weights' gradient without the rest
 * of the row. Kernels that take a strip of queries at a time hold whole rows of scores, and so read
 * neither. */
#ifndef TG_OPS_ATTENTION_ATTENTION_H
#define TG_OPS_ATTENTION_ATTENTION_H

#include "ops/philox.h"
#include "runtime/ir/kernel.h"

typedef struct {
    int64_t window;  /* 0 if there is none, or if it is too long to hide a key */
    double soft_cap; /* 0 if there is none */
    bool is_causal;
    bool has_mask;
    bool has_dropout;
    bool is_packed;
    bool unused[4]; /* attributes are compared as bytes, so they may have no padding */
} tg_attention_attrs;

/* The args. Dropout keeps a weight if its random word is under THRESHOLD, and then multiplies it by
 * KEEP_SCALE, which is 1 / (1 - p). */
enum {
    TG_ATTENTION_SCALE,
    TG_ATTENTION_VALID_KEYS,
    TG_ATTENTION_SEED,
    TG_ATTENTION_CALL,
    TG_ATTENTION_THRESHOLD,
    TG_ATTENTION_KEEP_SCALE,
    TG_ATTENTION_ARGS
};

/* The gradient's inputs. */
enum {
    TG_ATTENTION_Q,
    TG_ATTENTION_K,
    TG_ATTENTION_V,
    TG_ATTENTION_Y,
    TG_ATTENTION_LOGSUMEXP,
    TG_ATTENTION_DY,
    TG_ATTENTION_GRADIENT_INPUTS
};

typedef struct {
    void *data;
    int64_t batch, head, member, row, column; /* strides; 0 where it broadcasts */
} tg_heads;

/* A call, in plain numbers that a GPU can be given. */
typedef struct {
    tg_heads q, k, v, mask, first_keys, y, logsumexp, dy, dq, dk, dv;
    tg_dtype dtype;
    bool is_gradient;
    int64_t batches, heads, members, queries;
    int64_t keys, all_keys; /* those that are valid, and those that are stored */
    int64_t key_width, value_width;
    bool is_causal, is_packed;
    int64_t window;
    double scale, soft_cap;

    bool drops;
    uint64_t seed, call, threshold;
    double keep_scale;
    /* Where this tile lies in the whole tensor, for dropout and faults: its first batch, the number
     * of its first key head, counted through all batches, and the key heads in one batch. */
    int64_t first_batch, first_head, all_heads;
} tg_attention_problem;

#ifdef __cplusplus
extern "C" {
#endif

/* Fills in the problem for a call. An account's call has no args, and is taken to have all its keys
 * valid. */
void tg_describe_attention(const tg_call *call, tg_attention_problem *problem);

#ifdef __cplusplus
}
#endif

/* The offset of a row in an operand. `head` counts through all the call's batches. */
TG_INLINE int64_t tg_heads_offset(const tg_attention_problem *p, const tg_heads *x, int64_t head,
                                  int64_t member, int64_t row) {
    return head / p->heads * x->batch + head % p->heads * x->head + member * x->member +
           row * x->row;
}

/* Before the mask hides any, a query sees one range of keys, and a key is seen by one range of
 * queries. Neither end of either range ever falls along the sequence. The kernels know of causality
 * and windows only through these four functions, and skip whatever lies outside the ranges. Packing
 * narrows the ranges further, below. */
TG_INLINE int64_t tg_end_of_visible_keys(const tg_attention_problem *p, int64_t query) {
    int64_t count = p->is_causal ? p->keys - p->queries + query + 1 : p->keys;
    return count > 0 ? count : 0;
}

TG_INLINE int64_t tg_first_visible_key(const tg_attention_problem *p, int64_t query) {
    int64_t first = p->window ? p->keys - p->queries + query + 1 - p->window : 0;
    return first > 0 ? first : 0;
}

TG_INLINE int64_t tg_first_query_to_see(const tg_attention_problem *p, int64_t key) {
    int64_t first = key >= p->keys ? p->queries : p->is_causal ? key - p->keys + p->queries : 0;
    return first > 0 ? first : 0;
}

TG_INLINE int64_t tg_end_of_queries_to_see(const tg_attention_problem *p, int64_t key) {
    int64_t end = p->window ? key + p->window - p->keys + p->queries : p->queries;
    return end < 0 ? 0 : end < p->queries ? end : p->queries;
}

/* A query's first key in a packed call, as the user gave it. */
TG_INLINE int32_t tg_given_first_key(const tg_attention_problem *p, int64_t batch, int64_t query) {
    const tg_heads *x = &p->first_keys;
    return ((const int32_t *)x->data)[batch * x->batch + query * x->row];
}

/* The first key that both the window and the query's example let it see. Whatever was given, this
 * is one of the keys that the query would see in a call that is not packed. So a bad value cannot
 * lead a kernel outside its operands, though the ends of the ranges may then fall. */
TG_INLINE int64_t tg_first_key_in_example(const tg_attention_problem *p, int64_t batch,
                                          int64_t query) {
    int64_t first = tg_first_visible_key(p, query);
    if (!p->is_packed) return first;
    int64_t given = tg_given_first_key(p, batch, query), own = p->keys - p->queries + query;
    return given < first ? first : given < own ? given : own;
}

/* The forward pass reports such a query as a fault, and gives it NaN. A value that is too large is
 * blamed itself, and not the one that follows it. */
TG_INLINE bool tg_has_bad_first_key(const tg_attention_problem *p, int64_t batch, int64_t query) {
    if (!p->is_packed) return false;
    int64_t given = tg_given_first_key(p, batch, query), own = p->keys - p->queries + query;
    int64_t before = query > 0 ? tg_given_first_key(p, batch, query - 1) : 0;
    return given < 0 || given > own || (given < before && before < own);
}

/* The position of such a fault: the query's number, counted through all the whole tensor's batches.
 */
TG_INLINE int64_t tg_number_of_query(const tg_attention_problem *p, int64_t batch, int64_t query) {
    return (p->first_batch + batch) * p->queries + query;
}

/* The most keys that so many consecutive queries see between them, however full a cache is. */
TG_INLINE int64_t tg_most_visible_keys(const tg_attention_problem *p, int64_t queries) {
    int64_t in_windows = p->window + queries - 1;
    return p->window && in_windows < p->all_keys ? in_windows : p->all_keys;
}

/* The scores of one head that causality leaves. A window hides as many of them as causality would
 * leave of `window` fewer keys. */
TG_INLINE double tg_causal_scores(int64_t queries, int64_t keys) {
    double seeing = (double)(queries < keys ? queries : keys);
    return keys > 0 ? seeing * ((double)keys - (seeing - 1) / 2) : 0;
}

/* The row-major number of a query's first weight among all the weights, for its random word. */
TG_INLINE uint64_t tg_first_weight_in(const tg_attention_problem *p, int64_t batch, int64_t head,
                                      int64_t member, int64_t query) {
    int64_t in_whole = p->first_head + batch * p->all_heads + head;
    return (uint64_t)((in_whole * p->members + member) * p->queries + query) *
           (uint64_t)p->all_keys;
}

TG_INLINE uint64_t tg_first_weight(const tg_attention_problem *p, int64_t head, int64_t member,
                                   int64_t query) {
    return tg_first_weight_in(p, head / p->heads, head % p->heads, member, query);
}

/* Bit w is set if word w of the block of random words keeps its weight. */
TG_PHILOX_USER uint32_t tg_kept_in_block(const tg_attention_problem *p, uint64_t block) {
    tg_words words = tg_philox(p->seed, p->call, block);
    uint32_t bits = 0;
    for (int w = 0; w < 4; w++) bits |= (uint32_t)(words.w[w] < p->threshold) << w;
    return bits;
}

TG_DECLARE_KERNELS(attention);
TG_DECLARE_KERNELS(attention_gradient);

#endif
