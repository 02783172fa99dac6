/* The softmax of attention's plain path (strips.h). A row group turns each row of a strip's scores
 * into weights and, in the backward pass, the weights' gradient into that of the scores. Scaling,
 * masking and dropout happen in the same kernel, so they cost no pass of their own. */
#include "ops/attention/strips.h"
#include "ops/cuda/softmax.cuh"

namespace {

template <typename real> struct score_row {
    const tg_strip &s;
    int64_t start, visible = 0;
    const uint8_t *mask = nullptr;
    uint64_t first_weight = 0;
    real *logsumexp = nullptr;

    __device__ score_row(const tg_strip &of, int64_t row) : s(of), start(row * of.columns) {
        if (row >= s.rows) return;
        int64_t member = row % s.p.members;
        int64_t query = s.first_query + row / s.p.members % s.queries;
        int64_t head = s.first_head + row / s.p.members / s.queries;
        visible = tg_visible_keys(&s.p, query);
        first_weight = tg_first_weight(&s.p, head, member, query);
        logsumexp =
            (real *)s.p.logsumexp.data + tg_heads_offset(&s.p, &s.p.logsumexp, head, member, query);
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
template <typename real, bool is_gradient> __global__ void weigh(TG_PARAMETER tg_strip s) {
    TG_FOR_EACH_ROW(number, s.rows) {
        score_row<real> row(s, number);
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
        if (!is_gradient && threadIdx.x == 0)
            *row.logsumexp = softmax.total == 0 ? 0 : softmax.shift() + real_log(softmax.total);
        TG_FOR_EACH_SPAN(span, s.columns) {
            tg_pack<real> weights = {}, slopes = {};
            if (span.offset < row.visible) {
                weights = tg_map<real>(row.scores(span), weight_of);
                tg_pack<real> keep_scales = row.keep_scales(span);
                if (is_gradient) slopes = tg_load((const real *)s.dweights + row.start, span);
                TG_FOR_EACH_LANE(l, TG_LANES) {
                    slopes.at[l] =
                        (real)s.p.scale * weights.at[l] * (keep_scales.at[l] * slopes.at[l] - mean);
                    weights.at[l] *= keep_scales.at[l];
                }
            }
            tg_span place = {row.start + span.offset, 1, span.count};
            tg_store_as({s.weights, s.p.dtype}, place, weights);
            if (is_gradient) tg_store_as({s.dscores, s.p.dtype}, place, slopes);
        }
    }
}

} // namespace

bool tg_weigh_strip(tg_launcher *launcher, const tg_strip *strip) {
    void (*const kernels[2][2])(tg_strip) = {{weigh<float, false>, weigh<float, true>},
                                             {weigh<double, false>, weigh<double, true>}};
    return tg_launch(launcher->call, kernels[strip->p.dtype == TG_F64][strip->p.is_gradient],
                     tg_row_groups_for(strip->rows, strip->columns / TG_LANES), *strip);
}
