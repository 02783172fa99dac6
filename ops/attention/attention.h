/* Attention, on operands of five dimensions: batch, key head, member of that head's group, row and
 * column. Keys and values have one member.
 *
 *   attention            q, k, v, [mask]       ->  y
 *   attention_gradient   q, k, v, dy, [mask]   ->  dq, dk, dv
 *
 * Elements are f32, f64 or bf16, and but for the mask's a row is contiguous. Kernels take a strip
 * of queries at a time, with the keys that it can see. The strip holds its rows of scores whole, so
 * the gradient works out the softmax again and needs nothing from the forward pass. */
#ifndef TG_OPS_ATTENTION_ATTENTION_H
#define TG_OPS_ATTENTION_ATTENTION_H

#include "ops/philox.h"
#include "runtime/kernel.h"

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
    TG_ATTENTION_BOOST,
    TG_ATTENTION_ARGS
};

typedef struct {
    void *data;
    int64_t batch, head, member, row, column; /* strides; 0 where it broadcasts */
} tg_heads;

/* A call, in plain numbers that a GPU can be given. */
typedef struct {
    tg_heads q, k, v, mask, y, dq, dk, dv; /* in the gradient, y is dy */
    tg_dtype dtype;
    int64_t batches, heads, members, queries;
    int64_t keys, all_keys; /* those that are valid, and those that are stored */
    int64_t key_width, value_width;
    bool is_causal;
    double scale;

    bool drops;
    uint64_t seed, call, threshold;
    double boost;
    int64_t first_head, all_heads; /* counted over the whole tensor's batches, and within one */
} tg_attention_problem;

#ifdef __cplusplus
extern "C" {
#endif

void tg_plan_attention(const tg_call *call, tg_attention_problem *problem);

#ifdef __cplusplus
}
#endif

/* The queries in a GPU's strip, and the scores that it holds unless one batch's strip has more. */
enum { TG_GPU_STRIP = 256, TG_GPU_MOST_SCORES = 1 << 25 };

/* So that a growing cache seldom brings a new shape of product. */
static inline int64_t tg_gpu_padded_keys(int64_t keys) {
    return tg_round_up(tg_max64(keys, 1), 64);
}

static inline int64_t tg_gpu_batches_at_once(int64_t batches, int64_t scores_of_one) {
    int64_t most = tg_max64(TG_GPU_MOST_SCORES / tg_max64(scores_of_one, 1), 1);
    return tg_ceil_div(batches, tg_ceil_div(batches, most));
}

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

/* The row-major number of a query's first weight among all the weights, for its random word. */
TG_INLINE uint64_t tg_first_weight(const tg_attention_problem *p, int64_t head, int64_t member,
                                   int64_t query) {
    int64_t in_whole = p->first_head + head / p->heads * p->all_heads + head % p->heads;
    return (uint64_t)((in_whole * p->members + member) * p->queries + query) *
           (uint64_t)p->all_keys;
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
