/* 3 x 3 convolution by Winograd's F(2 x 2, 3 x 3), as Lavin and Gray apply it (2016). Each 2 x 2
 * block of the result is A^T [(G w G^T) . (B^T x B)] A for a 4 x 4 block of x. That takes 16
 * multiplications in place of 36, and for many blocks and channels they are 16 matrix products.
 * The matrices hold only 0, 1/2 and 1, so the error is about that of the direct sum.
 * Only cpu.c includes this. */
#ifndef TG_OPS_CONV2D_WINOGRAD_H
#define TG_OPS_CONV2D_WINOGRAD_H

#include "ops/conv2d/conv2d.h"
#include "ops/matmul/float_registers.h"

#include <string.h>

enum {
    POINTS = 16,
    BLOCKS_AT_ONCE = 48,
    LEAST_BLOCKS = 96,       /* to repay transforming the weights */
    MOST_FILTER_PAIRS = 8192 /* so that those stay in the L2 cache */
};

/* A matrix with a column for each channel, for each point of a transformed block. */
typedef struct {
    float *data;
    int64_t columns, plane;
} spectrum;

typedef struct {
    const tg_view *x, *y;
    int64_t padding[2];
    int64_t across, down, blocks;
    spectrum of_x, of_y; /* a row for each block at hand */
    spectrum of_weights; /* a row for each channel of x */
    float *zeros;        /* what is read outside an image */
    float *spare;        /* where to write outside it */
} winograd;

static int64_t blocks_of(const tg_view *y) {
    return y->dims[0] * tg_ceil_div(y->dims[2], 2) * tg_ceil_div(y->dims[3], 2);
}

static bool suits_winograd(const tg_call *call, const tg_view *weight, const tg_view *y) {
    const tg_conv2d_attrs *attrs = call->attrs;
    const tg_window *w = &attrs->window;
    for (int d = 0; d < 2; d++)
        if (w->size[d] != 3 || w->stride[d] != 1 || w->dilation[d] != 1 ||
            weight->dims[d] % 16 != 0)
            return false;
    return attrs->groups == 1 && weight->dims[0] * weight->dims[1] <= MOST_FILTER_PAIRS &&
           blocks_of(y) >= LEAST_BLOCKS;
}

/* The extra cache line keeps the planes out of each other's cache sets. */
static spectrum spectrum_of(int64_t rows, int64_t columns) {
    return (spectrum){NULL, columns, rows * columns + 16};
}

static vector *point_of(const spectrum *s, int point, int64_t row, int64_t column) {
    return (vector *)(s->data + point * s->plane + row * s->columns + column);
}

/* Sets up the blocks and the workspace. The input's gradient is itself a convolution, of dy with
 * the weights rotated by half a turn, which `is_backward` asks for. */
static bool begin_winograd(winograd *self, const tg_call *call, const tg_view *x, const tg_view *y,
                           bool is_backward) {
    const int32_t *padding = ((const tg_conv2d_attrs *)call->attrs)->window.padding;
    *self = (winograd){.x = x,
                       .y = y,
                       .down = tg_ceil_div(y->dims[2], 2),
                       .across = tg_ceil_div(y->dims[3], 2),
                       .blocks = blocks_of(y),
                       .of_x = spectrum_of(BLOCKS_AT_ONCE, x->dims[1]),
                       .of_y = spectrum_of(BLOCKS_AT_ONCE, y->dims[1]),
                       .of_weights = spectrum_of(x->dims[1], y->dims[1])};
    for (int d = 0; d < 2; d++) self->padding[d] = is_backward ? 2 - padding[d] : padding[d];
    int64_t widest = tg_max64(x->dims[1], y->dims[1]);
    int64_t planes = self->of_x.plane + self->of_y.plane + self->of_weights.plane;
    self->zeros = tg_call_workspace(call, (2 * widest + POINTS * planes) * (int64_t)sizeof(float));
    if (!self->zeros) return false;
    memset(self->zeros, 0, 2 * (size_t)widest * sizeof(float));
    self->spare = self->zeros + widest;
    self->of_x.data = self->spare + widest;
    self->of_y.data = self->of_x.data + POINTS * self->of_x.plane;
    self->of_weights.data = self->of_y.data + POINTS * self->of_y.plane;
    return true;
}

