/* cuBLASLt multiplies a strip of queries by the keys, for many heads at once, and a kernel of ours
 * turns the scores into weights. The library wants one stride between matrices, so the operands are
 * first packed head by head. A group's members become further rows of their key head. */
#include "ops/attention/attention.h"
#include "ops/attention/fused.h"
#include "ops/cuda/cast.cuh"
#include "ops/cuda/softmax.cuh"
#include "ops/matmul/gemm.h"

namespace {

constexpr int64_t STRIP = TG_GPU_STRIP;

constexpr int64_t WIDTH_GRAIN = 8;

/* Its rows count through heads, queries and members, and each has `columns` elements. */
struct strip {
    tg_attention_problem p;
    int64_t first_head, first_query, queries, rows, columns;
    const void *scores, *dweights;
    tg_elements weights, dscores;
};

template <typename real> struct score_row {
    const strip &s;
    int64_t start, visible = 0;
    const uint8_t *mask = nullptr;
    uint64_t first_weight = 0;

    __device__ score_row(const strip &of, int64_t row) : s(of), start(row * of.columns) {
        if (row >= s.rows) return;
        int64_t member = row % s.p.members;
        int64_t query = s.first_query + row / s.p.members % s.queries;
        int64_t head = s.first_head + row / s.p.members / s.queries;
        visible = tg_visible_keys(&s.p, query);
        first_weight = tg_first_weight(&s.p, head, member, query);
        if (s.p.mask.data)
            mask = (const uint8_t *)s.p.mask.data +
                   tg_heads_offset(&s.p, &s.p.mask, head, member, query);
    }

    __device__ tg_pack<real> scores(tg_span span) const {
        tg_pack<real> x = tg_load((const real *)s.scores + start, span);
        TG_FOR_EACH_LANE(l, TG_LANES) {
            int64_t key = span.offset + l;
            bool is_seen = key < visible && (!mask || mask[key * s.p.mask.column]);
            x.at[l] = is_seen ? x.at[l] * (real)s.p.scale : -INFINITY;
        }
        return x;
    }

    /* What dropout multiplies the weights by. They may straddle two blocks of random words. */
    __device__ tg_pack<real> boosts(tg_span span) const {
        if (!s.p.drops) return {1, 1, 1, 1};
        uint64_t first = first_weight + (uint64_t)span.offset;
        uint32_t window = tg_kept_in_block(&s.p, first / 4);
        if (first % 4) window |= tg_kept_in_block(&s.p, first / 4 + 1) << 4;
        tg_pack<real> result;
        TG_FOR_EACH_LANE(l, TG_LANES) {
            result.at[l] = window >> (first % 4 + l) & 1 ? (real)s.p.boost : 0;
        }
        return result;
    }
};

/* The results may be the inputs' own memory: a member writes only what it alone reads. */
template <typename real, bool is_gradient> __global__ void weigh(TG_PARAMETER strip s) {
    TG_FOR_EACH_ROW(number, s.rows) {
        score_row<real> row(s, number);
        tg_running_softmax<real> softmax;
        TG_FOR_EACH_SPAN(span, row.visible) softmax.add(row.scores(span), span.count);
        softmax.join_team();
        real share = softmax.total == 0 ? 0 : 1 / softmax.total;
        auto weight_of = [&](real score) { return real_exp(score - softmax.shift()) * share; };

        real mean = 0;
        if constexpr (is_gradient) {
            TG_FOR_EACH_SPAN(span, row.visible) {
                tg_pack<real> x = row.scores(span), boosts = row.boosts(span);
                tg_pack<real> slopes = tg_load((const real *)s.dweights + row.start, span);
                TG_FOR_EACH_LANE(l, TG_LANES) {
                    mean += weight_of(x.at[l]) * boosts.at[l] * slopes.at[l];
                }
            }
            mean = tg_team_sum(mean);
        }
        if (number >= s.rows) continue;
        TG_FOR_EACH_SPAN(span, s.columns) {
            tg_pack<real> weights = {}, slopes = {};
            if (span.offset < row.visible) {
                weights = tg_map<real>(row.scores(span), weight_of);
                tg_pack<real> boosts = row.boosts(span);
                if (is_gradient) slopes = tg_load((const real *)s.dweights + row.start, span);
                TG_FOR_EACH_LANE(l, TG_LANES) {
                    slopes.at[l] =
                        (real)s.p.scale * weights.at[l] * (boosts.at[l] * slopes.at[l] - mean);
                    weights.at[l] *= boosts.at[l];
                }
            }
            tg_span place = {row.start + span.offset, 1, span.count};
            tg_store_as(s.weights, place, weights);
            if (is_gradient) tg_store_as(s.dscores, place, slopes);
        }
    }
}

/* Works through a call some batches at a time. */
struct attender {
    const tg_call *call;
    tg_attention_problem p;
    bool is_gradient;
    tg_dtype wide;
    int64_t first_batch, batches;
    tg_matrices q, k, v, y, dq, dk, dv, scores, weights, dweights, dscores;

