/* The arithmetic of attention on the CPU, which cpu.c includes once for each `real`. */
#include "ops/matmul/registers.h"

/* Dense rows, padded with zeros to whole vectors. */
typedef struct {
    real *data;
    int64_t width, pitch;
} TYPED(rows);

typedef struct {
    const tg_call *call;
    tg_attention_problem p;
    void (*multiply)(const TYPED(block_product) * product);
    TYPED(rows) k, v, dk, dv; /* of one head */
    TYPED(rows) q, y, dq;     /* of one strip */
    real *transposed;         /* q or dy */
    real *scores, *dscores, *keep_scales, *cap_slopes;
    _Alignas(64) real shares[STRIP]; /* one over the sum of a query's exponentials */
    _Alignas(64) real shifts[STRIP]; /* what was taken from its scores first */
} TYPED(scratch);

static void TYPED(load)(const TYPED(rows) * to, const tg_attention_problem *p, const tg_heads *from,
                        int64_t offset, int64_t count, real factor) {
    int64_t size = p->dtype == TG_BF16 ? 2 : sizeof(real);
    for (int64_t r = 0; r < count; r++, offset += from->row) {
        real *restrict row = to->data + r * to->pitch;
        if (r + ROWS_AHEAD < count) fetch_ahead(from, offset, to->width, size);
        if (p->dtype == TG_BF16)
            for (int64_t i = 0; i < to->width; i++)
                row[i] = factor * tg_bf16_to_float(((const uint16_t *)from->data)[offset + i]);
        else
            for (int64_t i = 0; i < to->width; i++)
                row[i] = factor * ((const real *)from->data)[offset + i];
        for (int64_t i = to->width; i < to->pitch; i++) row[i] = 0;
    }
}

/* Makes a head of keys or values available as dense rows. One that already lies that way, as in a
 * key-value cache, is used without a copy. Keys that no query sees are not read. */
static void TYPED(take_head)(TYPED(rows) * to, const tg_attention_problem *p, const tg_heads *from,
                             int64_t head) {
    if (p->dtype != TG_BF16 && from->row == to->pitch && to->width == to->pitch && from->data) {
        to->data = (real *)from->data + tg_heads_offset(p, from, head, 0, 0);
        return;
    }
    int64_t first = tg_first_visible_key(p, 0);
    const TYPED(rows) seen = {to->data + first * to->pitch, to->width, to->pitch};
    TYPED(load)(&seen, p, from, tg_heads_offset(p, from, head, 0, first), p->keys - first, 1);
}

/* The row of a head's keys, values or their gradients for one of the strip's keys. */
TG_INLINE real *TYPED(row_for)(const TYPED(rows) * keyed, const strip *s, int64_t key) {
    return keyed->data + (s->first_key + key) * keyed->pitch;
}

/* Each row is multiplied by its own factor, or if there are none by `factor`. */
static void TYPED(store)(const tg_heads *to, int64_t offset, const tg_attention_problem *p,
                         const TYPED(rows) * from, int64_t count, const real *factors,
                         real factor) {
    int64_t size = p->dtype == TG_BF16 ? 2 : sizeof(real);
    for (int64_t r = 0; r < count; r++, offset += to->row) {
        const real *restrict row = from->data + r * from->pitch;
        if (r + ROWS_AHEAD < count) fetch_ahead(to, offset, from->width, size);
        if (factors) factor = factors[r];
        if (p->dtype == TG_BF16)
            for (int64_t i = 0; i < from->width; i++)
                ((uint16_t *)to->data)[offset + i] = tg_float_to_bf16((float)(factor * row[i]));
        else
            for (int64_t i = 0; i < from->width; i++)
                ((real *)to->data)[offset + i] = factor * row[i];
    }
}

static void TYPED(clear)(const TYPED(rows) * rows, int64_t first, int64_t end) {
    memset(rows->data + first * rows->pitch, 0,
           (size_t)((end - first) * rows->pitch) * sizeof(real));
}

