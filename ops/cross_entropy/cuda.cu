#include "ops/cross_entropy/cross_entropy.h"
#include "ops/cuda/softmax.cuh"

namespace {

enum { LABELS, LOGITS, RESULT, UPSTREAM, VIEWS };

template <typename real> struct job {
    tg_walk<VIEWS> rows;
    tg_walk<2> positions; /* of the labels in their whole tensor, from `first_position` on */
    int64_t first_position;
    tg_elements labels;
    const real *logits;
    real *result;
    const real *upstream;
    int64_t classes;
    int64_t ignored_label;
    double smoothing;
    tg_reporter reporter;
};

struct target {
    int64_t label;
    int64_t classes; /* 0 if the row has nothing to compute; all its results are then `filler` */
    float filler;
};

template <typename real> TG_DEVICE target target_of(const job<real> &j, int64_t row) {
    if (row >= j.rows.items) return {};
    int64_t label = tg_load_integer(j.labels.data, j.labels.dtype,
                                    tg_span_in(j.rows, LABELS, tg_locate(j.rows, row)).offset);
    if (label == j.ignored_label) return {};
    if (label >= 0 && label < j.classes) return {label, j.classes, 0};
    int64_t position = tg_span_in(j.positions, 1, tg_locate(j.positions, row)).offset;
    if (threadIdx.x == 0) tg_report_fault(j.reporter, j.first_position + position, label);
    return {0, 0, NAN};
}

template <typename real> TG_DEVICE int64_t start_of(const job<real> &j, int view, int64_t row) {
    return tg_span_in(j.rows, view, tg_locate(j.rows, row)).offset;
}

template <typename real> __global__ void losses(TG_PARAMETER job<real> j) {
    TG_FOR_EACH_ROW(row, j.rows.items) {
        target t = target_of(j, row);
        const real *x = j.logits + start_of(j, LOGITS, row);
        tg_running_softmax<real> softmax;
        real sum = 0;
        TG_FOR_EACH_SPAN(span, t.classes) {
            tg_pack<real> logits = tg_load(x, span);
            softmax.add(logits, span.count);
            TG_FOR_EACH_LANE(l, TG_LANES) sum += logits.at[l];
        }
        softmax.join_team();
        if (j.smoothing > 0) sum = tg_team_sum(sum);
        if (row >= j.rows.items || threadIdx.x > 0) continue;
        j.result[start_of(j, RESULT, row)] =
            t.classes == 0 ? t.filler
                           : (real)tg_row_loss(softmax.largest, softmax.total, x[t.label], sum,
                                               j.classes, j.smoothing);
    }
}

/* The result may be the logits' own memory: a member writes only what it alone reads. */
template <typename real> __global__ void gradients(TG_PARAMETER job<real> j) {
    TG_FOR_EACH_ROW(row, j.rows.items) {
        target t = target_of(j, row);
        const real *x = j.logits + start_of(j, LOGITS, row);
        tg_running_softmax<real> softmax;
        TG_FOR_EACH_SPAN(span, t.classes) softmax.add(tg_load(x, span), span.count);
        softmax.join_team();
        if (row >= j.rows.items) continue;
        real *dx = j.result + start_of(j, RESULT, row);
        tg_row_slopes slopes = tg_slopes_of_row(softmax.total, j.classes, j.smoothing,
                                                j.upstream[start_of(j, UPSTREAM, row)]);
        real scale = (real)slopes.scale, spread = (real)slopes.spread, pull = (real)slopes.pull;
        TG_FOR_EACH_SPAN(span, j.classes) {
            tg_pack<real> pack = tg_load(x, span);
            TG_FOR_EACH_LANE(l, TG_LANES) {
                real slope = real_exp(pack.at[l] - softmax.largest) * scale - spread;
                if (span.offset + l == t.label) slope -= pull;
                pack.at[l] = t.classes == 0 ? t.filler : slope;
            }
            tg_store(dx, span, pack);
        }
    }
}

template <typename real> bool run_as(const tg_call *call, bool is_gradient) {
    const tg_view &logits = call->inputs[0], &labels = call->inputs[1], &result = call->outputs[0];
    const tg_view &upstream = is_gradient ? call->inputs[2] : labels;
    tg_view others[] = {tg_rows_of(logits), is_gradient ? tg_rows_of(result) : result, upstream};
    tg_loop rows, positions;
    tg_loop_init(&rows, &labels, others, TG_COUNT_OF(others));
    int64_t first_position = tg_loop_with_positions(&positions, &labels);
    job<real> j = {tg_walk_of<VIEWS>(rows),
                   tg_walk_of<2>(positions),
                   first_position,
                   tg_elements_of(labels),
                   (const real *)logits.data,
                   (real *)result.data,
                   (const real *)upstream.data,
                   logits.dims[logits.rank - 1],
                   call->args[TG_ARG_IGNORED_LABEL].integer,
                   call->args[TG_ARG_SMOOTHING].number,
                   tg_reporter_of(call)};
    return tg_launch(call, is_gradient ? gradients<real> : losses<real>,
                     tg_teams_for(j.rows.items, tg_ceil_div(j.classes, TG_LANES)), j);
}

bool run(const tg_call *call, bool is_gradient) {
    return call->inputs[0].dtype == TG_F64 ? run_as<double>(call, is_gradient)
                                           : run_as<float>(call, is_gradient);
}

} // namespace

bool tg_cross_entropy_cuda(const tg_call *call) {
    return run(call, false);
}

bool tg_cross_entropy_gradient_cuda(const tg_call *call) {
    return run(call, true);
}
