/* Attention's plain path on a GPU (strips.h). cuBLASLt wants one stride between the matrices of a
 * batched product, so the operands are first packed head by head. The query heads that share a key
 * head become further rows of one matrix. */
#include "ops/attention/strips.h"

/* STRIP is the queries in a strip. As many of the call's batches go at once as keep a strip's
 * scores within MOST_SCORES, but at least one. */
enum { STRIP = 256, MOST_SCORES = 1 << 25, WIDTH_GRAIN = 8, KEY_GRAIN = 64 };

/* Works through a call some batches at a time. */
typedef struct {
    tg_launcher *launcher;
    tg_strip_kernels kernels;
    const tg_attention_problem *p;
    int64_t first_batch, batches;
    int64_t first_key; /* of the packed k and v, which leave out the keys that no query sees */
    tg_matrices q, k, v, y, dq, dk, dv, scores, weights, dweights, dscores; /* y may be dy */
} strip_state;

/* The count of keys is rounded up, so that a growing key-value cache seldom brings a new shape of
 * product. */
static int64_t padded_keys(int64_t keys) {
    return tg_round_up(tg_max64(keys, 1), KEY_GRAIN);
}

/* The first key that is multiplied with the queries from this one on. */
static int64_t first_key_for(const tg_attention_problem *p, int64_t query) {
    return tg_first_visible_key(p, query) / KEY_GRAIN * KEY_GRAIN;
}

/* The most keys that are multiplied with so many consecutive queries. */
static int64_t most_keys_for(const tg_attention_problem *p, int64_t queries) {
    return padded_keys(tg_min64(tg_most_visible_keys(p, queries) + KEY_GRAIN - 1, p->all_keys));
}

static int64_t heads_of(const strip_state *self) {
    return self->batches * self->p->heads;
}

typedef struct {
    char *memory; /* NULL while the bytes are only counted */
    int64_t heads, used;
} bump_allocator;

static tg_matrices take(bump_allocator *from, tg_dtype dtype, int64_t rows, int64_t columns) {
    int64_t pitch = tg_round_up(columns, WIDTH_GRAIN);
    tg_matrices m = {from->memory ? from->memory + from->used : NULL,
                     dtype,
                     {rows, columns, pitch, 1},
                     rows * pitch};
    from->used +=
        tg_round_up(from->heads * m.batch_stride * (int64_t)tg_dtype_size(dtype), TG_ALIGNMENT);
    return m;
}

/* Returns how many bytes of workspace are needed, and points the matrices into `memory` if that is
 * given. */
static int64_t lay_out(strip_state *self, char *memory, int64_t strip_rows, int64_t columns) {
    const tg_attention_problem *p = self->p;
    tg_dtype wide = p->dtype == TG_F64 ? TG_F64 : TG_F32;
    int64_t keys = most_keys_for(p, p->queries);
    bump_allocator all = {memory, heads_of(self), 0};
    self->q = take(&all, p->dtype, p->queries * p->members, p->key_width);
    self->y = take(&all, p->dtype, p->queries * p->members, p->value_width);
    self->k = take(&all, p->dtype, keys, p->key_width);
    self->v = take(&all, p->dtype, keys, p->value_width);
    self->scores = take(&all, wide, strip_rows, columns);
    self->weights = p->dtype == wide ? self->scores : take(&all, p->dtype, strip_rows, columns);
    if (!p->is_gradient) return all.used;
    self->dq = take(&all, p->dtype, p->queries * p->members, p->key_width);
    self->dk = take(&all, wide, padded_keys(p->all_keys), p->key_width);
    self->dv = take(&all, wide, padded_keys(p->all_keys), p->value_width);
    self->dweights = take(&all, wide, strip_rows, columns);
    self->dscores = p->dtype == wide ? self->dweights : take(&all, p->dtype, strip_rows, columns);
    return all.used;
}

static bool clear(const strip_state *self, const tg_matrices *m) {
    tg_repacking from_nothing = {tg_some_rows(*m, 0, 0), *m, .batches = heads_of(self)};
    return m->shape.columns == 0 || self->launcher->repack(self->launcher, &from_nothing);
}

typedef enum { UNPACK, PACK } direction;

static bool move(const strip_state *self, direction way, const tg_heads *x,
                 const tg_matrices *packed, int64_t members, int64_t rows) {
    const tg_attention_problem *p = self->p;
    const int64_t dims[] = {self->batches, p->heads, members, rows, packed->shape.columns};
    if (tg_product(dims, 5) == 0) return true;
    int64_t pitch = packed->shape.row_stride;
    const int64_t outside[] = {x->batch, x->head, x->member, x->row, 1};
    const int64_t inside[] = {p->heads * packed->batch_stride, packed->batch_stride, pitch,
                              members * pitch, 1};
    char *first = (char *)x->data + self->first_batch * x->batch * (int64_t)tg_dtype_size(p->dtype);
    const tg_view views[] = {{first, p->dtype, 5, dims, .strides = outside},
                             {packed->data, packed->dtype, 5, dims, .strides = inside}};
    return tg_launch_cast(self->launcher, &views[way == PACK], &views[way != PACK]);
}

/* Packs the valid keys or values from `first_key` on. */
static bool pack_keyed(const strip_state *self, tg_heads x, const tg_matrices *packed) {
    const tg_attention_problem *p = self->p;
    if (x.data)
        x.data = (char *)x.data + self->first_key * x.row * (int64_t)tg_dtype_size(p->dtype);
    return move(self, PACK, &x, packed, 1, p->keys - self->first_key);
}

