/* Convolution over very few channels, as in a network's first layer. oneDNN's kernels run along
 * the channels of the image, and would leave most lanes idle. Here the windows of a few rows are
 * unfolded into a matrix, with a line for each weight of a filter and a line of ones for the bias,
 * and that is multiplied while it is in the cache. Only cpu.c includes this. */
#ifndef TG_OPS_CONV2D_FEW_CHANNELS_H
#define TG_OPS_CONV2D_FEW_CHANNELS_H

#include "ops/conv2d/conv2d.h"
#include "ops/matmul/float_registers.h"

#include <string.h>

enum { MOST_CHANNELS = 4, MOST_TAPS = 64, PIXELS_AT_ONCE = 128 };

typedef struct {
    const tg_window *window;
    const tg_view *x, *y;
    int64_t taps;    /* the weights of one filter */
    int64_t filters; /* whole vectors of them */
    int64_t rows;    /* of y, that are unfolded at once */
    int64_t pitch;   /* of the unfolded lines */
    float *unfolded;
    float *table; /* [taps + 1, filters]: the weights and the bias, or their gradients */
} unfolding;

static bool has_few_channels(const tg_call *call, const tg_view *weight) {
    return ((const tg_conv2d_attrs *)call->attrs)->groups == 1 &&
           weight->dims[1] <= MOST_CHANNELS && tg_product(weight->dims + 1, 3) <= MOST_TAPS &&
           weight->dims[0] % TG_LANES == 0;
}

static bool begin_unfolding(unfolding *self, const tg_call *call, const tg_view *x,
                            const tg_view *weight, const tg_view *y) {
    *self = (unfolding){.window = &((const tg_conv2d_attrs *)call->attrs)->window,
                        .x = x,
                        .y = y,
                        .taps = tg_product(weight->dims + 1, 3),
                        .filters = weight->dims[0],
                        .rows = tg_max64(PIXELS_AT_ONCE / y->dims[3], 1)};
    self->pitch = self->rows * y->dims[3];
    self->table = tg_call_workspace(call, (self->taps + 1) * (self->filters + self->pitch) *
                                              (int64_t)sizeof(float));
    if (!self->table) return false;
    memset(self->table, 0, (size_t)((self->taps + 1) * self->filters) * sizeof(float));
    self->unfolded = self->table + (self->taps + 1) * self->filters;
    for (int64_t i = 0; i < self->pitch; i++) self->unfolded[self->taps * self->pitch + i] = 1;
    return true;
}

/* `plane` is one channel of an image. The window's place (i, j) is taken for `rows` rows of y. */
static void unfold_tap(const unfolding *self, float *restrict line, const float *plane, int64_t i,
                       int64_t j, int64_t first_row, int64_t rows) {
    const tg_window *w = self->window;
    const int64_t *dims = self->x->dims;
    int64_t width = self->y->dims[3];
    int64_t left = j * w->dilation[1] - w->padding[1];
    int64_t first = left < 0 ? tg_ceil_div(-left, w->stride[1]) : 0;
    int64_t end = tg_min64(tg_ceil_div(tg_max64(dims[3] - left, 0), w->stride[1]), width);
    int64_t step = w->stride[1] * dims[1];
    for (int64_t r = 0; r < rows && first < end; r++, line += width) {
        int64_t row = (first_row + r) * w->stride[0] + i * w->dilation[0] - w->padding[0];
        if (row < 0 || row >= dims[2]) continue;
        const float *from = plane + (row * dims[3] + left + first * w->stride[1]) * dims[1];
        if (step == 1)
            memcpy(line + first, from, (size_t)(end - first) * sizeof(float));
        else
            for (int64_t c = first; c < end; c++) line[c] = from[(c - first) * step];
    }
}

/* Unfolds the next rows of one image. Returns where they start in y, and their count of pixels. */
static float *unfold(const unfolding *self, int64_t image, int64_t first_row, int64_t *pixels) {
    const int64_t *dims = self->y->dims;
    int64_t rows = tg_min64(self->rows, dims[2] - first_row);
    const float *x = (const float *)self->x->data + image * tg_product(self->x->dims + 1, 3);
    float *line = memset(self->unfolded, 0, (size_t)(self->taps * self->pitch) * sizeof(float));
    for (int64_t channel = 0; channel < self->x->dims[1]; channel++)
        for (int64_t i = 0; i < self->window->size[0]; i++)
            for (int64_t j = 0; j < self->window->size[1]; j++, line += self->pitch)
                unfold_tap(self, line, x + channel, i, j, first_row, rows);
    *pixels = rows * dims[3];
    return (float *)self->y->data + (image * dims[2] + first_row) * dims[3] * dims[1];
}

static bool convolve_by_unfolding(const tg_call *call) {
    unfolding s;
    if (!begin_unfolding(&s, call, &call->inputs[0], &call->inputs[1], &call->outputs[0]))
        return false;
    const float *weight = call->inputs[1].data;
    for (int64_t f = 0; f < s.filters; f++)
        for (int64_t t = 0; t < s.taps; t++) s.table[t * s.filters + f] = weight[f * s.taps + t];
    if (call->input_count > 2)
        memcpy(s.table + s.taps * s.filters, call->inputs[2].data,
               (size_t)s.filters * sizeof(float));

    for (int64_t image = 0; image < s.y->dims[0]; image++) {
        for (int64_t row = 0, pixels = 0; row < s.y->dims[2]; row += s.rows) {
            float *y = unfold(&s, image, row, &pixels);
            multiply_blocks(&(block_product){y, s.filters, s.unfolded, 1, s.pitch, s.table,
                                             s.filters, pixels, s.filters, s.taps + 1, false});
            if (((const tg_conv2d_attrs *)call->attrs)->has_relu)
                for (int64_t i = 0; i < pixels * s.filters; i++) y[i] = y[i] < 0 ? 0 : y[i];
        }
    }
    return true;
}

static bool unfolded_weight_gradient(const tg_call *call) {
    unfolding s;
    if (!begin_unfolding(&s, call, &call->inputs[0], &call->outputs[0], &call->inputs[1]))
        return false;
    for (int64_t image = 0; image < s.y->dims[0]; image++) {
        for (int64_t row = 0, pixels = 0; row < s.y->dims[2]; row += s.rows) {
            const float *dy = unfold(&s, image, row, &pixels);
            multiply_blocks(&(block_product){s.table, s.filters, s.unfolded, s.pitch, 1, dy,
                                             s.filters, s.taps + 1, s.filters, pixels, true});
        }
    }
    for (int64_t t = 0; t < s.taps + call->output_count - 1; t++) {
        int o = t == s.taps;
        for (int64_t f = 0; f < s.filters; f++) {
            float *to = (float *)call->outputs[o].data + (o == 0 ? f * s.taps + t : f);
            *to = (call->accumulate[o] ? *to : 0) + s.table[t * s.filters + f];
        }
    }
    return true;
}

#endif
