/* Pooling on a GPU. A thread takes a few channels of one pixel of the result, and images are
 * channels-last, so a warp's accesses coalesce. The gradient gathers from the windows that cover
 * its pixel, and so needs no atomics where they overlap. */
#include "ops/cuda/pack.cuh"
#include "ops/pool2d/pool2d.h"

namespace {

struct images {
    int64_t items;
    int64_t channels;
    tg_divisor items_in_pixel;
    tg_divisor width;
    tg_divisor height;
};

images images_of(const tg_view &view) {
    int64_t items_in_pixel = tg_ceil_div(view.dims[1], TG_LANES);
    return {view.dims[0] * view.dims[2] * view.dims[3] * items_in_pixel, view.dims[1],
            tg_divisor_of(items_in_pixel), tg_divisor_of(view.dims[3]),
            tg_divisor_of(view.dims[2])};
}

struct spot {
    int64_t image, row, column, channel;
};

TG_DEVICE spot locate(const images &in, int64_t item) {
    int64_t channel = tg_divide(item, in.items_in_pixel) * TG_LANES;
    int64_t column = tg_divide(item, in.width);
    int64_t row = tg_divide(item, in.height);
    return {item, row, column, channel};
}

/* The same image and channels as `at`, in any pixel. */
TG_DEVICE tg_span span_of(const images &in, const spot &at, int64_t row, int64_t column) {
    int64_t pixel = (at.image * in.height.value + row) * in.width.value + column;
    return {pixel * in.channels + at.channel, 1,
            (int)min(in.channels - at.channel, (int64_t)TG_LANES)};
}

struct kernel_params {
    tg_window window;
    images whole;
    images pooled;
};

template <typename real>
__global__ void pool(const real *x, real *y, int32_t *winners, TG_PARAMETER kernel_params params) {
    TG_FOR_EACH_ITEM(item, params.pooled.items) {
        spot at = locate(params.pooled, item);
        tg_window_span rows = tg_span_at(&params.window, 0, at.row, params.whole.height.value);
        tg_window_span columns = tg_span_at(&params.window, 1, at.column, params.whole.width.value);
        tg_pack<real> best;
        tg_pack<int32_t> places;
        TG_FOR_EACH_LANE(l, TG_LANES) {
            best.at[l] = -INFINITY;
            places.at[l] = rows.first * params.window.size[1] + columns.first;
        }
        for (int32_t r = rows.first; r < rows.end; r++) {
            for (int32_t c = columns.first; c < columns.end; c++) {
                tg_pack<real> candidates =
                    tg_load(x, span_of(params.whole, at, rows.start + r, columns.start + c));
                TG_FOR_EACH_LANE(l, TG_LANES) {
                    if (!TG_POOL_WINS(candidates.at[l], best.at[l])) continue;
                    best.at[l] = candidates.at[l];
                    places.at[l] = r * params.window.size[1] + c;
                }
            }
        }
        tg_span result = span_of(params.pooled, at, at.row, at.column);
        tg_store(y, result, best);
        tg_store(winners, result, places);
    }
}

/* The windows that cover a position along one dimension, and its place in the first of them. */
struct covering {
    int64_t first, last;
    int32_t place;
};

TG_DEVICE covering windows_over(const tg_window &window, int d, int64_t position, int64_t count) {
    int64_t padded = position + window.padding[d];
    int64_t first = padded < window.size[d] ? 0 : (padded - window.size[d]) / window.stride[d] + 1;
    return {first, min(padded / window.stride[d], count - 1),
            (int32_t)(padded - first * window.stride[d])};
}

template <typename real>
__global__ void unpool(const real *dy, const int32_t *winners, real *dx,
                       TG_PARAMETER kernel_params params) {
    TG_FOR_EACH_ITEM(item, params.whole.items) {
        spot at = locate(params.whole, item);
        covering rows = windows_over(params.window, 0, at.row, params.pooled.height.value);
        covering columns = windows_over(params.window, 1, at.column, params.pooled.width.value);
        tg_pack<real> sums = {};
        for (int64_t row = rows.first, r = rows.place; row <= rows.last;
             row++, r -= params.window.stride[0]) {
            for (int64_t column = columns.first, c = columns.place; column <= columns.last;
                 column++, c -= params.window.stride[1]) {
                tg_span span = span_of(params.pooled, at, row, column);
                tg_pack<real> gradients = tg_load(dy, span);
                tg_pack<int32_t> places = tg_load(winners, span);
                TG_FOR_EACH_LANE(l, TG_LANES) {
                    if (places.at[l] == r * params.window.size[1] + c)
                        sums.at[l] += gradients.at[l];
                }
            }
        }
        tg_store(dx, span_of(params.whole, at, at.row, at.column), sums);
    }
}

/* Rows or columns from `first` to `last`. */
struct range {
    int64_t first, last;
};

/* Averaging and its gradient both give a pixel the sum of a box, over the area of a window. */
TG_DEVICE range range_to_sum(const kernel_params &params, bool is_gradient, int d,
                             int64_t position) {
    const images &from = is_gradient ? params.pooled : params.whole;
    int64_t extent = d == 0 ? from.height.value : from.width.value;
    if (is_gradient) {
        covering windows = windows_over(params.window, d, position, extent);
        return {windows.first, windows.last};
    }
    tg_window_span span = tg_span_at(&params.window, d, position, extent);
    return {span.start + span.first, span.start + span.end - 1};
}

template <typename real, bool is_gradient>
__global__ void sum_boxes(const real *input, real *result, TG_PARAMETER kernel_params params) {
    const images &from = is_gradient ? params.pooled : params.whole,
                 &to = is_gradient ? params.whole : params.pooled;
    real share = 1 / (real)(params.window.size[0] * params.window.size[1]);
    TG_FOR_EACH_ITEM(item, to.items) {
        spot at = locate(to, item);
        range rows = range_to_sum(params, is_gradient, 0, at.row);
        range columns = range_to_sum(params, is_gradient, 1, at.column);
        tg_pack<real> sums = {};
        for (int64_t row = rows.first; row <= rows.last; row++) {
            for (int64_t column = columns.first; column <= columns.last; column++) {
                tg_pack<real> terms = tg_load(input, span_of(from, at, row, column));
                TG_FOR_EACH_LANE(l, TG_LANES) sums.at[l] += terms.at[l];
            }
        }
        TG_FOR_EACH_LANE(l, TG_LANES) sums.at[l] *= share;
        tg_store(result, span_of(to, at, at.row, at.column), sums);
    }
}

template <typename real, bool is_gradient> bool average(const tg_call *call) {
    images from = images_of(call->inputs[0]), to = images_of(call->outputs[0]);
    kernel_params params = {*(const tg_window *)call->attrs, is_gradient ? to : from,
                            is_gradient ? from : to};
    return tg_launch(call, sum_boxes<real, is_gradient>, tg_grid_for(to.items),
                     (const real *)call->inputs[0].data, (real *)call->outputs[0].data, params);
}

template <typename real> bool forward(const tg_call *call) {
    const tg_view &x = call->inputs[0], &y = call->outputs[0];
    kernel_params params = {*(const tg_window *)call->attrs, images_of(x), images_of(y)};
    return tg_launch(call, pool<real>, tg_grid_for(params.pooled.items), (const real *)x.data,
                     (real *)y.data, (int32_t *)call->outputs[1].data, params);
}

template <typename real> bool backward(const tg_call *call) {
    const tg_view &dy = call->inputs[0], &dx = call->outputs[0];
    kernel_params params = {*(const tg_window *)call->attrs, images_of(dx), images_of(dy)};
    return tg_launch(call, unpool<real>, tg_grid_for(params.whole.items), (const real *)dy.data,
                     (const int32_t *)call->inputs[1].data, (real *)dx.data, params);
}

} // namespace

bool tg_max_pool2d_cuda(const tg_call *call) {
    return call->outputs[0].dtype == TG_F64 ? forward<double>(call) : forward<float>(call);
}

bool tg_max_pool2d_gradient_cuda(const tg_call *call) {
    return call->outputs[0].dtype == TG_F64 ? backward<double>(call) : backward<float>(call);
}

bool tg_average_pool2d_cuda(const tg_call *call) {
    return call->outputs[0].dtype == TG_F64 ? average<double, false>(call)
                                            : average<float, false>(call);
}

bool tg_average_pool2d_gradient_cuda(const tg_call *call) {
    return call->outputs[0].dtype == TG_F64 ? average<double, true>(call)
                                            : average<float, true>(call);
}
