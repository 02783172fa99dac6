/* Attention, on operands of five dimensions: batch, key head, member of that head's group, row and
 * column. Keys and values have one member.
 *
 *   attention            q, k, v, [mask]                      ->  y, log totals
 *   attention_gradient   q, k, v, y, log totals, dy, [mask]   ->  dq, dk, dv
 *
 * Elements are f32, f64 or bf16, and but for the mask's a row is contiguous. A query's log total is
 * the logarithm of its softmax's denominator, in f32 or f64, or 0 if it sees no key. With that and
 * y, a fused kernel can work out any block of the weights' gradient by itself. Kernels that take a
 * strip of queries at a time hold whole rows of scores, and so read neither. */
#ifndef TG_OPS_ATTENTION_ATTENTION_H
#define TG_OPS_ATTENTION_ATTENTION_H

#include "ops/philox.h"
#include "runtime/ir/kernel.h"

typedef struct {
    bool is_causal;
    bool has_mask;
    bool has_dropout;
} tg_attention_attrs;

/* A weight stays if its random word is under the threshold, and is then multiplied by the boost. */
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
    tg_heads q, k, v, mask, y, logsumexp, dy, dq, dk, dv;
    tg_dtype dtype;
    bool is_gradient;
    int64_t batches, heads, members, queries;
    int64_t keys, all_keys; /* those that are valid, and those that are stored */
    int64_t key_width, value_width;
    bool is_causal;
    double scale;

    bool drops;
    uint64_t seed, call, threshold;
    double keep_scale;
    int64_t first_head, all_heads; /* counted over the whole tensor's batches, and within one */
} tg_attention_problem;

#ifdef __cplusplus
extern "C" {
#endif

/* A call without args is taken to have all its keys valid. */
void tg_describe_attention(const tg_call *call, tg_attention_problem *problem);

#ifdef __cplusplus
}
#endif

/* `head` counts through all the call's batches. */
TG_INLINE int64_t tg_heads_offset(const tg_attention_problem *p, const tg_heads *x, int64_t head,
                                  int64_t member, int64_t row) {
    return head / p->heads * x->batch + head % p->heads * x->head + member * x->member +
           row * x->row;
}

/* How many keys a query can see, before the mask hides any. */
TG_INLINE int64_t tg_visible_keys(const tg_attention_problem *p, int64_t query) {
    int64_t count = p->is_causal ? p->keys - p->queries + query + 1 : p->keys;
    return count > 0 ? count : 0;
}

/* The reverse: queries from this one on can see the key. Past the last if none can. */
TG_INLINE int64_t tg_first_query_to_see(const tg_attention_problem *p, int64_t key) {
    int64_t first = key >= p->keys ? p->queries : p->is_causal ? key - p->keys + p->queries : 0;
    return first > 0 ? first : 0;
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
