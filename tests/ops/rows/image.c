/* The op harness's rows for convolution and pooling. */
#include "tests/ops/harness/row.h"

#include <math.h>

/* Stride, padding and dilation as {vertical, horizontal}, and then the groups. */
#define CONVOLUTION(...)                                                                           \
    &(const tg_conv2d_options) {                                                                   \
        sizeof(tg_conv2d_options), __VA_ARGS__                                                     \
    }

static const op_case conv2d_cases[] = {
    {.shapes = {DIMS(4, 2, 5, 4), DIMS(5, 2, 3, 3), DIMS(5)}},
    {.shapes = {DIMS(1, 5, 3, 3), DIMS(2, 5, 1, 1), DIMS(2)}},
    {.shapes = {DIMS(0, 2, 4, 4), DIMS(3, 2, 3, 3), DIMS(3)}},
    {.shapes = {DIMS(2, 1, 8, 5), DIMS(2, 1, 3, 2), DIMS(2)},
     .options = CONVOLUTION({2, 1}, {1, 2}, {1, 1}, 1)},
    {.shapes = {DIMS(1, 2, 7, 9), DIMS(2, 2, 2, 3), DIMS(2)},
     .options = CONVOLUTION({1, 3}, {0, 1}, {3, 2}, 1)},
    {.shapes = {DIMS(2, 4, 3, 4), DIMS(6, 2, 2, 2), DIMS(6)},
     .options = CONVOLUTION({1, 1}, {0, 0}, {1, 1}, 2)},
    {.shapes = {DIMS(1, 5, 4, 4), DIMS(5, 1, 3, 3), DIMS(5)},
     .options = CONVOLUTION({1, 1}, {1, 1}, {1, 1}, 5)},
    {.shapes = {DIMS(3, 1, 13, 11), DIMS(16, 1, 3, 3), DIMS(16)},
     .options = CONVOLUTION({1, 1}, {1, 1}, {1, 1}, 1)},
    {.shapes = {DIMS(2, 3, 7, 6), DIMS(32, 3, 2, 3), DIMS(32)},
     .options = CONVOLUTION({2, 3}, {1, 5}, {2, 2}, 1)},
    {.shapes = {DIMS(2, 16, 13, 14), DIMS(32, 16, 3, 3), DIMS(32)},
     .options = CONVOLUTION({1, 1}, {1, 1}, {1, 1}, 1)},
    {.shapes = {DIMS(1, 16, 22, 19), DIMS(16, 16, 3, 3), DIMS(16)},
     .options = CONVOLUTION({1, 1}, {0, 3}, {1, 1}, 1)},
    {.shapes = {DIMS(3, 17, 6, 7), DIMS(19, 17, 3, 3), DIMS(19)},
     .options = CONVOLUTION({1, 1}, {1, 1}, {1, 1}, 1)},
};

RECORD(conv2d) {
    return tg_conv2d(x[0], x[1], x[2], call->args->options);
}

static int64_t window_count(int64_t extent, int64_t window, int stride, int padding, int dilation) {
    return (extent + 2 * (int64_t)padding - dilation * (window - 1) - 1) / stride + 1;
}

static double pixel(const array *images, int64_t image, int64_t channel, int64_t row,
                    int64_t column, double outside) {
    const int64_t *dims = images->shape.dims;
    if (row < 0 || row >= dims[2] || column < 0 || column >= dims[3]) return outside;
    return images->data[((image * dims[1] + channel) * dims[2] + row) * dims[3] + column];
}

static double convolve_at(const array *images, const array *weights, const tg_conv2d_options *o,
                          const int64_t *at) {
    const int64_t *kernel = weights->shape.dims;
    int64_t first_channel = at[1] / (kernel[0] / o->groups) * kernel[1];
    int64_t top = at[2] * o->stride[0] - o->padding[0], left = at[3] * o->stride[1] - o->padding[1];
    double total = 0;
    for (int64_t c = 0; c < kernel[1]; c++)
        for (int64_t i = 0; i < kernel[2]; i++)
            for (int64_t j = 0; j < kernel[3]; j++)
                total += pixel(weights, at[1], c, i, j, 0) * pixel(images, at[0], first_channel + c,
                                                                   top + i * o->dilation[0],
                                                                   left + j * o->dilation[1], 0);
    return total;
}