/* Finds the pixels of a block in x, which are 4 x 4, or in y, which are 2 x 2. */
TG_INLINE void find_pixels(const winograd *self, int64_t block, int side, float *outside,
                           float *pixels[4][4]) {
    const tg_view *view = side == 4 ? self->x : self->y;
    const int64_t *dims = view->dims;
    int64_t strip = block / self->across;
    int64_t image = strip / self->down;
    int64_t top = 2 * (strip - image * self->down) - (side == 4 ? self->padding[0] : 0);
    int64_t left = 2 * (block - strip * self->across) - (side == 4 ? self->padding[1] : 0);
    for (int i = 0; i < side; i++) {
        for (int j = 0; j < side; j++) {
            bool is_inside =
                (uint64_t)(top + i) < (uint64_t)dims[2] && (uint64_t)(left + j) < (uint64_t)dims[3];
            int64_t at = ((image * dims[2] + top + i) * dims[3] + left + j) * dims[1];
            pixels[i][j] = is_inside ? (float *)view->data + at : outside;
        }
    }
}

typedef struct {
    vector at[4];
} line;

TG_INLINE line times_b_transposed(line v) {
    return (line){{v.at[0] - v.at[2], v.at[1] + v.at[2], v.at[2] - v.at[1], v.at[1] - v.at[3]}};
}

TG_INLINE line times_a(line v) {
    return (line){{v.at[0], v.at[0] + v.at[1], v.at[0] - v.at[1], -v.at[1]}};
}

TG_INLINE line times_a_transposed(line v) {
    return (line){{v.at[0] + v.at[1] + v.at[2], v.at[1] - v.at[2] - v.at[3]}};
}

TG_INLINE line times_g(line v) {
    vector ends = v.at[0] + v.at[2];
    return (line){{v.at[0], 0.5F * (ends + v.at[1]), 0.5F * (ends - v.at[1]), v.at[2]}};
}

TG_INLINE line times_g_transposed(line v) {
    vector middle = 0.5F * (v.at[1] + v.at[2]);
    return (line){{v.at[0] + middle, 0.5F * (v.at[1] - v.at[2]), middle + v.at[3]}};
}

/* Applies a matrix of `to` rows and `from` columns on both sides of a block. `read` is an
 * expression for the block's element (i, j), and `write` is a statement that takes the result's as
 * `value`. */
#define TRANSFORM(times, to, from, read, write)                                                    \
    do {                                                                                           \
        line halfway[4] = {0};                                                                     \
        TG_UNROLLED for (int j = 0; j < (from); j++) {                                             \
            line column = {0};                                                                     \
            TG_UNROLLED for (int i = 0; i < (from); i++) column.at[i] = (read);                    \
            column = times(column);                                                                \
            TG_UNROLLED for (int i = 0; i < (to); i++) halfway[i].at[j] = column.at[i];            \
        }                                                                                          \
        TG_UNROLLED for (int i = 0; i < (to); i++) {                                               \
            line done = times(halfway[i]);                                                         \
            TG_UNROLLED for (int j = 0; j < (to); j++) {                                           \
                vector value = done.at[j];                                                         \
                write;                                                                             \
            }                                                                                      \
        }                                                                                          \
    } while (0)

static void transform_x(const winograd *self, int64_t first, int64_t count) {
    const spectrum to = self->of_x;
    for (int64_t b = 0; b < count; b++) {
        float *pixels[4][4];
        find_pixels(self, first + b, 4, self->zeros, pixels);
        for (int64_t c = 0; c < to.columns; c += TG_LANES)
            TRANSFORM(times_b_transposed, 4, 4, *(vector *)(pixels[i][j] + c),
                      *point_of(&to, 4 * i + j, b, c) = value);
    }
}

static void transform_weights(const winograd *self, const float *weights, bool is_backward) {
    const spectrum to = self->of_weights;
    int64_t rows = self->of_x.columns;
    for (int64_t r = 0; r < rows; r++) {
        for (int64_t c = 0; c < to.columns; c += TG_LANES) {
            float taps[9][TG_LANES];
            for (int64_t lane = 0; lane < TG_LANES; lane++)
                for (int t = 0; t < 9; t++)
                    taps[t][lane] = is_backward ? weights[(r * to.columns + c + lane) * 9 + 8 - t]
                                                : weights[((c + lane) * rows + r) * 9 + t];
            TRANSFORM(times_g, 4, 3, *(vector *)taps[3 * i + j],
                      *point_of(&to, 4 * i + j, r, c) = value);
        }
    }
}

TG_INLINE void store_pixel(float *restrict to, vector value, bool applies_relu) {
    typedef int32_t bits __attribute__((vector_size(TG_VECTOR_BYTES)));
    *(vector *)to = applies_relu ? (vector)((bits)value & ~(value < 0)) : value;
}

