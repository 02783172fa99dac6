/* The inside of a tg_model. A model is a config.json and the module that it describes. The config's
 * "model_type" picks a family (families.h), which builds the module. There are two kinds:
 * classifiers, and language models (language.h).
 *
 *     model.c    builds a model from its config, and answers questions about it
 *     load.c     finds a folder's files; weights.c reads the weights
 *     save.c     writes a folder; weight_writer.c writes the weights
 *     adapter.c  reads and writes PEFT's folders */
#ifndef TG_NN_MODELS_MODEL_H
#define TG_NN_MODELS_MODEL_H

#include <tilegrad/model.h>

#include "nn/models/language.h"
#include "nn/models/vocabulary.h"

/* What a classifier takes and gives. Its module maps [N, sample...] to logits [N, classes]. */
typedef struct {
    tg_shape sample;
    int64_t classes;
} tg_model_sizes;

enum { TG_CONFIG_VERSION = 1, TG_MAX_WIDTH = 1 << 24, TG_MAX_LAYERS = 4096 };
#define TG_MAX_PARAMETERS ((int64_t)1 << 44)

#define TG_CONFIG_FILE "config.json"

/* The weights that were read from a folder. */
typedef struct {
    char *folder; /* absolute; NULL if the model has no base */
    char checksum[17];
    bool is_bf16; /* every matrix is stored in bf16, so holding it in that type has lost nothing */
} tg_base;

struct tg_model {
    json_t *config;    /* complete, with every default filled in */
    char *config_text; /* made when first asked for */
    tg_module *module;
    tg_dtype dtype; /* of the activations */
    tg_dtype stored_dtype;
    tg_model_sizes sizes;  /* of a classifier */
    tg_language *language; /* NULL for a classifier */
    tg_vocabulary vocabulary;
    int64_t
        stored_vocabulary; /* the rows of the saved embedding if it has grown, and otherwise 0 */
    tg_lora_options lora;  /* its rank is 0 if there is no adapter; it owns its targets */
    tg_base base;
};

/* Where a model's small files are. Either folder may be NULL. */
typedef struct {
    const char *config;    /* the config's path, for messages; NULL if it has none */
    const char *folder;    /* has the generation config */
    const char *tokenizer; /* has the model's own tokenizer */
} tg_model_origin;

/* A model with fresh weights, or NULL. It takes over `config`, which may be NULL after an error.
 * `options` are complete. */
tg_model *tg_build_model(json_t *config, const tg_model_origin *origin,
                         const tg_model_options *options);

/* Completes a caller's options, which may be NULL, and checks them. */
tg_status tg_take_model_options(const char *caller, tg_model_options *resolved,
                                const tg_model_options *given);

/* False, after raising the error for `caller`, if the model is NULL or is a classifier. */
bool tg_is_language_model(const tg_model *model, const char *caller);

#endif