REFERENCE(conv2d) {
    const tg_conv2d_options *given = call->args->options;
    tg_conv2d_options o = given ? *given : tg_conv2d_defaults();
    const int64_t *kernel = x[1].shape.dims;
    tg_shape shape = x[0].shape;
    shape.dims[1] = kernel[0];
    for (int d = 0; d < 2; d++)
        shape.dims[2 + d] = window_count(shape.dims[2 + d], kernel[2 + d], o.stride[d],
                                         o.padding[d], o.dilation[d]);
    array result = array_zeros(shape);
    result.terms = kernel[1] * kernel[2] * kernel[3];
    tg_shape index = first_index(shape);
    for (int64_t i = 0; i < result.count; i++, next_index(&index, shape))
        result.data[i] =
            convolve_at(&x[0], &x[1], &o, index.dims) + (x[2].data ? x[2].data[index.dims[1]] : 0);
    return result;
}

/* Window, stride and padding as {vertical, horizontal}. */
#define POOLING(...)                                                                               \
    &(const tg_pool2d_options) {                                                                   \
        sizeof(tg_pool2d_options), __VA_ARGS__                                                     \
    }

static const op_case max_pool2d_cases[] = {
    {.shapes = {DIMS(4, 5, 4, 4)}},
    {.shapes = {DIMS(1, 2, 5, 7)}},
    {.shapes = {DIMS(0, 2, 4, 4)}},
    {.shapes = {DIMS(2, 1, 7, 6)}, .options = POOLING({3, 3}, {2, 1}, {1, 1})},
    {.shapes = {DIMS(1, 2, 8, 7)}, .options = POOLING({1, 2}, {3, 4}, {0, 1})},
    {.shapes = {DIMS(2, 19, 6, 38)}},
    {.shapes = {DIMS(1, 3, 8, 38)}, .extremes = true},
};

RECORD(max_pool2d) {
    return tg_max_pool2d(x[0], call->args->options);
}

/* Folds each window, where the padding holds `nothing`. */
static array pooled(const op_call *call, const array *x, binary_formula *combine, double nothing) {
    const tg_pool2d_options *given = call->args->options;
    tg_pool2d_options o = given ? *given : tg_pool2d_defaults(2);
    tg_shape shape = x[0].shape;
    for (int d = 0; d < 2; d++)
        shape.dims[2 + d] =
            window_count(shape.dims[2 + d], o.window[d], o.stride[d], o.padding[d], 1);
    array result = array_full(shape, nothing);
    result.terms = (int64_t)o.window[0] * o.window[1];
    tg_shape index = first_index(shape);
    for (int64_t k = 0; k < result.count; k++, next_index(&index, shape)) {
        const int64_t *at = index.dims;
        int64_t top = at[2] * o.stride[0] - o.padding[0], left = at[3] * o.stride[1] - o.padding[1];
        for (int i = 0; i < o.window[0]; i++)
            for (int j = 0; j < o.window[1]; j++)
                result.data[k] =
                    combine(result.data[k], pixel(&x[0], at[0], at[1], top + i, left + j, nothing));
    }
    return result;
}

REFERENCE(max_pool2d) {
    return pooled(call, x, larger, -INFINITY);
}

static const op_case average_pool2d_cases[] = {
    {.shapes = {DIMS(4, 5, 4, 4)}},
    {.shapes = {DIMS(1, 2, 5, 7)}},
    {.shapes = {DIMS(0, 2, 4, 4)}},
    {.shapes = {DIMS(2, 1, 7, 6)}, .options = POOLING({3, 3}, {2, 1}, {1, 1})},
    {.shapes = {DIMS(1, 2, 8, 7)}, .options = POOLING({1, 2}, {3, 4}, {0, 1})},
    {.shapes = {DIMS(2, 19, 7, 7)}, .options = POOLING({7, 7}, {7, 7}, {0, 0})},
};

RECORD(average_pool2d) {
    return tg_average_pool2d(x[0], call->args->options);
}

REFERENCE(average_pool2d) {
    array result = pooled(call, x, plus, 0);
    for (int64_t k = 0; k < result.count; k++) result.data[k] /= (double)result.terms;
    return result;
}

const op_row image_rows[] = {
    {OP(average_pool2d, 1), .types = FLOATS, .accuracy = ABSOLUTE},
    {OP(conv2d, 2), .types = F32 | BF16, .accuracy = ABSOLUTE},
    {OP(conv2d, 3), .types = F32 | BF16, .accuracy = ABSOLUTE},
    {OP(max_pool2d, 1), .types = FLOATS, .accuracy = EXACT},
    {0},
};
