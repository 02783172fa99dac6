/* Softmax, its logarithm and their gradients on a GPU. A row group takes each row, and keeps it in
 * registers between its two passes (ops/cuda/row.cuh), so all but very long rows are read once. */
#include "ops/cuda/row.cuh"
#include "ops/cuda/softmax.cuh"
#include "ops/softmax/softmax.h"

namespace {

enum { RESULT, FIRST, UPSTREAM };

template <typename Format> __global__ void softmax(TG_PARAMETER tg_rows<2> rows, bool is_log) {
    using real = typename Format::real;
    TG_FOR_EACH_ROW(row, rows.walk.items) {
        tg_held_row<Format> x(rows, FIRST, row);
        tg_running_softmax<real> found;
        tg_for_each_share(rows.length(row), [&](tg_share s) { found.add(x[s], s.span.count); });
        found.join_group();
        real scale = 1 / found.total;
        real log_total = real_log(found.total);
        tg_elements y = tg_result_row(Format(), rows, RESULT, row);
        tg_for_each_share(rows.length(row), [&](tg_share s) {
            tg_pack<real> pack = x[s];
            TG_FOR_EACH_LANE(l, TG_LANES) {
                real shifted = pack.at[l] - found.largest;
                pack.at[l] = is_log ? shifted - log_total : real_exp(shifted) * scale;
            }
            tg_store_as(y, s.span, pack);
        });
    }
}

template <typename Format> __global__ void gradient(TG_PARAMETER tg_rows<3> rows, bool is_log) {
    using real = typename Format::real;
    TG_FOR_EACH_ROW(row, rows.walk.items) {
        tg_held_row<Format> y(rows, FIRST, row), dy(rows, UPSTREAM, row);
        real total = 0;
        tg_for_each_share(rows.length(row), [&](tg_share s) {
            tg_pack<real> values = y[s], slopes = dy[s];
            TG_FOR_EACH_LANE(l, TG_LANES) total += slopes.at[l] * (is_log ? 1 : values.at[l]);
        });
        total = tg_row_group_sum(total);
        tg_elements dx = tg_result_row(Format(), rows, RESULT, row);
        tg_for_each_share(rows.length(row), [&](tg_share s) {
            tg_pack<real> values = y[s], slopes = dy[s];
            TG_FOR_EACH_LANE(l, TG_LANES) {
                slopes.at[l] = is_log ? slopes.at[l] - real_exp(values.at[l]) * total
                                      : values.at[l] * (slopes.at[l] - total);
            }
            tg_store_as(dx, s.span, slopes);
        });
    }
}

bool forward(const tg_call *call, bool is_log) {
    tg_rows<2> rows = tg_rows_in({call->outputs[0], call->inputs[0]});
    return tg_with_format(call->outputs[0].dtype, [&](auto format) {
        return tg_launch(call, softmax<decltype(format)>, tg_row_groups_for(rows), rows, is_log);
    });
}

bool backward(const tg_call *call, bool is_log) {
    tg_rows<3> rows = tg_rows_in({call->outputs[0], call->inputs[0], call->inputs[1]});
    return tg_with_format(call->outputs[0].dtype, [&](auto format) {
        return tg_launch(call, gradient<decltype(format)>, tg_row_groups_for(rows), rows, is_log);
    });
}

} // namespace

bool tg_softmax_cuda(const tg_call *call) {
    return forward(call, false);
}

bool tg_softmax_gradient_cuda(const tg_call *call) {
    return backward(call, false);
}

bool tg_log_softmax_cuda(const tg_call *call) {
    return forward(call, true);
}

bool tg_log_softmax_gradient_cuda(const tg_call *call) {
    return backward(call, true);
}
