/* A model's LoRA adapter, and the folder in which PEFT stores one. */
#ifndef TG_NN_MODELS_ADAPTER_H
#define TG_NN_MODELS_ADAPTER_H

#include "nn/models/model.h"

#define TG_ADAPTER_CONFIG_FILE "adapter_config.json"

/* Adds adapters to a language model's layers, and records their options in model->lora. */
void tg_add_adapter(tg_model *model, const tg_lora_options *options);

/* Whether a parameter's dotted name is that of an adapter's A or B. */
bool tg_is_adapter_weight(const char *name);

/* A folder's adapter, with its weights unread. */
typedef struct {
    const char *folder;
    char *weights_path;
    json_t *config;
    json_t *shapes;       /* of its weights, by their names in the module */
    tg_lora_options lora; /* the options that give a model these weights; it owns its targets */
    char *base_checksum;  /* NULL unless tilegrad wrote the folder */
} tg_stored_adapter;

/* Refuses by name whatever is not plain LoRA on linear layers. Close it after an error too. */
tg_status tg_open_adapter(const char *folder, tg_stored_adapter *adapter);
void tg_close_adapter(tg_stored_adapter *adapter);

/* The folder of the base that the adapter names: a path, or a model in Hugging Face's cache. The
 * caller frees it; NULL on an error. */
char *tg_find_base(const tg_stored_adapter *adapter);

/* For a model that was built with the adapter's options: it is an error unless the two have the
 * same weights in the same shapes. */
void tg_check_adapter(const tg_model *model, const tg_stored_adapter *adapter);

/* `sink` may be NULL. */
tg_status tg_read_adapter(const tg_model *model, const tg_stored_adapter *adapter,
                          const tg_weight_sink *sink);

/* The two halves of adapter_config.json: a config's options, and the config for a model. The first
 * leaves the targets open. The caller frees the second, which is NULL on an error. */
tg_lora_options tg_read_adapter_config(json_t *config);
json_t *tg_describe_adapter(const tg_model *model);

#endif
