/* The model that a command has opened: the library's tg_model, and where its weights came from. */
#ifndef TG_TRAIN_MODEL_H
#define TG_TRAIN_MODEL_H

#include <jansson.h>
#include <tilegrad/checkpoint.h>
#include <tilegrad/model.h>

enum { TG_MOST_FROZEN_PATTERNS = 64 };

/* What the command line changes about any model. The fields are those of tg_model_options. */
typedef struct {
    tg_dtype dtype;
    double dropout;
    const char *tokenizer, *base;
    bool grows_embedding, skips_tokenizer, skips_weights;
    const tg_weight_sink *sink;
    const char *frozen[TG_MOST_FROZEN_PATTERNS + 1];
    /* With no --lora the rank is 0, and with no --lora-dropout the dropout is negative. */
    tg_lora_options lora;
} tg_model_changes;

/* What a classifier takes and gives. */
typedef struct {
    tg_shape sample;
    int64_t classes;
} tg_classifier_sizes;

typedef struct {
    tg_model *handle;
    json_t *config;
    bool is_language;       /* or else it is a classifier */
    bool has_saved_weights; /* even if they were left unread */
    int64_t step;           /* the step at which a run saved the weights, or 0 if unknown */
    bool is_from_checkpoint;
    char *passed_over;    /* a warning if that run's newest checkpoint was damaged, or NULL */
    tg_dtype first_dtype; /* the type that the weights came in, before any run saved them as f32 */
} tg_opened_model;

/* Every call that opens a model leaves nothing to free after an error. Fresh weights come from the
 * shared generator. A model that has an adapter keeps it, and any --lora must describe that one. */

/* `sizes` matter only to a classifier's preset. */
tg_status tg_open_preset(const char *name, tg_classifier_sizes sizes,
                         const tg_model_changes *changes, tg_opened_model *model);

/* Fresh weights. Errors are prefixed with `origin`. `folder` has the tokenizer, and `adapter` is
 * one that the model has already; either may be NULL. */
tg_status tg_open_config(const json_t *config, const char *origin, const char *folder,
                         const tg_lora_options *adapter, const tg_model_changes *changes,
                         tg_opened_model *model);

/* Whatever tg_model_load takes. */
tg_status tg_open_model_files(const char *path, const tg_model_changes *changes,
                              tg_opened_model *model);

void tg_close_model(tg_opened_model *model);

bool tg_is_preset(const char *name);
tg_classifier_sizes tg_sizes_of_classifier(const tg_opened_model *model);

/* The parameters that are not frozen. The caller frees the dict; NULL on an error. */
tg_dict *tg_trained_parameters(const tg_opened_model *model);

/* Whether some weights are frozen and can be read again from a folder, the model's base. Its
 * checkpoints then leave them out. */
bool tg_relies_on_base(const tg_opened_model *model);

/* What the model's checkpoints hold. */
tg_checkpoint_options tg_state_to_save(const tg_opened_model *model, tg_optimizer *optimizer);

/* Frees the memory of the weights that a checkpoint is about to replace. They become zeros, which
 * take none as long as nothing is realized. */
tg_status tg_drop_saved_weights(const tg_opened_model *model);

#endif
