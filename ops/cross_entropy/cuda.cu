/* Cross-entropy of f32 or f64 logits on a GPU; bf16_rows.cu has the kernel for bf16. A row group
 * takes each row. The online softmax finds the loss in one pass over it, and a second pass writes
 * the gradient, so the probabilities are never stored. */
#include "ops/cross_entropy/linear.h"
#include "ops/cuda/softmax.cuh"

namespace {

enum { LABELS, LOGITS, LOSSES, DLOGITS, SCALES, VIEWS };

template <typename real> struct kernel_params {
    tg_walk<VIEWS> rows;
    tg_walk<2> positions; /* of the labels in their whole tensor, from `first_position` on */
    int64_t first_position;
    tg_elements labels;
    const real *logits;
    real *losses; /* either result may be absent */
    real *dlogits;
    const real *scales; /* of both results; 1 if absent */
    int64_t classes;
    int64_t ignored_label;
    double smoothing;
    real cap, inverse_cap;
    tg_reporter reporter;
};

struct target {
    int64_t label;
    int64_t classes; /* 0 if the row has nothing to compute; all its results are then `filler` */
    float filler;
};

template <typename real>
TG_DEVICE target target_of(const kernel_params<real> &params, int64_t row) {
    if (row >= params.rows.items) return {};
    int64_t label =
        tg_load_integer(params.labels.data, params.labels.dtype,
                        tg_span_in(params.rows, LABELS, tg_locate(params.rows, row)).offset);
    if (label == params.ignored_label) return {};
    if (label >= 0 && label < params.classes) return {label, params.classes, 0};
    int64_t position = tg_span_in(params.positions, 1, tg_locate(params.positions, row)).offset;
    if (threadIdx.x == 0) tg_report_fault(params.reporter, params.first_position + position, label);
    return {0, 0, NAN};
}

template <typename real>
TG_DEVICE int64_t start_of(const kernel_params<real> &params, int view, int64_t row) {
    return tg_span_in(params.rows, view, tg_locate(params.rows, row)).offset;
}

/* dlogits may be the logits' own memory: after join_group, a thread reads only the elements that it
 * alone writes. */
template <typename real, bool Caps>
__global__ void take_rows(TG_PARAMETER kernel_params<real> params) {
    auto capped = [&](real x) { return Caps ? params.cap * real_tanh(x * params.inverse_cap) : x; };
    TG_FOR_EACH_ROW(row, params.rows.items) {
        target t = target_of(params, row);
        const real *x = params.logits + start_of(params, LOGITS, row);
        real at_label = t.classes > 0 ? capped(x[t.label]) : 0;
        tg_running_softmax<real> softmax;
        real sum = 0;
        TG_FOR_EACH_SPAN(span, t.classes) {
            tg_pack<real> logits = tg_map<real>(tg_load(x, span), capped);
            softmax.add(logits, span.count);
            TG_FOR_EACH_LANE(l, TG_LANES) sum += logits.at[l];
        }
        softmax.join_group();
        if (params.smoothing > 0) sum = tg_row_group_sum(sum);
        if (row >= params.rows.items) continue;
        double row_scale = params.scales ? params.scales[start_of(params, SCALES, row)] : 1;
        if (params.losses && threadIdx.x == 0)
            params.losses[start_of(params, LOSSES, row)] =
                (real)(row_scale * (t.classes == 0
                                        ? t.filler
                                        : tg_row_loss(softmax.largest, softmax.total, at_label, sum,
                                                      params.classes, params.smoothing)));
        if (!params.dlogits) continue;
        int64_t start = start_of(params, DLOGITS, row);
        tg_row_slopes slopes =
            tg_slopes_of_row(softmax.total, params.classes, params.smoothing, row_scale);
        real scale = (real)slopes.scale, spread = (real)slopes.spread, pull = (real)slopes.pull;
        TG_FOR_EACH_SPAN(span, params.classes) {
            tg_pack<real> pack = tg_map<real>(tg_load(x, span), capped);
            TG_FOR_EACH_LANE(l, TG_LANES) {
                real slope = real_exp(pack.at[l] - softmax.largest) * scale - spread;
                if (span.offset + l == t.label) slope -= pull;
                if constexpr (Caps) {
                    real ratio = pack.at[l] * params.inverse_cap;
                    slope *= 1 - ratio * ratio;
                }
                pack.at[l] = t.classes == 0 ? t.filler : slope;
            }
            tg_store(params.dlogits, {start + span.offset, 1, span.count}, pack);
        }
    }
}

/* Each view has one element for each row, or no data and no dimensions if it is absent. */
template <typename real>
bool run_as(const tg_call *call, const tg_view (&views)[VIEWS], int64_t classes) {
    tg_loop rows, positions;
    tg_loop_init(&rows, views, views + 1, VIEWS - 1);
    int64_t first_position = tg_loop_with_positions(&positions, &views[LABELS]);
    real cap = (real)call->args[TG_ARG_SOFT_CAP].number;
    kernel_params<real> params = {tg_walk_of<VIEWS>(rows),
                                  tg_walk_of<2>(positions),
                                  first_position,
                                  tg_elements_of(views[LABELS]),
                                  (const real *)views[LOGITS].data,
                                  (real *)views[LOSSES].data,
                                  (real *)views[DLOGITS].data,
                                  (const real *)views[SCALES].data,
                                  classes,
                                  call->args[TG_ARG_IGNORED_LABEL].integer,
                                  call->args[TG_ARG_SMOOTHING].number,
                                  cap,
                                  cap > 0 ? 1 / cap : 0,
                                  tg_reporter_of(call)};
    return tg_launch(call, cap > 0 ? take_rows<real, true> : take_rows<real, false>,
                     tg_row_groups_for(params.rows.items, tg_ceil_div(classes, TG_LANES)), params);
}

bool run(const tg_call *call, const tg_view (&views)[VIEWS], int64_t classes) {
    return views[LOGITS].dtype == TG_F64 ? run_as<double>(call, views, classes)
                                         : run_as<float>(call, views, classes);
}

int64_t classes_of(const tg_view &logits) {
    return logits.dims[logits.rank - 1];
}

bool take_chunk(const tg_chunk_loop *loop, const tg_chunk *chunk) {
    const tg_call *call = loop->call;
    const int64_t *rows = &chunk->logits.shape.rows;
    int64_t origin = call->inputs[TG_LOSS_LABELS].origin[0] + chunk->first_row;
    auto part = [&](const tg_view &all) {
        int64_t skipped = chunk->first_row * all.strides[0] * (int64_t)tg_dtype_size(all.dtype);
        return tg_view{
            (char *)all.data + skipped, all.dtype, 1, rows, all.strides, &origin, all.full};
    };
    auto starts = [&](const tg_matrices &m) {
        return tg_view{m.data, m.dtype, 1, rows, &m.shape.row_stride, nullptr, nullptr};
    };
    return run(call,
               {part(call->inputs[TG_LOSS_LABELS]), starts(chunk->logits), part(call->outputs[0]),
                starts(chunk->dlogits), part(call->inputs[TG_LOSS_SCALES])},
               call->inputs[TG_LOSS_WEIGHT].dims[0]);
}

} // namespace

bool tg_cross_entropy_cuda(const tg_call *call) {
    const tg_view *in = call->inputs;
    return run(call, {in[1], tg_rows_of(in[0]), call->outputs[0], {}, {}}, classes_of(in[0]));
}

bool tg_cross_entropy_gradient_cuda(const tg_call *call) {
    const tg_view *in = call->inputs;
    return run(call, {in[1], tg_rows_of(in[0]), {}, tg_rows_of(call->outputs[0]), in[2]},
               classes_of(in[0]));
}

bool tg_linear_cross_entropy_cuda(const tg_call *call) {
    tg_launcher launcher = tg_cuda_launcher(call);
    return tg_run_gpu_chunks(
        &launcher, call->inputs[TG_LOSS_X].dtype == TG_BF16 ? tg_take_bf16_rows : take_chunk,
        &tg_cuda_row_movers);
}
