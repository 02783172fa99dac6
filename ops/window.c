/* The shape rule and the layout that convolution and pooling share. */
#include "ops/window.h"

#include "ops/compose.h"

#include <string.h>

bool tg_slide_window(const char *name, const tg_window *window, const tg_shape *image,
                     tg_shape *result) {
    if (image->rank != 4)
        return TG_REFUSE(TG_ERROR_SHAPE, "%s: the input's shape is %s, not [N, C, H, W]", name,
                         tg_format_shape(*image).text);
    *result = *image;
    for (int d = 0; d < 2; d++) {
        if (window->size[d] < 1 || window->stride[d] < 1 || window->dilation[d] < 1 ||
            window->padding[d] < 0)
            return TG_REFUSE(TG_ERROR_ARGUMENT,
                             "%s: window %d, stride %d and dilation %d must be at least 1, and "
                             "padding %d at least 0",
                             name, window->size[d], window->stride[d], window->dilation[d],
                             window->padding[d]);
        int64_t reach = (int64_t)(window->size[d] - 1) * window->dilation[d] + 1;
        int64_t room = image->dims[2 + d] + 2 * (int64_t)window->padding[d] - reach;
        if (room < 0 || image->dims[2 + d] == 0)
            return TG_REFUSE(TG_ERROR_SHAPE, "%s: a %d x %d window does not fit the input %s", name,
                             window->size[0], window->size[1], tg_format_shape(*image).text);
        result->dims[2 + d] = room / window->stride[d] + 1;
    }
    return true;
}

void tg_want_channels_last(tg_operand_rule *operand) {
    operand->strides = TG_STRIDES_DENSE;
    memcpy(operand->order, (int8_t[]){0, 2, 3, 1}, 4);
}
