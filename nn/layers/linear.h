/* The inside of tg_linear_layer, for the code that gives it an adapter, and saves or merges that.
 */
#ifndef TG_NN_LAYERS_LINEAR_H
#define TG_NN_LAYERS_LINEAR_H

#include "nn/modules/initializer.h"

typedef struct {
    tg_affine base;
    /* The adapter's A and B, which belong to the layer's children; NULL if it has no adapter. */
    tg_tensor *down, *up;
    double scale, dropout;
} tg_linear_state;

/* NULL unless the module, which may be NULL, is a linear layer. */
const tg_linear_state *tg_linear_state_of(tg_module *module);

/* Visits each linear layer within the module, with its dotted name, until the scope has an error.
 */
typedef void (*tg_linear_visitor)(void *context, const char *name, tg_module *layer);
void tg_visit_linear_layers(tg_module *module, tg_linear_visitor visit, void *context);

/* Whether a layer's dotted name ends in the parts `target`, which has `length` bytes. */
bool tg_is_lora_target(const char *name, const char *target, size_t length);

/* `weight` + scale B A in f32: the weight that gives the layer's results with no adapter. */
tg_tensor *tg_merged_weight(const tg_linear_state *layer, tg_tensor *weight);

#endif
