/* Building, loading and saving a model of any family. */
#include "nn/models/model.h"

#include <inttypes.h>
#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/ops.h>
#include <tilegrad/tape.h>

#include "io/json.h"
#include "io/support.h"
#include "io/text.h"
#include "nn/models/config.h"
#include "nn/models/families.h"
#include "nn/models/presets.h"
#include "nn/models/weights.h"

static const char config_file[] = "config.json", weights_file[] = "model.safetensors";

/* The limit is far enough below 2^63 that the bytes of all weights, gradients and moments can be
 * added up. */
static tg_status check_size(const tg_model *model) {
    if (tg_model_parameter_count(model) <= TG_MAX_PARAMETERS) return TG_OK;
    return tg_raise(TG_ERROR_FORMAT, "the model is past the limit of %" PRId64 " parameters",
                    TG_MAX_PARAMETERS);
}

static tg_status build(tg_model *model, const tg_model_changes *changes) {
    static const char version_key[] = "tilegrad_config_version";
    tg_config_default(model->config, version_key, json_integer(TG_CONFIG_VERSION));
    if (!json_object_get(model->config, version_key))
        return tg_raise(TG_ERROR_MEMORY, "no memory for the model's config");
    tg_status status = tg_check_version(model->config, version_key, TG_CONFIG_VERSION);
    if (status != TG_OK) return status;
    const tg_family *kind = tg_find_family(model->config);
    if (!kind) return TG_ERROR_FORMAT;
    if (changes->dropout > 0 && !kind->dropout_keys[0])
        return tg_raise(TG_ERROR_ARGUMENT, "--dropout is for transformers, and %s has none",
                        kind->model_type);
    for (const char *const *key = kind->dropout_keys; *key && changes->dropout >= 0; key++)
        json_object_set_new(model->config, *key, json_real(changes->dropout));
    model->dtype = changes->dtype;
    status = kind->build(model);
    if (model->language) model->language->dtype = changes->dtype;
    return status == TG_OK ? check_size(model) : status;
}

static tg_status open_vocabulary(tg_model *model, const char *own_folder,
                                 const tg_model_changes *changes) {
    if (changes->skips_tokenizer) return TG_OK;
    const char *chosen = changes->tokenizer;
    if (!model->language)
        return chosen ? tg_raise(TG_ERROR_ARGUMENT, "--tokenizer is for transformers") : TG_OK;
    tg_vocabulary_source source = {own_folder, chosen, model->language};
    return tg_vocabulary_open(&model->vocabulary, &source, model->config);
}

static tg_status finish(tg_scope scope, tg_model *model) {
    if (tg_error() != TG_OK) tg_model_free(model);
    return tg_scope_pass(scope);
}

tg_status tg_model_from_preset(const char *name, tg_model_sizes sizes,
                               const tg_model_changes *changes, tg_model *model) {
    tg_scope scope = tg_scope_begin();
    *model = (tg_model){.config = json_loads(tg_preset_config(name), 0, NULL)};
    if (tg_preset_needs_sizes(name)) {
        json_object_set_new(model->config, "input_shape", tg_json_from_shape(sizes.sample));
        json_object_set_new(model->config, "num_classes", json_integer(sizes.classes));
    }
    if (build(model, changes) == TG_OK) open_vocabulary(model, NULL, changes);
    return finish(scope, model);
}

tg_status tg_model_from_config(const json_t *config, const char *origin, const char *folder,
                               const tg_model_changes *changes, tg_model *model) {
    tg_scope scope = tg_scope_begin(), building = tg_scope_begin();
    *model = (tg_model){.config = json_deep_copy(config)};
    build(model, changes);
    if (tg_scope_pass_in(building, origin) == TG_OK) open_vocabulary(model, folder, changes);
    return finish(scope, model);
}

static void load_classifier(tg_module *module, const char *folder, const tg_weight_sink *sink) {
    char *path = tg_text("%s/%s", folder, weights_file);
    bool is_loaded = path && tg_module_load(module, path) == TG_OK;
    tg_dict *weights = is_loaded && sink ? tg_module_tensors(module, NULL) : NULL;
    for (size_t i = 0; weights && i < tg_dict_size(weights) && tg_error() == TG_OK; i++)
        sink->take(sink->context, tg_dict_name(weights, i), tg_dict_tensor(weights, i));
    tg_dict_free(weights);
    free(path);
}

static void load_weights(tg_model *model, const char *folder, const tg_weight_sink *sink) {
    if (model->language)
        tg_load_weights(model->language, model->module, folder, sink);
    else
        load_classifier(model->module, folder, sink);
}

static void load(const char *config, bool has_weights, const tg_model_changes *changes,
                 tg_model *model) {
    model->has_saved_weights = has_weights;
    model->config = tg_load_json(config);
    if (!model->config) return;
    tg_scope scope = tg_scope_begin();
    build(model, changes);
    char *copy = tg_scope_pass_in(scope, config) == TG_OK ? tg_text("%s", config) : NULL;
    if (!copy) return;
    const char *folder = dirname(copy);
    if (open_vocabulary(model, folder, changes) == TG_OK && has_weights && !changes->skips_weights)
        load_weights(model, folder, changes->sink);
    free(copy);
}

