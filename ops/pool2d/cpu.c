/* Pooling on the CPU. The loop here visits each pixel of the pooled image, and cpu_typed.h works on
 * that pixel's channels, which are contiguous and so vectorize. */
#include "ops/blocks.h"
#include "ops/pool2d/pool2d.h"

typedef struct {
    tg_window_span rows;
    tg_window_span columns;
    int32_t window_width;
    int32_t window_area;
    int64_t image_width;
    int64_t channels;
    int64_t ahead; /* from an element to its place in the next row of windows */
    bool is_alone; /* each element of the image is in exactly one window */
} pixel;

/* Channels are taken in blocks of a constant length, which the compiler keeps in vector
 * registers. */
enum { CHANNEL_BLOCK = 16 };

#define EACH_CHANNEL(statements)                                                                   \
    _Pragma("omp simd") for (int64_t i = 0; i < count; i++) {                                      \
        statements;                                                                                \
    }

#define IN_CHANNEL_BLOCKS(kernel, p, image, pooled, winners)                                       \
    int64_t at = 0;                                                                                \
    for (; at + CHANNEL_BLOCK <= (p)->channels; at += CHANNEL_BLOCK)                               \
        kernel(p, (image) + at, (pooled) + at, (winners) + at, CHANNEL_BLOCK);                     \
    if (at < (p)->channels)                                                                        \
        kernel(p, (image) + at, (pooled) + at, (winners) + at, (p)->channels - at);

static int64_t offset_of(const pixel *p, int32_t row, int32_t column) {
    return ((p->rows.start + row) * p->image_width + p->columns.start + column) * p->channels;
}

#define TG_TYPED_SOURCE "ops/pool2d/cpu_typed.h"
#include "ops/each_real.h"

typedef void (*pixel_kernel)(const pixel *p, void *image, void *pooled, int32_t *winners);

static bool covers_once(const tg_window *window, const tg_view *images, int d) {
    return window->stride[d] == window->size[d] && window->padding[d] == 0 &&
           images->dims[2 + d] % window->size[d] == 0;
}

TG_INLINE void each_pixel(const tg_window *window, const tg_view *images, const tg_view *pooled,
                          int32_t *winners, bool clears_images, pixel_kernel kernel) {
    pixel p = {.window_width = window->size[1],
               .window_area = window->size[0] * window->size[1],
               .image_width = images->dims[3],
               .channels = images->dims[1],
               .ahead = window->stride[0] * images->dims[3] * images->dims[1],
               .is_alone = covers_once(window, images, 0) && covers_once(window, images, 1)};
    int64_t size = (int64_t)tg_dtype_size(images->dtype);
    int64_t image_bytes = tg_product(images->dims + 1, 3) * size;
    int64_t at = 0;
    for (int64_t n = 0; n < images->dims[0]; n++) {
        char *image = (char *)images->data + n * image_bytes;
        if (clears_images && !p.is_alone) memset(image, 0, (size_t)image_bytes);
        for (int64_t row = 0; row < pooled->dims[2]; row++) {
            p.rows = tg_span_at(window, 0, row, images->dims[2]);
            for (int64_t column = 0; column < pooled->dims[3]; column++, at += p.channels) {
                p.columns = tg_span_at(window, 1, column, images->dims[3]);
                kernel(&p, image, (char *)pooled->data + at * size, winners ? winners + at : NULL);
            }
        }
    }
}

#define DEFINE_KERNEL(name, kernel, images, pooled, winners, clears_images)                        \
    TG_CPU_KERNEL(name) {                                                                          \
        if (call->outputs[0].dtype == TG_F64)                                                      \
            each_pixel(call->attrs, images, pooled, winners, clears_images, kernel##_f64);         \
        else                                                                                       \
            each_pixel(call->attrs, images, pooled, winners, clears_images, kernel##_f32);         \
        return true;                                                                               \
    }

DEFINE_KERNEL(max_pool2d, pool_pixel, call->inputs, call->outputs, call->outputs[1].data, false)
DEFINE_KERNEL(max_pool2d_gradient, unpool_pixel, call->outputs, call->inputs, call->inputs[1].data,
              true)
DEFINE_KERNEL(average_pool2d, average_pixel, call->inputs, call->outputs, NULL, false)
DEFINE_KERNEL(average_pool2d_gradient, spread_pixel, call->outputs, call->inputs, NULL, true)