    int64_t heads() const {
        return batches * p.heads;
    }

    int64_t bytes_of(const tg_matrices &m) const {
        return heads() * m.batch_stride * (int64_t)tg_dtype_size(m.dtype);
    }

    /* Returns the bytes needed, and shares them out if `memory` is given. */
    int64_t lay_out(char *memory, int64_t strip_rows, int64_t keys) {
        int64_t used = 0;
        auto take = [&](tg_dtype dtype, int64_t rows, int64_t columns) {
            int64_t pitch = tg_round_up(columns, WIDTH_GRAIN);
            tg_matrices m = {
                memory ? memory + used : nullptr, dtype, {rows, columns, pitch, 1}, rows * pitch};
            used += tg_round_up(bytes_of(m), 256);
            return m;
        };
        q = take(p.dtype, p.queries * p.members, p.key_width);
        y = take(p.dtype, p.queries * p.members, p.value_width);
        k = take(p.dtype, keys, p.key_width);
        v = take(p.dtype, keys, p.value_width);
        scores = take(wide, strip_rows, keys);
        weights = p.dtype == wide ? scores : take(p.dtype, strip_rows, keys);
        if (!is_gradient) return used;
        dq = take(p.dtype, p.queries * p.members, p.key_width);
        dk = take(wide, keys, p.key_width);
        dv = take(wide, keys, p.value_width);
        dweights = take(wide, strip_rows, keys);
        dscores = p.dtype == wide ? dweights : take(p.dtype, strip_rows, keys);
        return used;
    }

    bool clear(const tg_matrices &m) const {
        return tg_cuda_succeeded(
            call, cudaMemsetAsync(m.data, 0, (size_t)bytes_of(m), tg_stream_of(call)));
    }

    bool move(const tg_heads &x, const tg_matrices &packed, int64_t members, int64_t rows,
              bool packs) const {
        const int64_t dims[] = {batches, p.heads, members, rows, packed.shape.columns};
        if (tg_product(dims, 5) == 0) return true;
        int64_t pitch = packed.shape.row_stride;
        const int64_t outside[] = {x.batch, x.head, x.member, x.row, 1};
        const int64_t inside[] = {p.heads * packed.batch_stride, packed.batch_stride, pitch,
                                  members * pitch, 1};
        char *first = (char *)x.data + first_batch * x.batch * (int64_t)tg_dtype_size(p.dtype);
        tg_view views[] = {{first, p.dtype, 5, dims, outside, nullptr, nullptr},
                           {packed.data, packed.dtype, 5, dims, inside, nullptr, nullptr}};
        return tg_cuda_cast(call, views[packs], views[!packs]);
    }

    bool multiply(tg_matrices a, tg_matrices b, tg_matrices c, bool accumulates = false) const {
        tg_gemm gemm = {a, b, c, heads(), p.dtype, nullptr, accumulates, false};
        return tg_gpu_gemm(call, &gemm);
    }