/* The scores of a lone query, as in generation. The usual layout would leave all lanes but one
 * idle, so here the lanes run along the head's width. */
static void TYPED(score_one)(const strip *s, real *scores, const TYPED(rows) * keyed,
                             const real *query) {
    for (int64_t key = 0; key < s->keys; key++) {
        TYPED(vector) terms = {0};
        for (int64_t i = 0; i < keyed->pitch; i += TG_LANES)
            terms += *(const TYPED(vector) *)(TYPED(row_for)(keyed, s, key) + i) *
                     *(const TYPED(vector) *)(query + i);
        real sum = 0;
#pragma omp simd reduction(+ : sum)
        for (int lane = 0; lane < TG_LANES; lane++) sum += terms[lane];
        *(TYPED(vector) *)(scores + key * STRIP) = (TYPED(vector)){0} + sum;
    }
}

/* scores = keyed queried^T */
static void TYPED(score)(TYPED(scratch) * self, const strip *s, real *scores,
                         const TYPED(rows) * keyed, const TYPED(rows) * queried) {
    if (s->queries == 1) {
        TYPED(score_one)(s, scores, keyed, queried->data);
        return;
    }
    int64_t columns = tg_round_up(s->queries, TG_LANES);
    TYPED(clear)(queried, s->queries, columns);
    for (int64_t query = 0; query < columns; query += TG_LANES)
        for (int64_t i = 0; i < queried->pitch; i += TG_LANES) TYPED(transpose_square)
    (self->transposed + i * STRIP + query, STRIP, queried->data + query * queried->pitch + i,
     queried->pitch);
    for (const band *b = s->bands; b < s->bands + s->band_count; b++)
        self->multiply(&(TYPED(block_product)){scores + b->first_key * STRIP + b->first_query,
                                               STRIP, TYPED(row_for)(keyed, s, b->first_key),
                                               keyed->pitch, 1, self->transposed + b->first_query,
                                               STRIP, b->keys, columns - b->first_query,
                                               keyed->pitch, false});
}

/* queried = weights^T keyed */
static void TYPED(sum_over_keys)(const TYPED(scratch) * self, const strip *s,
                                 const TYPED(rows) * queried, const real *weights,
                                 const TYPED(rows) * keyed) {
    if (s->band_count == 0) TYPED(clear)(queried, 0, s->queries);
    for (const band *b = s->bands; b < s->bands + s->band_count; b++)
        self->multiply(&(TYPED(block_product)){
            queried->data + b->first_query * queried->pitch, queried->pitch,
            weights + b->first_key * STRIP + b->first_query, 1, STRIP,
            TYPED(row_for)(keyed, s, b->first_key), keyed->pitch, s->queries - b->first_query,
            keyed->pitch, b->keys, b > s->bands});
}

/* keyed += weights queried */
static void TYPED(sum_over_queries)(const TYPED(scratch) * self, const strip *s,
                                    const TYPED(rows) * keyed, const real *weights,
                                    const TYPED(rows) * queried) {
    for (const band *b = s->bands; b < s->bands + s->band_count; b++)
        self->multiply(
            &(TYPED(block_product)){TYPED(row_for)(keyed, s, b->first_key), keyed->pitch,
                                    weights + b->first_key * STRIP + b->first_query, STRIP, 1,
                                    queried->data + b->first_query * queried->pitch, queried->pitch,
                                    b->keys, keyed->pitch, s->queries - b->first_query, true});
}

/* Bounds the scores by the soft cap, and keeps its derivative for the backward pass. */
static void TYPED(cap)(TYPED(scratch) * self, const strip *s) {
    real *restrict scores = self->scores;
    real *restrict cap_slopes = self->cap_slopes;
    const real cap = (real)self->p.soft_cap, inverse = (real)(1 / self->p.soft_cap);
    EACH_SCORE(s, scores[at] = real_tanh(scores[at] * inverse))
    if (self->p.is_gradient) EACH_SCORE(s, cap_slopes[at] = 1 - scores[at] * scores[at])
    EACH_SCORE(s, scores[at] *= cap)
}

