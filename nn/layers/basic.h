#ifndef TG_NN_LAYERS_BASIC_H
#define TG_NN_LAYERS_BASIC_H

#include <tilegrad/nn.h>

/* Whether tg_embedding_layer made the module, which may be NULL. */
bool tg_is_embedding_layer(const tg_module *module);

#endif