static void restore_y(const winograd *self, int64_t first, int64_t count, const float *bias,
                      bool applies_relu) {
    const spectrum from = self->of_y;
    for (int64_t b = 0; b < count; b++) {
        float *pixels[4][4];
        find_pixels(self, first + b, 2, self->spare, pixels);
        for (int64_t c = 0; c < from.columns; c += TG_LANES)
            TRANSFORM(
                times_a_transposed, 2, 4, *point_of(&from, 4 * i + j, b, c),
                store_pixel(pixels[i][j] + c, value + *(const vector *)(bias + c), applies_relu));
    }
}

/* For conv2d, and with `is_backward` for conv2d_input_gradient. */
static bool convolve_by_winograd(const tg_call *call, bool is_backward) {
    winograd w;
    if (!begin_winograd(&w, call, &call->inputs[0], &call->outputs[0], is_backward)) return false;
    transform_weights(&w, call->inputs[1].data, is_backward);
    for (int64_t first = 0; first < w.blocks; first += BLOCKS_AT_ONCE) {
        int64_t count = tg_min64(BLOCKS_AT_ONCE, w.blocks - first);
        transform_x(&w, first, count);
        for (int p = 0; p < POINTS; p++)
            multiply_blocks(&(block_product){
                w.of_y.data + p * w.of_y.plane, w.of_y.columns, w.of_x.data + p * w.of_x.plane,
                w.of_x.columns, 1, w.of_weights.data + p * w.of_weights.plane, w.of_y.columns,
                count, w.of_y.columns, w.of_x.columns, false});
        restore_y(&w, first, count, call->input_count > 2 ? call->inputs[2].data : w.zeros,
                  ((const tg_conv2d_attrs *)call->attrs)->has_relu);
    }
    return true;
}

/* Point (1, 1) is the sum of a block's pixels, so those add up to the gradient of the bias. */
static void transform_dy(const winograd *self, int64_t first, int64_t count, float *dbias) {
    const spectrum to = self->of_y;
    for (int64_t b = 0; b < count; b++) {
        float *pixels[4][4];
        find_pixels(self, first + b, 2, self->zeros, pixels);
        for (int64_t c = 0; c < to.columns; c += TG_LANES)
            TRANSFORM(times_a, 4, 2, *(vector *)(pixels[i][j] + c),
                      *point_of(&to, 4 * i + j, b, c) = value);
    }
    for (int64_t c = 0; c < to.columns; c += TG_LANES) {
        vector sum = {0};
        for (int64_t b = 0; b < count; b++) sum += *point_of(&to, 4 + 1, b, c);
        *(vector *)(dbias + c) += sum;
    }
}

static void restore_weights(const winograd *self, float *weights, bool accumulates) {
    const spectrum from = self->of_weights;
    int64_t rows = self->of_x.columns;
    for (int64_t r = 0; r < rows; r++) {
        for (int64_t c = 0; c < from.columns; c += TG_LANES) {
            float taps[9][TG_LANES];
            TRANSFORM(times_g_transposed, 3, 4, *point_of(&from, 4 * i + j, r, c),
                      *(vector *)taps[3 * i + j] = value);
            for (int64_t lane = 0; lane < TG_LANES; lane++) {
                float *to = weights + ((c + lane) * rows + r) * 9;
                for (int t = 0; t < 9; t++) to[t] = (accumulates ? to[t] : 0) + taps[t][lane];
            }
        }
    }
}

static bool winograd_weight_gradient(const tg_call *call) {
    winograd w;
    if (!begin_winograd(&w, call, &call->inputs[0], &call->inputs[1], false)) return false;
    float *dbias = call->output_count > 1 ? call->outputs[1].data : w.spare;
    if (call->output_count > 1 && !call->accumulate[1])
        memset(dbias, 0, (size_t)w.of_y.columns * sizeof(float));
    for (int64_t first = 0; first < w.blocks; first += BLOCKS_AT_ONCE) {
        int64_t count = tg_min64(BLOCKS_AT_ONCE, w.blocks - first);
        transform_x(&w, first, count);
        transform_dy(&w, first, count, dbias);
        for (int p = 0; p < POINTS; p++)
            multiply_blocks(&(block_product){
                w.of_weights.data + p * w.of_weights.plane, w.of_y.columns,
                w.of_x.data + p * w.of_x.plane, 1, w.of_x.columns, w.of_y.data + p * w.of_y.plane,
                w.of_y.columns, w.of_x.columns, w.of_y.columns, count, first > 0});
    }
    restore_weights(&w, call->outputs[0].data, call->accumulate[0]);
    return true;
}

#endif
