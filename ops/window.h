/* What convolution and pooling share: a window that slides over [N, C, H, W] images. */
#ifndef TG_OPS_WINDOW_H
#define TG_OPS_WINDOW_H

#include "runtime/ir/axis_rule.h"

/* Pairs are {vertical, horizontal}. */
typedef struct {
    int32_t size[2];
    int32_t stride[2];
    int32_t padding[2];
    int32_t dilation[2];
} tg_window;

/* Sets the result's shape to the image's with H and W replaced by the window's count of positions.
 * Raises an error and returns false if a setting is out of range or the window does not fit. */
bool tg_slide_window(const char *name, const tg_window *window, const tg_shape *image,
                     tg_shape *result);

/* Kernels take images dense and channels-last, so that their inner loops run over channels. */
void tg_want_channels_last(tg_operand_rule *operand);

#endif
