/* The models that the command trains. A model is a config.json and the module that it describes.
 * The config's "model_type" picks a family, whose code in families/ builds the module. There are
 * two kinds: classifiers, and language models (language.h). docs/adding-a-model.md shows how to add
 * a family. */
#ifndef TG_NN_MODELS_MODEL_H
#define TG_NN_MODELS_MODEL_H

#include "nn/models/language.h"
#include "nn/models/presets.h"
#include "nn/models/vocabulary.h"
#include "nn/modules/weight_sink.h"

/* What a classifier takes and gives. Its module maps [N, sample...] to logits [N, classes]. */
typedef struct {
    tg_shape sample;
    int64_t classes;
} tg_model_sizes;

enum {
    TG_CONFIG_VERSION = 1,
    TG_MAX_CLASSES = 1 << 20,
    TG_MAX_WIDTH = 1 << 24,
    TG_MAX_LAYERS = 4096
};
#define TG_MAX_PARAMETERS ((int64_t)1 << 44)

typedef struct {
    json_t *config; /* complete, with every default filled in */
    tg_module *module;
    bool has_saved_weights; /* even if they were left unread */
    int64_t step;           /* the step at which a run saved the weights, or 0 if unknown */
    bool is_from_checkpoint;
    char *passed_over;     /* a warning if that run's newest checkpoint was damaged, or NULL */
    tg_dtype dtype;        /* of the activations */
    tg_model_sizes sizes;  /* of a classifier */
    tg_language *language; /* NULL for a classifier */
    tg_vocabulary vocabulary;
} tg_model;

/* What the command line changes about any model. */
typedef struct {
    tg_dtype dtype;             /* of the activations; the weights are f32 */
    double dropout;             /* negative: the config's own */
    const char *tokenizer;      /* a folder, "bytes", or NULL for the model's own */
    bool skips_weights;         /* true leaves a folder's weights unread */
    bool skips_tokenizer;       /* true leaves the vocabulary empty */
    const tg_weight_sink *sink; /* if not NULL, it gets the saved weights */
} tg_model_changes;

/* This and the other calls that make a model leave nothing to free after an error. Fresh weights
 * come from the shared generator. `name` must be a preset's. */
tg_status tg_model_from_preset(const char *name, tg_model_sizes sizes,
                               const tg_model_changes *changes, tg_model *model);

/* Builds a model with fresh weights from a copy of `config`. Errors in the config are prefixed with
 * `origin`. `folder` has the tokenizer, or is NULL. */
tg_status tg_model_from_config(const json_t *config, const char *origin, const char *folder,
                               const tg_model_changes *changes, tg_model *model);

/* The folder with the files of the model that tg_model_load finds at `path`. The caller frees it.
 */
char *tg_model_folder(const char *path);

/* `path` is a config.json, which gives fresh weights, or a model's folder, which gives the saved
 * ones. */
tg_status tg_model_load(const char *path, const tg_model_changes *changes, tg_model *model);

/* The cross-entropy of a batch, as a tensor of the scope. A classifier also sets *logits, unless
 * `logits` is NULL. A language model never does, since it does not hold all its logits at once. */
tg_tensor *tg_model_loss(const tg_model *model, tg_tensor *samples, tg_tensor *labels,
                         tg_reduction reduction, tg_tensor **logits);

/* Writes a folder with the config, f32 weights and any tokenizer. Waits for the weights. All ranks
 * call this. */
tg_status tg_model_save(const tg_model *model, const char *folder);

/* The two halves of that, for weights that are rounded to `dtype` and never all in memory. The
 * first writes those that `source` passes to its sink, and the model gives only their names and
 * shapes. A weight that is too large for f16 is an error. The folder must exist. */
tg_status tg_model_stream_weights(const tg_model *model, const char *folder, tg_dtype dtype,
                                  tg_weight_source source, void *context);
tg_status tg_model_save_beside_weights(const tg_model *model, const char *folder, tg_dtype dtype);

/* Frees the weights' memory, to make room for those that are about to replace them. They become
 * zeros, which take none as long as nothing is realized. */
tg_status tg_model_drop_weights(const tg_model *model);

/* Writes all of a model but its weights into a folder that exists, from memory: the tokenizer, the
 * chat templates, the generation config and, last, the config. */
tg_status tg_model_save_small_files(const tg_model *model, const char *folder, tg_file_saver save);

int64_t tg_model_parameter_count(const tg_model *model);
void tg_model_free(tg_model *model);

#endif