/* Hides a key from the strip's queries in a range. */
TG_INLINE void TYPED(hide_key)(real *restrict scores, int64_t key, int from, int to) {
#pragma omp simd
    for (int query = 0; query < STRIP; query++)
        scores[key * STRIP + query] =
            query >= from && query < to ? -INFINITY : scores[key * STRIP + query];
}

/* Hides the keys before each query's window or example. What one query is too late for, so are all
 * that follow it. */
static void TYPED(hide_past)(TYPED(scratch) * self, const strip *s) {
    int64_t key = 0;
    for (int query = 1; query < s->queries; query++) {
        int64_t first = tg_first_key_in_example(&self->p, s->batch, s->first_query + query);
        for (; key < first - s->first_key; key++) TYPED(hide_key)(self->scores, key, query, STRIP);
    }
}

static void TYPED(hide_future)(TYPED(scratch) * self, const strip *s) {
    const tg_attention_problem *p = &self->p;
    for (int64_t key = tg_end_of_visible_keys(p, s->first_query) - s->first_key; key < s->keys;
         key++) {
        int64_t too_early = tg_first_query_to_see(p, s->first_key + key) - s->first_query;
        TYPED(hide_key)(self->scores, key, 0, (int)too_early);
    }
}

static void TYPED(hide)(TYPED(scratch) * self, const strip *s) {
    const tg_attention_problem *p = &self->p;
    real *restrict scores = self->scores;
    if (p->window || p->is_packed) TYPED(hide_past)(self, s);
    TYPED(hide_future)(self, s);
    for (int64_t query = 0; query < s->queries && p->mask.data; query++) {
        const uint8_t *shown =
            (const uint8_t *)p->mask.data +
            tg_heads_offset(p, &p->mask, s->head, s->member, s->first_query + query);
        for (int64_t key = 0; key < s->keys; key++)
            if (!shown[(s->first_key + key) * p->mask.column])
                scores[key * STRIP + query] = -INFINITY;
    }
}

/* exp(x), or 0 where that is too small to count, since a subnormal would slow the products down. */
TG_INLINE real TYPED(exponential)(real x) {
    const real lowest = sizeof(real) == sizeof(float) ? -60 : -600;
    real result = real_exp(x < lowest ? lowest : x);
    return x < lowest ? 0 : result;
}

/* Leaves the softmax as two factors: the exponentials in `scores`, and one over each query's sum of
 * them in `shares`. The forward pass can then scale its few results and not its many weights. */
static void TYPED(exponentiate)(TYPED(scratch) * self, const strip *s) {
    real *restrict scores = self->scores;
    _Alignas(64) real largest[STRIP];
    _Alignas(64) real sums[STRIP] = {0};
    for (int query = 0; query < STRIP; query++) largest[query] = -INFINITY;
    EACH_SCORE(s, largest[query] = scores[at] > largest[query] ? scores[at] : largest[query])
    for (int query = 0; query < STRIP; query++)
        largest[query] = largest[query] == -INFINITY ? 0 : largest[query];
    EACH_SCORE(s, sums[query] += scores[at] = TYPED(exponential)(scores[at] - largest[query]))
    for (int query = 0; query < STRIP; query++)
        self->shares[query] = sums[query] == 0 ? 0 : 1 / sums[query];
    memcpy(self->shifts, largest, sizeof largest);
}

/* Fills `keep_scales` with what dropout multiplies each weight by, for a multiple of four keys. A
 * query's weights may start anywhere in a block of four random words, so each query keeps the bits
 * of two consecutive blocks in a sliding window. */
