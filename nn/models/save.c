/* Saving a model as a folder for transformers. */
#include <stdlib.h>
#include <tilegrad/tilegrad.h>

#include "io/json.h"
#include "io/support.h"
#include "nn/models/adapter.h"
#include "nn/models/weights.h"

/* transformers loads a model in the type that its config names. */
static json_t *config_with_dtype(const tg_model *model, tg_dtype dtype) {
    const char *name = dtype == TG_BF16 ? "bfloat16" : dtype == TG_F16 ? "float16" : "float32";
    json_t *config = json_copy(model->config);
    if (!model->language) return config;
    json_object_set_new(config, "dtype", json_string(name));
    json_object_set_new(config, "torch_dtype", json_string(name));
    return config;
}

/* The config comes last, so a folder that has one is complete. */
static tg_status save_small_files(const tg_model *model, const char *folder, tg_dtype dtype,
                                  tg_file_saver save) {
    char *path = tg_text("%s/%s", folder, TG_CONFIG_FILE);
    json_t *config = config_with_dtype(model, dtype);
    tg_status status =
        path ? tg_small_files_save(&model->vocabulary.files, folder, save) : TG_ERROR_MEMORY;
    if (status == TG_OK) status = save(path, tg_write_json, config);
    json_decref(config);
    free(path);
    return status;
}

tg_status tg_model_save_config(const tg_model *model, const char *folder) {
    if (!model || !folder)
        return tg_raise(TG_ERROR_ARGUMENT, "tg_model_save_config: NULL argument");
    return save_small_files(model, folder, TG_F32, tg_file_create);
}

static bool was_rounded(const tg_model *model, const tg_tensor *weight) {
    return model->base.folder && !model->base.is_bf16 && tg_dtype_of(weight) == TG_BF16 &&
           !tg_is_trainable(weight);
}

typedef struct {
    const tg_model *model;
    const tg_weight_sink *sink;
} filter;

static void pass_if_rounded(void *context, const char *name, tg_tensor *value) {
    const filter *self = context;
    if (was_rounded(self->model, tg_module_tensor(self->model->module, name)))
        self->sink->take(self->sink->context, name, value);
}

/* The model has its adapter already, so only the other weights are given. */
static void give_own_weights(void *context, const tg_weight_sink *sink) {
    tg_model *model = context;
    tg_dict *weights = tg_base_weights(model);
    bool needs_base = false;
    for (size_t i = 0; i < tg_dict_size(weights) && tg_error() == TG_OK; i++) {
        if (was_rounded(model, tg_dict_tensor(weights, i)))
            needs_base = true;
        else
            sink->take(sink->context, tg_dict_name(weights, i), tg_dict_tensor(weights, i));
    }
    tg_dict_free(weights);
    if (needs_base && tg_error() == TG_OK)
        tg_model_read_base(model, model->base.folder, model->base.checksum,
                           &(tg_weight_sink){pass_if_rounded, &(filter){model, sink}});
}

static void check_options(const char *folder, const tg_model_save_options *options) {
    if (options->dtype != TG_F32 && options->dtype != TG_BF16 && options->dtype != TG_F16)
        tg_raise(TG_ERROR_TYPE, "tg_model_save: the weights must be f32, bf16 or f16");
    if (options->shard_size < 1)
        tg_raise(TG_ERROR_ARGUMENT, "tg_model_save: the size of a shard must be above 0");
    if (tg_folder_has(folder, TG_ADAPTER_CONFIG_FILE))
        tg_raise(TG_ERROR_IO, "%s holds an adapter, which would be applied to the saved model",
                 folder);
}

tg_status tg_model_save(tg_model *model, const char *folder, const tg_model_save_options *options) {
    if (!model || !folder) return tg_raise(TG_ERROR_ARGUMENT, "tg_model_save: NULL argument");
    tg_scope scope = tg_scope_begin();
    tg_model_save_options resolved = tg_model_save_defaults();
    if (tg_take_options("tg_model_save", &resolved, options) == TG_OK && !tg_is_rehearsing())
        check_options(folder, &resolved);
    if (!resolved.source) {
        resolved.source = give_own_weights;
        resolved.context = model;
    }
    if (tg_error() == TG_OK && !tg_is_rehearsing()) tg_make_folders(folder);
    if (tg_error() == TG_OK && tg_write_weights(model, folder, &resolved) == TG_OK &&
        !tg_is_rehearsing())
        save_small_files(model, folder, resolved.dtype, tg_file_replace);
    return tg_scope_pass(scope);
}
