/* Tensors and their graphs as text.
 *
 * Text belongs to the innermost scope, has no newline at its end, and is the same in every locale.
 * After an error it is "", never NULL. It is meant for people, so its layout may change. */
#ifndef TILEGRAD_PRINT_H
#define TILEGRAD_PRINT_H

#include <stdio.h>
#include <tilegrad/tensor.h>

typedef struct {
    size_t size;
    int digits;        /* significant digits of a float, 1 to 17 */
    int64_t threshold; /* a tensor of more elements than this has its long axes elided... */
    int64_t edge;      /* ...to this many entries at each end */
} tg_print_options;

static inline tg_print_options tg_print_defaults(void) {
    tg_print_options options = {sizeof options, 6, 1000, 3};
    return options;
}

/* The type, the shape and the nested values. NULL options are the defaults. Waits for the value. */
TG_API const char *tg_format(tg_tensor *tensor, const tg_print_options *options);

/* Writes that text, by the defaults, and a newline. */
TG_API tg_status tg_print(FILE *stream, tg_tensor *tensor);

/* The ops that realizing would run, before fusion, down to the values that are stored. Each appears
 * once, and is named by its number wherever else it is read. These compute nothing. */
TG_API const char *tg_format_tree(tg_tensor *tensor);
TG_API const char *tg_format_dot(tg_tensor *const *tensors, size_t count);

#endif