static void TYPED(draw_keep_scales)(TYPED(scratch) * self, const strip *s) {
    const tg_attention_problem p = self->p;
    real *restrict keep_scales = self->keep_scales;
    uint64_t blocks[STRIP];
    uint32_t skipped[STRIP];
    uint32_t windows[STRIP] = {0};
    for (int query = 0; query < STRIP; query++) {
        uint64_t first = tg_first_weight(&p, s->head, s->member, s->first_query + query) +
                         (uint64_t)s->first_key;
        blocks[query] = first / 4;
        skipped[query] = first % 4;
    }
    for (int64_t key = -4; key < s->keys; key += 4) {
        for (int query = 0; query < STRIP; query++)
            windows[query] = windows[query] >> 4 | tg_kept_in_block(&p, blocks[query]++) << 4;
        for (int w = 0; w < 4 && key >= 0; w++)
            for (int query = 0; query < STRIP; query++)
                keep_scales[(key + w) * STRIP + query] =
                    windows[query] >> (skipped[query] + w) & 1 ? (real)p.keep_scale : 0;
    }
}

static int64_t TYPED(offset_of)(const TYPED(scratch) * self, const tg_heads *x, const strip *s) {
    return tg_heads_offset(&self->p, x, s->head, s->member, s->first_query);
}

static void TYPED(weigh)(TYPED(scratch) * self, const strip *s) {
    const tg_attention_problem *p = &self->p;
    TYPED(load)(&self->q, p, &p->q, TYPED(offset_of)(self, &p->q, s), s->queries, (real)p->scale);
    TYPED(score)(self, s, self->scores, &self->k, &self->q);
    if (p->soft_cap != 0) TYPED(cap)(self, s);
    TYPED(hide)(self, s);
    TYPED(exponentiate)(self, s);
    if (p->drops) TYPED(draw_keep_scales)(self, s);
}

static void TYPED(drop)(const TYPED(scratch) * self, const strip *s, real *restrict weights) {
    const real *restrict keep_scales = self->keep_scales;
    if (self->p.drops) EACH_SCORE(s, weights[at] *= keep_scales[at])
}

static void TYPED(check_first_keys)(TYPED(scratch) * self, const strip *s) {
    const tg_attention_problem *p = &self->p;
    for (int64_t query = s->first_query; query < s->first_query + s->queries; query++) {
        if (!tg_has_bad_first_key(p, s->batch, query)) continue;
        tg_call_fault(self->call, tg_number_of_query(p, s->batch, query),
                      tg_given_first_key(p, s->batch, query));
        self->shares[query - s->first_query] = NAN;
    }
}

static void TYPED(forward)(TYPED(scratch) * self, const strip *s) {
    const tg_attention_problem *p = &self->p;
    if (p->is_packed) TYPED(check_first_keys)(self, s);
    TYPED(drop)(self, s, self->scores);
    TYPED(sum_over_keys)(self, s, &self->y, self->scores, &self->v);
    TYPED(store)(&p->y, TYPED(offset_of)(self, &p->y, s), p, &self->y, s->queries, self->shares, 1);
    real *logsumexp = (real *)p->logsumexp.data + TYPED(offset_of)(self, &p->logsumexp, s);
    for (int64_t query = 0; query < s->queries; query++) {
        real share = self->shares[query];
        logsumexp[query * p->logsumexp.row] =
            share == 0 ? 0 : self->shifts[query] - real_log(share);
    }
}

static void TYPED(backward)(TYPED(scratch) * self, const strip *s) {
    const tg_attention_problem *p = &self->p;
    real *weights = self->scores;
    real *slopes = self->dscores;
    TYPED(load)(&self->y, p, &p->dy, TYPED(offset_of)(self, &p->dy, s), s->queries, 1);
    TYPED(score)(self, s, slopes, &self->v, &self->y);
    TYPED(drop)(self, s, slopes);
    _Alignas(64) real means[STRIP] = {0};
    EACH_SCORE(s, means[query] += (weights[at] *= self->shares[query]) * slopes[at])
    EACH_SCORE(s, slopes[at] = weights[at] * (slopes[at] - means[query]))
    if (p->soft_cap != 0) EACH_SCORE(s, slopes[at] *= self->cap_slopes[at])
    TYPED(drop)(self, s, weights);
    TYPED(sum_over_queries)(self, s, &self->dv, weights, &self->y);
    TYPED(sum_over_queries)(self, s, &self->dk, slopes, &self->q);
    TYPED(sum_over_keys)(self, s, &self->dq, slopes, &self->k);
    TYPED(store)
    (&p->dq, TYPED(offset_of)(self, &p->dq, s), p, &self->dq, s->queries, NULL, (real)p->scale);
}

