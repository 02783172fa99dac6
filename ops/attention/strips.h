/* The plain path on a GPU. cuBLASLt multiplies a strip of queries by the keys, for many heads at
 * once, and a kernel of ours turns the scores into weights. */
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

/* Turns a strip's scores into weights. The account passes one that only lists the launch. */
typedef bool (*tg_strip_weigher)(tg_launcher *launcher, const tg_strip *strip);

bool tg_attend_in_strips(tg_launcher *launcher, const tg_attention_problem *p,
                         tg_strip_weigher weigh);

/* The weigher that launches. */
bool tg_weigh_strip(tg_launcher *launcher, const tg_strip *strip);

#ifdef __cplusplus
}
#endif

#endif
