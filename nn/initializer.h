#ifndef TG_NN_INITIALIZER_H
#define TG_NN_INITIALIZER_H

#include <tilegrad/nn.h>

/* Adds "weight", and a "bias" of the weight's first extent if the options ask for one. */
typedef struct {
    tg_tensor *weight, *bias;
} tg_affine;
tg_affine tg_module_add_affine(tg_module *module, tg_shape weight, const tg_layer_options *options);

/* Adds a "bias" that goes with no weight. */
tg_tensor *tg_module_add_bias(tg_module *module, int64_t features, const tg_layer_options *options);

#endif
