/* Attention on the CPU. It takes a *strip* of 64 queries at a time, so that their scores stay in
 * the cache and memory is linear in the sequence. The arithmetic is in cpu_typed.h.
 *
 * Scores are held with a row for each key and a column for each query of the strip. A softmax then
 * runs down the lanes of vectors, and keys and values are used without being transposed. */
#include "ops/attention/attention.h"
#include "ops/onednn/onednn.h"
#include "ops/real_math.h"

enum { STRIP = 64, BAND = 16, ROWS_AHEAD = 16 };

/* A band is a range of keys, with the first of the strip's queries that may see any of them. A
 * strip's bands follow the causal diagonal like a staircase, and nothing beyond it is computed. */
typedef struct {
    int64_t first_key, keys, first_query;
} band;

typedef struct {
    int64_t batch, head, member, first_query, queries; /* `head` counts through all batches */
    /* The keys that any of its queries sees. Bands and scores count keys from the first of them. */
    int64_t first_key, keys;
    int band_count;
    band bands[STRIP / BAND];
} strip;

static strip strip_at(const tg_attention_problem *p, int64_t head, int64_t member, int64_t first) {
    int64_t batch = head / p->heads;
    strip s = {batch,
               head,
               member,
               first,
               .queries = tg_min64(STRIP, p->queries - first),
               .first_key = tg_first_key_in_example(p, batch, first)};
    for (int64_t query = 0; query < s.queries; query += BAND) {
        int64_t end =
            tg_end_of_visible_keys(p, first + tg_min64(query + BAND, s.queries) - 1) - s.first_key;
        if (end == s.keys) continue;
        /* The first band has every query, so that its products start all the sums. */
        s.bands[s.band_count] = (band){s.keys, end - s.keys, s.band_count ? query : 0};
        s.band_count++;
        s.keys = end;
    }
    return s;
}

/* Prefetches a later row. A head's rows are short and far apart, a pattern that the processor's own
 * prefetcher misses. */
TG_INLINE void fetch_ahead(const tg_heads *x, int64_t offset, int64_t width, int64_t size) {
    const char *row = (const char *)x->data + (offset + ROWS_AHEAD * x->row) * size;
    for (int64_t at = 0; at < width * size; at += 64) __builtin_prefetch(row + at, 0, 2);
}

/* Runs a statement for each score of the strip, padded to whole vectors of queries: it is at `at`,
 * in the row `key` and the column `query`. */
#define EACH_SCORE(s, statement)                                                                   \
    for (const band *b = (s)->bands; b < (s)->bands + (s)->band_count; b++)                        \
        for (int64_t key = b->first_key; key < b->first_key + b->keys; key++)                      \
            for (int64_t left = b->first_query; left < (s)->queries; left += TG_LANES)             \
                _Pragma("omp simd") for (int64_t lane = 0; lane < TG_LANES; lane++) {              \
                    int64_t query = left + lane;                                                   \
                    int64_t at = key * STRIP + query;                                              \
                    statement;                                                                     \
                }

#define TG_TYPED_SOURCE "ops/attention/cpu_typed.h"
#include "ops/each_real.h"

#ifdef __AVX512F__
#include "ops/matmul/bf16_pairs.h"
#endif

static bool attend(const tg_call *call) {
    const tg_view *q = &call->inputs[0];
    if (q->dtype == TG_F64) return attend_f64(call, multiply_blocks_f64);
#ifdef __AVX512F__
    /* The bf16 instructions need the keys and values rounded first, which a few queries would not
     * repay. */
    if (q->dims[3] >= BAND && tg_dnn_factor_dtype(call, q->dtype) == TG_BF16)
        return attend_f32(call, tg_multiply_in_pairs);
#endif
    return attend_f32(call, multiply_blocks_f32);
}

TG_CPU_KERNEL(attention) {
    return attend(call);
}

TG_CPU_KERNEL(attention_gradient) {
    return attend(call);
}
