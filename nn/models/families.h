/* The families of models, by the "model_type" of their configs. */
#ifndef TG_NN_MODELS_FAMILIES_H
#define TG_NN_MODELS_FAMILIES_H

#include "nn/models/model.h"

/* Each file of families/ defines one of these as tg_family_NAME, which families.c lists. */
typedef struct {
    const char *model_type;
    /* Reads model->config and fills in its defaults, and sets model->module. A classifier also sets
     * model->sizes, and a language model model->language. */
    tg_status (*build)(tg_model *model);
    /* The keys of the config that --dropout sets. The list ends with NULL. */
    const char *dropout_keys[4];
} tg_family;

/* NULL on an error. */
const tg_family *tg_find_family(json_t *config);

#endif