    bool attend_strip(int64_t first, int64_t queries) const {
        int64_t rows = queries * p.members;
        int64_t columns = tg_gpu_padded_keys(tg_visible_keys(&p, first + queries - 1));
        auto queried = [&](const tg_matrices &m) {
            return tg_some_rows(m, first * p.members, rows);
        };
        auto keyed = [&](const tg_matrices &m) { return tg_some_rows(m, 0, columns); };
        auto scored = [&](const tg_matrices &m) {
            return tg_matrices{m.data, m.dtype, {rows, columns, columns, 1}, rows * columns};
        };
        strip s = {p,
                   first_batch * p.heads,
                   first,
                   queries,
                   heads() * rows,
                   columns,
                   scores.data,
                   dweights.data,
                   {weights.data, p.dtype},
                   {dscores.data, p.dtype}};
        tg_grid grid = tg_teams_for(s.rows, columns / TG_LANES);
        if (!multiply(queried(q), tg_transposed(keyed(k)), scored(scores))) return false;
        if (!is_gradient)
            return tg_launch(call, wide == TG_F64 ? weigh<double, false> : weigh<float, false>,
                             grid, s) &&
                   multiply(scored(weights), keyed(v), queried(y));
        return multiply(queried(y), tg_transposed(keyed(v)), scored(dweights)) &&
               tg_launch(call, wide == TG_F64 ? weigh<double, true> : weigh<float, true>, grid,
                         s) &&
               multiply(tg_transposed(scored(weights)), queried(y), keyed(dv), true) &&
               multiply(tg_transposed(scored(dscores)), queried(q), keyed(dk), true) &&
               multiply(scored(dscores), keyed(k), queried(dq));
    }

    bool attend_batches() const {
        bool ok = (p.keys == tg_gpu_padded_keys(p.keys) || (clear(k) && clear(v))) &&
                  move(p.k, k, 1, p.keys, true) && move(p.v, v, 1, p.keys, true) &&
                  move(p.q, q, p.members, p.queries, true);
        if (is_gradient)
            ok = ok && move(p.y, y, p.members, p.queries, true) && clear(dk) && clear(dv);
        for (int64_t first = 0; first < p.queries && p.members > 0 && ok; first += STRIP)
            ok = attend_strip(first, tg_min64(STRIP, p.queries - first));
        if (!is_gradient) return ok && move(p.y, y, p.members, p.queries, false);
        return ok && move(p.dq, dq, p.members, p.queries, false) &&
               move(p.dk, dk, 1, p.all_keys, false) && move(p.dv, dv, 1, p.all_keys, false);
    }
};

bool attend(const tg_call *call) {
    attender self = {};
    const tg_attention_problem &p = self.p;
    tg_plan_attention(call, &self.p);
    tg_fused_result fused = tg_fused_attention(call, &p);
    if (fused != TG_FUSED_DECLINED) return fused == TG_FUSED_LAUNCHED;
    self.call = call;
    self.is_gradient = call->output_count > 1;
    self.wide = p.dtype == TG_F64 ? TG_F64 : TG_F32;
    int64_t strip_rows = tg_min64(STRIP, p.queries) * p.members;
    int64_t keys = tg_gpu_padded_keys(p.all_keys);
    self.batches = tg_gpu_batches_at_once(p.batches, p.heads * strip_rows * keys);
    char *memory = (char *)tg_call_workspace(call, self.lay_out(nullptr, strip_rows, keys));
    if (!memory) return false;
    self.lay_out(memory, strip_rows, keys);
    for (; self.first_batch < p.batches; self.first_batch += self.batches) {
        self.batches = tg_min64(self.batches, p.batches - self.first_batch);
        if (!self.attend_batches()) return false;
    }
    return true;
}

} // namespace

bool tg_attention_cuda(const tg_call *call) {
    return attend(call);
}

bool tg_attention_gradient_cuda(const tg_call *call) {
    return attend(call);
}
