/* The plain path on a GPU. cuBLASLt multiplies a strip of queries by the keys, for many heads at
 * once, and a kernel of ours turns the scores into weights. In a packed call the products are ours
 * too, since only the card knows which of their blocks lie between examples. */
#ifndef TG_OPS_ATTENTION_STRIPS_H
#define TG_OPS_ATTENTION_STRIPS_H

#include "ops/attention/attention.h"
#include "ops/matmul/launcher.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One strip's scores. Its rows count through heads, queries and members, and each has `columns`
 * elements, for the keys from `first_key` on. `scores` and `dweights` are inputs in the wide type;
 * `weights` and `dscores` are results in the operands' own. */
typedef struct {
    tg_attention_problem p;
    int64_t first_head, first_query, queries, first_key, rows, columns;
    const void *scores, *dweights;
    void *weights, *dscores;
} tg_strip;

/* What a product sums over. That tells which of its matrices has the shape of the scores: C, A, or
 * A transposed. */
typedef enum { TG_OVER_WIDTH, TG_OVER_KEYS, TG_OVER_QUERIES } tg_strip_sum;

/* Our own kernels. The account passes functions that only list the launches. */
typedef struct {
    bool (*weigh)(tg_launcher *launcher, const tg_strip *strip);
    bool (*multiply_packed)(tg_launcher *launcher, const tg_strip *strip, tg_strip_sum sum,
                            const tg_gemm *gemm);
} tg_strip_kernels;

bool tg_attend_in_strips(tg_launcher *launcher, const tg_attention_problem *p,
                         tg_strip_kernels kernels);

/* The functions that launch. */
bool tg_weigh_strip(tg_launcher *launcher, const tg_strip *strip);
bool tg_multiply_packed_strip(tg_launcher *launcher, const tg_strip *strip, tg_strip_sum sum,
                              const tg_gemm *gemm);

#ifdef __cplusplus
}
#endif

/* A packed call takes each head's scores in square blocks of this side. */
enum { TG_STRIP_BLOCK = 64 };

/* The columns that are neither written nor read in a row of one head's scores: the whole blocks
 * before the example of the first query in the row's block. */
TG_INLINE int64_t tg_skipped_columns(const tg_strip *s, int64_t batch, int64_t row) {
    if (!s->p.is_packed) return 0;
    int64_t query = s->first_query + row / TG_STRIP_BLOCK * TG_STRIP_BLOCK / s->p.members;
    int64_t hidden = tg_first_key_in_example(&s->p, batch, query) - s->first_key;
    return hidden / TG_STRIP_BLOCK * TG_STRIP_BLOCK;
}

#endif
