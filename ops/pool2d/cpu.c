#include "ops/blocks.h"
#include "ops/pool2d/pool2d.h"

typedef struct {
    tg_window_span rows;
    tg_window_span columns;
    int32_t window_width;
    int32_t window_area;
    int64_t image_width;
    int64_t channels;
} pixel;

static int64_t offset_of(const pixel *p, int32_t row, int32_t column) {
    return ((p->rows.start + row) * p->image_width + p->columns.start + column) * p->channels;
}

#define TG_TYPED_SOURCE "ops/pool2d/cpu_typed.h"
#include "ops/each_real.h"

typedef void (*pixel_kernel)(const pixel *p, void *image, void *pooled, int32_t *winners);

static void each_pixel(const tg_window *window, const tg_view *images, const tg_view *pooled,
                       int32_t *winners, bool clears_images, pixel_kernel kernel) {
    pixel p = {.window_width = window->size[1],
               .window_area = window->size[0] * window->size[1],
               .image_width = images->dims[3],
               .channels = images->dims[1]};
    int64_t size = (int64_t)tg_dtype_size(images->dtype);
    int64_t image_bytes = tg_product(images->dims + 1, 3) * size;
    int64_t at = 0;
    for (int64_t n = 0; n < images->dims[0]; n++) {
        char *image = (char *)images->data + n * image_bytes;
        if (clears_images) memset(image, 0, (size_t)image_bytes);
        for (int64_t row = 0; row < pooled->dims[2]; row++) {
            p.rows = tg_span_at(window, 0, row, images->dims[2]);
            for (int64_t column = 0; column < pooled->dims[3]; column++, at += p.channels) {
                p.columns = tg_span_at(window, 1, column, images->dims[3]);
                kernel(&p, image, (char *)pooled->data + at * size, winners ? winners + at : NULL);
            }
        }
    }
}

TG_CPU_KERNEL(max_pool2d) {
    each_pixel(call->attrs, &call->inputs[0], &call->outputs[0], call->outputs[1].data, false,
               TG_FOR_REAL(call->outputs[0].dtype, pool_pixel));
    return true;
}

TG_CPU_KERNEL(max_pool2d_gradient) {
    each_pixel(call->attrs, &call->outputs[0], &call->inputs[0], call->inputs[1].data, true,
               TG_FOR_REAL(call->outputs[0].dtype, unpool_pixel));
    return true;
}

TG_CPU_KERNEL(average_pool2d) {
    each_pixel(call->attrs, &call->inputs[0], &call->outputs[0], NULL, false,
               TG_FOR_REAL(call->outputs[0].dtype, average_pixel));
    return true;
}

TG_CPU_KERNEL(average_pool2d_gradient) {
    each_pixel(call->attrs, &call->outputs[0], &call->inputs[0], NULL, true,
               TG_FOR_REAL(call->outputs[0].dtype, spread_pixel));
    return true;
}
