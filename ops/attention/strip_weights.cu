/* The softmax of attention's plain path (strips.h). A row group turns each row of a strip's scores
 * into weights and, in the backward pass, the weights' gradient into that of the scores. Scaling,
 * capping, masking and dropout happen in the same kernel, so they cost no pass of their own. */
#include "ops/attention/strips.h"
#include "ops/cuda/softmax.cuh"

namespace {

template <typename real, bool is_capped> struct score_row {
    const tg_strip &s;
    /* The row is taken to begin after its skipped columns. */
    int64_t start, columns = 0;
    int64_t hidden = 0, visible = 0; /* the query sees the columns between these two */
    int64_t batch = 0, query = 0;
    const uint8_t *mask = nullptr;
    uint64_t first_weight = 0;
    real *logsumexp = nullptr;
    real cap = (real)s.p.soft_cap, inverse_cap = is_capped ? 1 / cap : 0;

    __device__ score_row(const tg_strip &of, int64_t row) : s(of), start(row * of.columns) {
        if (row >= s.rows) return;
        int64_t member = row % s.p.members;
        query = s.first_query + row / s.p.members % s.queries;
        int64_t head = s.first_head + row / s.p.members / s.queries;
        batch = head / s.p.heads;
        int64_t skipped =
            tg_skipped_columns(&s, batch, (query - s.first_query) * s.p.members + member);
        int64_t first_key = s.first_key + skipped;
        start += skipped;
        columns = s.columns - skipped;
        hidden = tg_first_key_in_example(&s.p, batch, query) - first_key;
        visible = tg_end_of_visible_keys(&s.p, query) - first_key;
        first_weight = tg_first_weight(&s.p, head, member, query) + (uint64_t)first_key;
        logsumexp =
            (real *)s.p.logsumexp.data + tg_heads_offset(&s.p, &s.p.logsumexp, head, member, query);
        if (s.p.mask.data)
            mask = (const uint8_t *)s.p.mask.data +
                   tg_heads_offset(&s.p, &s.p.mask, head, member, query) +
                   first_key * s.p.mask.column;
    }

    __device__ tg_pack<real> scores(tg_span span) const {
        tg_pack<real> x = tg_load((const real *)s.scores + start, span);
        x = tg_map<real>(x, [&](real product) { return product * (real)s.p.scale; });
        if (is_capped)
            x = tg_map<real>(x, [&](real score) { return cap * real_tanh(score * inverse_cap); });
        TG_FOR_EACH_LANE(l, TG_LANES) {
            int64_t key = span.offset + l;
            bool is_seen = key >= hidden && key < visible && (!mask || mask[key * s.p.mask.column]);
            x.at[l] = is_seen ? x.at[l] : -INFINITY;
        }
        return x;
    }

    /* The derivative of a score by the product that it came from. A hidden score must give a finite
     * one, since its weight of 0 is multiplied by it. */
    __device__ real slope_at(real score) const {
        if (!is_capped) return (real)s.p.scale;
        real tanh = score * inverse_cap;
        return (real)s.p.scale * tg_larger(1 - tanh * tanh, (real)0);
    }

    /* What dropout multiplies the weights by. They may straddle two blocks of random words. */
    __device__ tg_pack<real> keep_scales(tg_span span) const {
        if (!s.p.drops) return {1, 1, 1, 1};
        uint64_t first = first_weight + (uint64_t)span.offset;
        uint32_t window = tg_kept_in_block(&s.p, first / 4);
        if (first % 4) window |= tg_kept_in_block(&s.p, first / 4 + 1) << 4;
        tg_pack<real> result;
        TG_FOR_EACH_LANE(l, TG_LANES) {
            result.at[l] = window >> (first % 4 + l) & 1 ? (real)s.p.keep_scale : 0;
        }
        return result;
    }
};

/* The results may be the inputs' own memory: a thread writes only what it alone reads. */
template <typename real, bool is_gradient, bool is_capped>
__global__ void weigh(TG_PARAMETER tg_strip s, tg_reporter reporter) {
    TG_FOR_EACH_ROW(number, s.rows) {
        score_row<real, is_capped> row(s, number);
        tg_running_softmax<real> softmax;
        TG_FOR_EACH_SPAN(span, row.visible) softmax.add(row.scores(span), span.count);
        softmax.join_group();
        real share = softmax.total == 0 ? 0 : 1 / softmax.total;
        auto weight_of = [&](real score) { return real_exp(score - softmax.shift()) * share; };

        real mean = 0;
        if constexpr (is_gradient) {
            TG_FOR_EACH_SPAN(span, row.visible) {
                tg_pack<real> x = row.scores(span), keep_scales = row.keep_scales(span);
                tg_pack<real> slopes = tg_load((const real *)s.dweights + row.start, span);
                TG_FOR_EACH_LANE(l, TG_LANES) {
                    mean += weight_of(x.at[l]) * keep_scales.at[l] * slopes.at[l];
                }
            }
            mean = tg_row_group_sum(mean);
        }
        if (number >= s.rows) continue;
        if (!is_gradient && tg_has_bad_first_key(&s.p, row.batch, row.query)) {
            tg_report_fault(reporter, tg_number_of_query(&s.p, row.batch, row.query),
                            tg_given_first_key(&s.p, row.batch, row.query));
            share = NAN;
        }
        if (!is_gradient && threadIdx.x == 0)
            *row.logsumexp = softmax.total == 0 ? 0 : softmax.shift() + real_log(softmax.total);
        TG_FOR_EACH_SPAN(span, row.columns) {
            tg_pack<real> weights = {}, slopes = {};
            if (span.offset < row.visible) {
                tg_pack<real> x = row.scores(span);
                weights = tg_map<real>(x, weight_of);
                tg_pack<real> keep_scales = row.keep_scales(span);
                if (is_gradient) slopes = tg_load((const real *)s.dweights + row.start, span);
                TG_FOR_EACH_LANE(l, TG_LANES) {
                    slopes.at[l] = row.slope_at(x.at[l]) * weights.at[l] *
                                   (keep_scales.at[l] * slopes.at[l] - mean);
                    weights.at[l] *= keep_scales.at[l];
                }
            }
            tg_span place = {row.start + span.offset, 1, span.count};
            tg_store_as({s.weights, s.p.dtype}, place, weights);
            if (is_gradient) tg_store_as({s.dscores, s.p.dtype}, place, slopes);
        }
    }
}

template <typename real> auto kernel_for(const tg_attention_problem &p) {
    void (*const kernels[2][2])(tg_strip, tg_reporter) = {
        {weigh<real, false, false>, weigh<real, false, true>},
        {weigh<real, true, false>, weigh<real, true, true>}};
    return kernels[p.is_gradient][p.soft_cap != 0];
}

} // namespace

bool tg_weigh_strip(tg_launcher *launcher, const tg_strip *strip) {
    const tg_attention_problem &p = strip->p;
    return tg_launch(launcher->call,
                     p.dtype == TG_F64 ? kernel_for<double>(p) : kernel_for<float>(p),
                     tg_row_groups_for(strip->rows, strip->columns / TG_LANES), *strip,
                     tg_reporter_of(launcher->call));
}