/* Returns how many elements of workspace are needed, and points the buffers into `memory` if that
 * is given. */
static int64_t TYPED(lay_out)(TYPED(scratch) * self, real *memory, bool is_gradient) {
    const tg_attention_problem *p = &self->p;
    int64_t key_pitch = tg_round_up(p->key_width, TG_LANES);
    int64_t value_pitch = tg_round_up(p->value_width, TG_LANES);
    self->k = self->dk = self->q = self->dq = (TYPED(rows)){NULL, p->key_width, key_pitch};
    self->v = self->dv = self->y = (TYPED(rows)){NULL, p->value_width, value_pitch};
    /* Sized for all the stored keys and not just the valid ones, so that the workspace does not
     * grow as a key-value cache fills. */
    int64_t keys = tg_round_up(p->all_keys, 4);
    int64_t scores = tg_round_up(tg_most_visible_keys(p, STRIP), 4) * STRIP;
    const struct {
        real **data;
        int64_t count;
    } parts[] = {{&self->k.data, keys * key_pitch},
                 {&self->v.data, keys * value_pitch},
                 {&self->dk.data, is_gradient * keys * key_pitch},
                 {&self->dv.data, is_gradient * keys * value_pitch},
                 {&self->q.data, STRIP * key_pitch},
                 {&self->dq.data, STRIP * key_pitch},
                 {&self->y.data, STRIP * value_pitch},
                 {&self->transposed, STRIP * tg_max64(key_pitch, value_pitch)},
                 {&self->scores, scores},
                 {&self->dscores, is_gradient * scores},
                 {&self->keep_scales, p->drops * scores},
                 {&self->cap_slopes, is_gradient && p->soft_cap != 0 ? scores : 0}};
    int64_t used = 0;
    for (int i = 0; i < TG_COUNT_OF(parts); used += parts[i++].count)
        if (memory) *parts[i].data = memory + used;
    return used;
}

static bool TYPED(attend)(const tg_call *call, void (*multiply)(const TYPED(block_product) *)) {
    TYPED(scratch) self = {.call = call, .multiply = multiply};
    const tg_attention_problem *p = &self.p;
    tg_describe_attention(call, &self.p);
    bool is_gradient = p->is_gradient;
    real *memory =
        tg_call_workspace(call, TYPED(lay_out)(&self, NULL, is_gradient) * (int64_t)sizeof(real));
    if (!memory) return false;
    TYPED(lay_out)(&self, memory, is_gradient);

    for (int64_t head = 0; head < p->batches * p->heads; head++) {
        TYPED(take_head)(&self.k, p, &p->k, head);
        TYPED(take_head)(&self.v, p, &p->v, head);
        if (is_gradient) {
            TYPED(clear)(&self.dk, 0, p->all_keys);
            TYPED(clear)(&self.dv, 0, p->all_keys);
        }
        for (int64_t member = 0; member < p->members; member++) {
            for (int64_t first = 0; first < p->queries; first += STRIP) {
                strip s = strip_at(p, head, member, first);
                TYPED(weigh)(&self, &s);
                (is_gradient ? TYPED(backward) : TYPED(forward))(&self, &s);
            }
        }
        if (!is_gradient) continue;
        TYPED(store)
        (&p->dk, tg_heads_offset(p, &p->dk, head, 0, 0), p, &self.dk, p->all_keys, NULL, 1);
        TYPED(store)
        (&p->dv, tg_heads_offset(p, &p->dv, head, 0, 0), p, &self.dv, p->all_keys, NULL, 1);
    }
    return true;
}
