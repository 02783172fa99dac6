/* A language model's weights, in the files and layouts that transformers uses. */
#ifndef TG_NN_MODELS_WEIGHTS_H
#define TG_NN_MODELS_WEIGHTS_H

#include "nn/models/language.h"
#include "nn/modules/weight_sink.h"

/* Reads model.safetensors, or the shards that model.safetensors.index.json lists. One tensor at a
 * time is converted, so memory peaks near one copy of the model. After an error, some of the
 * weights may have changed. `sink` may be NULL. */
tg_status tg_load_weights(const tg_language *language, tg_module *module, const char *folder,
                          const tg_weight_sink *sink);

/* Writes f32 weights, and converts one tensor at a time. `language` is NULL for a classifier. */
tg_status tg_save_weights(const tg_language *language, const tg_module *module, const char *path);

/* The same in any float type, with the weights that `source` gives in place of the module's own. */
tg_status tg_stream_weights(const tg_language *language, const tg_module *module, tg_dtype dtype,
                            const char *path, tg_weight_source source, void *context);

#endif
