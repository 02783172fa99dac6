/* Pooling in f32 or f64, on dense channels-last images. The attributes are a tg_window.
 *
 *   max_pool2d                x            ->  y, winners
 *   max_pool2d_gradient       dy, winners  ->  dx
 *   average_pool2d            x            ->  y
 *   average_pool2d_gradient   dy           ->  dx
 *
 * A winner is the i32 row-major place, within its window, of the first largest element or NaN. */
#ifndef TG_OPS_POOL2D_POOL2D_H
#define TG_OPS_POOL2D_POOL2D_H

#include "ops/window.h"
#include "runtime/base/numeric.h"

#define TG_POOL_WINS(candidate, best) (!((candidate) <= (best)) & ((best) == (best)))

/* The part of a window that lies inside the image, along one dimension. */
typedef struct {
    int64_t start; /* where place 0 would be in the image */
    int32_t first;
    int32_t end;
} tg_window_span;

TG_INLINE tg_window_span tg_span_at(const tg_window *window, int d, int64_t position,
                                    int64_t extent) {
    int64_t start = position * window->stride[d] - window->padding[d];
    tg_window_span span = {
        start, (int32_t)(start < 0 ? -start : 0),
        (int32_t)(start + window->size[d] > extent ? extent - start : window->size[d])};
    return span;
}

TG_DECLARE_KERNELS(max_pool2d);
TG_DECLARE_KERNELS(max_pool2d_gradient);
TG_DECLARE_KERNELS(average_pool2d);
TG_DECLARE_KERNELS(average_pool2d_gradient);

#endif
