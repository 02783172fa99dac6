#include "libraries/convolution.h"

#include <stdlib.h>
#include <string.h>

// For one image and one group, a convolution is filters[k][taps] * patches[taps][pixels].
typedef struct {
    int64_t k, taps, pixels, image;
} group_sizes;

// For each entry of the patches, the element of the image that it repeats, or -1 in the padding.
// Transposed, the patches are [pixels][taps].
static int64_t *patch_sources(const emu_convolution *c, group_sizes sizes, bool transposed) {
    const int64_t *x = c->operands[EMU_X].size, *w = c->operands[EMU_FILTERS].size;
    const struct cudnnConvolutionStruct *g = &c->geometry;
    int64_t *sources = emu_allocate((size_t)(sizes.taps * sizes.pixels) * sizeof *sources);
    int64_t width = c->operands[EMU_Y].size[EMU_W];
    for (int64_t tap = 0; tap < sizes.taps; tap++) {
        int64_t channel = tap / w[EMU_W] / w[EMU_H], r = tap / w[EMU_W] % w[EMU_H],
                s = tap % w[EMU_W];
        if (g->flips_filter) {
            r = w[EMU_H] - 1 - r;
            s = w[EMU_W] - 1 - s;
        }
        for (int64_t pixel = 0; pixel < sizes.pixels; pixel++) {
            int64_t row = pixel / width * g->stride[0] + r * g->dilation[0] - g->padding[0];
            int64_t column = pixel % width * g->stride[1] + s * g->dilation[1] - g->padding[1];
            bool inside = row >= 0 && row < x[EMU_H] && column >= 0 && column < x[EMU_W];
            sources[transposed ? pixel * sizes.taps + tap : tap * sizes.pixels + pixel] =
                inside ? (channel * x[EMU_H] + row) * x[EMU_W] + column : -1;
        }
    }
    return sources;
}

static void convolve_group(emu_operand result, group_sizes sizes, const int64_t *sources,
                           double *patches, double *x, double *w, double *y) {
    int64_t k = sizes.k, taps = sizes.taps, pixels = sizes.pixels, entries = taps * pixels;
    if (result == EMU_X) {
        memset(patches, 0, (size_t)entries * sizeof *patches);
        emu_multiply_add(taps, pixels, k, w, 1, taps, y, patches);
        for (int64_t i = 0; i < entries; i++)
            if (sources[i] >= 0) x[sources[i]] += patches[i];
        return;
    }
    for (int64_t i = 0; i < entries; i++) patches[i] = sources[i] >= 0 ? x[sources[i]] : 0;
    if (result == EMU_Y)
        emu_multiply_add(k, pixels, taps, w, taps, 1, patches, y);
    else
        emu_multiply_add(k, taps, pixels, y, pixels, 1, patches, w);
}

static void convolve(const emu_convolution *c, double *values[EMU_OPERANDS]) {
    const int64_t *x = c->operands[EMU_X].size, *w = c->operands[EMU_FILTERS].size;
    const int64_t *y = c->operands[EMU_Y].size, groups = c->geometry.groups;
    group_sizes sizes = {.k = w[EMU_N] / groups,
                         .taps = w[EMU_C] * w[EMU_H] * w[EMU_W],
                         .pixels = y[EMU_H] * y[EMU_W],
                         .image = w[EMU_C] * x[EMU_H] * x[EMU_W]};
    int64_t *sources = patch_sources(c, sizes, c->result == EMU_FILTERS);
    double *patches = emu_allocate((size_t)(sizes.taps * sizes.pixels) * sizeof *patches);
    for (int64_t i = 0; i < x[EMU_N] * groups; i++)
        convolve_group(c->result, sizes, sources, patches, values[EMU_X] + i * sizes.image,
                       values[EMU_FILTERS] + i % groups * sizes.k * sizes.taps,
                       values[EMU_Y] + i * sizes.k * sizes.pixels);
    free(patches);
    free(sources);
}

// Stands for the varying order of an algorithm's atomic sums: no two runs in a row agree.
static double jitter(emu_type type) {
    static int runs;
    return 1 + (runs++ % 3) * (type == EMU_F64 ? 0x1p-52 : 0x1p-23);
}

void emu_run_convolution(const void *arguments, int device) {
    static const char *const names[EMU_OPERANDS] = {"x or dx", "w or dw", "y or dy"};
    const emu_convolution *c = arguments;
    for (emu_operand i = 0; i < EMU_OPERANDS; i++)
        if (!emu_open_array(&c->operands[i], device, c->call, names[i])) return;
    if (!emu_use_workspace(c->workspace, c->workspace_bytes, device, c->call)) return;

    const emu_array *result = &c->operands[c->result];
    bool tf32 = result->type == EMU_F32 && c->geometry.math != CUDNN_FMA_MATH;
    double *values[EMU_OPERANDS];
    for (emu_operand i = 0; i < EMU_OPERANDS; i++)
        values[i] = i == c->result ? emu_allocate(emu_element_count(result) * sizeof(double))
                                   : emu_gather(&c->operands[i], tf32);
    convolve(c, values);
    double alpha = c->scales.alpha * (c->deterministic ? 1 : jitter(result->type));
    emu_blend(values[c->result], alpha, c->scales.beta, result);
    emu_scatter(result, values[c->result]);
    for (emu_operand i = 0; i < EMU_OPERANDS; i++) free(values[i]);
}