/* The path of the folder's config.json. A run keeps it in model/, and Hugging Face's cache in the
 * snapshot that refs/main names. */
static char *find_config(const char *folder) {
    if (tg_folder_has(folder, "model/config.json"))
        return tg_text("%s/model/%s", folder, config_file);
    if (tg_folder_has(folder, config_file) || !tg_folder_has(folder, "refs/main"))
        return tg_text("%s/%s", folder, config_file);
    size_t size;
    char *reference = tg_text("%s/refs/main", folder);
    char *commit = reference ? tg_load_text(reference, &size) : NULL;
    char *path = commit ? tg_text("%s/snapshots/%.*s/%s", folder, (int)strcspn(commit, "\n"),
                                  commit, config_file)
                        : NULL;
    free(commit);
    free(reference);
    return path;
}

char *tg_model_folder(const char *path) {
    char *config = tg_is_folder(path) ? find_config(path) : tg_text("%s", path);
    char *folder = config ? tg_text("%s", dirname(config)) : NULL;
    free(config);
    return folder;
}

tg_status tg_model_load(const char *path, const tg_model_changes *changes, tg_model *model) {
    *model = (tg_model){0};
    tg_scope scope = tg_scope_begin();
    bool is_folder = tg_is_folder(path);
    char *config = is_folder ? find_config(path) : tg_text("%s", path);
    if (config) load(config, is_folder, changes, model);
    free(config);
    return finish(scope, model);
}

tg_tensor *tg_model_loss(const tg_model *model, tg_tensor *samples, tg_tensor *labels,
                         tg_reduction reduction, tg_tensor **logits) {
    tg_cross_entropy_options options = tg_cross_entropy_defaults();
    options.reduction = reduction;
    if (model->language)
        return tg_language_loss(model->language, model->module, samples, labels, &options);
    tg_tensor *output = tg_forward(
        model->module, model->dtype == TG_F32 ? samples : tg_cast(samples, model->dtype));
    if (logits) *logits = output;
    return tg_cross_entropy_with(output, labels, &options);
}

/* The config comes last, so a folder that has one is complete. */
tg_status tg_model_save_small_files(const tg_model *model, const char *folder, tg_file_saver save) {
    char *config = tg_text("%s/%s", folder, config_file);
    tg_status status =
        config ? tg_small_files_save(&model->vocabulary.files, folder, save) : TG_ERROR_MEMORY;
    if (status == TG_OK) status = save(config, tg_write_json, model->config);
    free(config);
    return status;
}

/* transformers loads a model in the type that its config names. */
static json_t *config_with_dtype(const tg_model *model, tg_dtype dtype) {
    const char *name = dtype == TG_BF16 ? "bfloat16" : dtype == TG_F16 ? "float16" : "float32";
    json_t *config = json_copy(model->config);
    if (!model->language) return config;
    json_object_set_new(config, "dtype", json_string(name));
    json_object_set_new(config, "torch_dtype", json_string(name));
    return config;
}

tg_status tg_model_save_beside_weights(const tg_model *model, const char *folder, tg_dtype dtype) {
    tg_model saved = *model;
    saved.config = config_with_dtype(model, dtype);
    tg_status status = tg_model_save_small_files(&saved, folder, tg_file_replace);
    json_decref(saved.config);
    return status;
}

tg_status tg_model_save(const tg_model *model, const char *folder) {
    char *weights = tg_text("%s/%s", folder, weights_file);
    tg_status status = weights ? tg_make_folders(folder) : TG_ERROR_MEMORY;
    if (status == TG_OK) status = tg_save_weights(model->language, model->module, weights);
    free(weights);
    return status == TG_OK ? tg_model_save_beside_weights(model, folder, TG_F32) : status;
}

tg_status tg_model_stream_weights(const tg_model *model, const char *folder, tg_dtype dtype,
                                  tg_weight_source source, void *context) {
    char *path = tg_text("%s/%s", folder, weights_file);
    tg_status status =
        path ? tg_stream_weights(model->language, model->module, dtype, path, source, context)
             : TG_ERROR_MEMORY;
    free(path);
    return status;
}

tg_status tg_model_drop_weights(const tg_model *model) {
    tg_scope scope = tg_scope_begin();
    tg_dict *weights = tg_module_tensors(model->module, NULL);
    tg_no_grad_begin();
    for (size_t i = 0; i < tg_dict_size(weights); i++) tg_fill(tg_dict_tensor(weights, i), 0);
    tg_no_grad_end();
    tg_dict_free(weights);
    return tg_scope_pass(scope);
}

int64_t tg_model_parameter_count(const tg_model *model) {
    tg_dict *parameters = tg_module_parameters(model->module, NULL);
    int64_t count = 0;
    for (size_t i = 0; i < tg_dict_size(parameters) && count <= TG_MAX_PARAMETERS; i++)
        count += tg_numel(tg_dict_tensor(parameters, i));
    tg_dict_free(parameters);
    return count;
}

void tg_model_free(tg_model *model) {
    tg_module_free(model->module);
    tg_language_free(model->language);
    tg_vocabulary_free(&model->vocabulary);
    json_decref(model->config);
    free(model->passed_over);
    *model = (tg_model){0};
}
