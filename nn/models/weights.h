/* A model's weights, in the files and layouts that transformers uses. */
#ifndef TG_NN_MODELS_WEIGHTS_H
#define TG_NN_MODELS_WEIGHTS_H

#include "nn/models/model.h"

#define TG_WEIGHTS_FILE "model.safetensors"
#define TG_SHARD_INDEX_FILE "model.safetensors.index.json"

/* All of a model's tensors but its adapter's. The caller frees the dict; NULL on an error. */
tg_dict *tg_base_weights(const tg_model *model);

/* Whether files hold this weight as [in, out], and not as the module does. */
bool tg_is_stored_transposed(const tg_model *model, const char *name);

/* Reads a language model's model.safetensors, or the shards that its index lists. One tensor at a
 * time is converted, so memory peaks near one copy of the model. After an error, some of the
 * weights may have changed. `sink` may be NULL. Fills in `base`, but for its folder.
 *
 * A weight that is stored twice must have one value. With a sink, to compare them changes that
 * weight in the model, so this is left out if the files are `known` from an earlier reading. */
tg_status tg_load_weights(const tg_model *model, const char *folder, const tg_weight_sink *sink,
                          bool are_known, tg_base *base);

/* The type that most of a folder's weights have: f32, bf16 or f16. It reads only the headers, and
 * gives f32 with no error if it cannot, since a job can be planned before its weights are there. */
tg_dtype tg_stored_dtype_of_weights(const char *folder);

/* Gives a language model's frozen weights the types that reading them is likely to, so that a job
 * which is planned before they are read gets the same plan. */
void tg_expect_stored_dtype(const tg_model *model);

/* Writes the weights that `options->source` gives, in one file or in shards, and converts one at a
 * time. An adapter's weights must come first, and are merged into the others. The folder exists. */
tg_status tg_write_weights(const tg_model *model, const char *folder,
                           const tg_model_save_options *options);

#endif