/* A sum over queries goes on from that of the strips before. */
static bool multiply(const strip_state *self, const tg_strip *s, tg_strip_sum sum, tg_matrices a,
                     tg_matrices b, tg_matrices c) {
    const tg_gemm gemm = {
        a, b, c, heads_of(self), s->p.dtype, .accumulates = sum == TG_OVER_QUERIES};
    return s->p.is_packed ? self->kernels.multiply_packed(self->launcher, s, sum, &gemm)
                          : tg_launch_gemm(self->launcher, &gemm);
}

static tg_matrices scored(const tg_matrices *m, const tg_strip *s) {
    int64_t rows = s->queries * s->p.members;
    return (tg_matrices){m->data, m->dtype, {rows, s->columns, s->columns, 1}, rows * s->columns};
}

static tg_matrices queried(const tg_matrices *m, const tg_strip *s) {
    return tg_some_rows(*m, s->first_query * s->p.members, s->queries * s->p.members);
}

/* The strip's rows of a matrix whose first row is that of `first_key`. */
static tg_matrices keyed(const tg_matrices *m, int64_t first_key, const tg_strip *s) {
    return tg_some_rows(*m, s->first_key - first_key, s->columns);
}

static bool attend_strip(const strip_state *self, int64_t first, int64_t queries) {
    const tg_attention_problem *p = self->p;
    int64_t first_key = first_key_for(p, first);
    const tg_strip s = {.p = *p,
                        .first_head = self->first_batch * p->heads,
                        .first_query = first,
                        .queries = queries,
                        .first_key = first_key,
                        .rows = heads_of(self) * queries * p->members,
                        .columns =
                            padded_keys(tg_end_of_visible_keys(p, first + queries - 1) - first_key),
                        .scores = self->scores.data,
                        .dweights = self->dweights.data,
                        .weights = self->weights.data,
                        .dscores = self->dscores.data};
    tg_matrices q = queried(&self->q, &s), y = queried(&self->y, &s);
    tg_matrices k = keyed(&self->k, self->first_key, &s), v = keyed(&self->v, self->first_key, &s);
    tg_matrices weights = scored(&self->weights, &s), dscores = scored(&self->dscores, &s);
    if (!multiply(self, &s, TG_OVER_WIDTH, q, tg_transposed(k), scored(&self->scores, &s)))
        return false;
    if (!p->is_gradient)
        return self->kernels.weigh(self->launcher, &s) &&
               multiply(self, &s, TG_OVER_KEYS, weights, v, y);
    return multiply(self, &s, TG_OVER_WIDTH, y, tg_transposed(v), scored(&self->dweights, &s)) &&
           self->kernels.weigh(self->launcher, &s) &&
           multiply(self, &s, TG_OVER_QUERIES, tg_transposed(weights), y,
                    keyed(&self->dv, 0, &s)) &&
           multiply(self, &s, TG_OVER_QUERIES, tg_transposed(dscores), q,
                    keyed(&self->dk, 0, &s)) &&
           multiply(self, &s, TG_OVER_KEYS, dscores, k, queried(&self->dq, &s));
}

static bool attend_batches(const strip_state *self) {
    const tg_attention_problem *p = self->p;
    bool is_padded = p->keys != padded_keys(p->keys);
    bool ok = (!is_padded || (clear(self, &self->k) && clear(self, &self->v))) &&
              pack_keyed(self, p->k, &self->k) && pack_keyed(self, p->v, &self->v) &&
              move(self, PACK, &p->q, &self->q, p->members, p->queries);
    if (p->is_gradient)
        ok = ok && move(self, PACK, &p->dy, &self->y, p->members, p->queries) &&
             clear(self, &self->dk) && clear(self, &self->dv);
    for (int64_t first = 0; first < p->queries && p->members > 0 && ok; first += STRIP)
        ok = attend_strip(self, first, tg_min64(STRIP, p->queries - first));
    if (!p->is_gradient) return ok && move(self, UNPACK, &p->y, &self->y, p->members, p->queries);
    return ok && move(self, UNPACK, &p->dq, &self->dq, p->members, p->queries) &&
           move(self, UNPACK, &p->dk, &self->dk, 1, p->all_keys) &&
           move(self, UNPACK, &p->dv, &self->dv, 1, p->all_keys);
}

bool tg_attend_in_strips(tg_launcher *launcher, const tg_attention_problem *p,
                         tg_strip_kernels kernels) {
    if (p->batches == 0) return true;
    int64_t queries = tg_min64(STRIP, p->queries);
    int64_t strip_rows = queries * p->members, columns = most_keys_for(p, queries);
    /* With a short window, the packed operands outweigh the scores, so all their keys count. */
    int64_t keys = most_keys_for(p, p->queries);
    int64_t most = tg_max64(MOST_SCORES / tg_max64(p->heads * strip_rows * keys, 1), 1);
    strip_state self = {launcher, kernels, p,
                        .batches = tg_ceil_div(p->batches, tg_ceil_div(p->batches, most)),
                        .first_key = first_key_for(p, 0)};
    char *memory =
        launcher->workspace(launcher, TG_FOR_KERNEL, lay_out(&self, NULL, strip_rows, columns));
    if (!memory) return false;
    lay_out(&self, memory, strip_rows, columns);
    for (; self.first_batch < p->batches; self.first_batch += self.batches) {
        self.batches = tg_min64(self.batches, p->batches - self.first_batch);
        if (!attend_batches(&self)) return false;
    }
    return true;
}
