/* The models that the command trains: a config.json, and the module that it describes. */
#ifndef TG_NN_MODELS_MODEL_H
#define TG_NN_MODELS_MODEL_H

#include <jansson.h>
#include <tilegrad/nn.h>

/* What a classifier takes and gives. Its module maps f32 [N, sample...] to logits [N, classes]. */
typedef struct {
    tg_shape sample;
    int64_t classes;
} tg_model_sizes;

enum { TG_CONFIG_VERSION = 1, TG_MAX_CLASSES = 1 << 20 };

typedef struct {
    json_t *config; /* complete, with every default filled in */
    tg_module *module;
    tg_model_sizes sizes;
} tg_model;

bool tg_is_preset(const char *name);

/* Each of these leaves nothing to free after an error. Fresh weights come from the shared
 * generator. */
tg_status tg_model_from_preset(const char *name, tg_model_sizes sizes, tg_model *model);
tg_status tg_model_from_config(const json_t *config, tg_model *model);

/* A config.json gives fresh weights. A model's folder, or that of a run, gives the saved ones. */
tg_status tg_model_load(const char *path, tg_model *model);

tg_status tg_model_save(const tg_model *model, const char *folder);
int64_t tg_model_parameter_count(const tg_model *model);
void tg_model_free(tg_model *model);

/* The architectures, which model.c lists by their "model_type". Each reads and completes
 * model->config, and sets the other fields. */
tg_status tg_build_mlp(tg_model *model);
tg_status tg_build_cnn(tg_model *model);

#endif
