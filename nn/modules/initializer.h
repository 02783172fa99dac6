/* How the library's layers add their parameters, initialized as tg_layer_options asks. */
#ifndef TG_NN_MODULES_INITIALIZER_H
#define TG_NN_MODULES_INITIALIZER_H

#include <tilegrad/nn.h>

/* Adds "weight", and a "bias" of the weight's first extent if the options ask for one. */
typedef struct {
    tg_tensor *weight, *bias;
} tg_affine;
tg_affine tg_module_add_affine(tg_module *module, tg_shape weight, const tg_layer_options *options);

/* Adds a "weight" alone. `usual` initializes it unless the options name another way. */
tg_tensor *tg_module_add_weight(tg_module *module, tg_shape shape, tg_initializer usual,
                                const tg_layer_options *options);

/* Adds a "bias" that is usually zeros, if the options ask for one. */
tg_tensor *tg_module_add_bias(tg_module *module, tg_shape shape, const tg_layer_options *options);

#endif
