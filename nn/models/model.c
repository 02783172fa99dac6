#include "nn/models/model.h"

#include <stdlib.h>
#include <string.h>

#include "io/json.h"
#include "io/support.h"

static const char config_file[] = "config.json", weights_file[] = "model.safetensors";

static const struct {
    const char *model_type;
    tg_status (*build)(tg_model *model);
} architectures[] = {{"mlp", tg_build_mlp}, {"cnn", tg_build_cnn}};

static const struct {
    const char *name, *config;
} presets[] = {{"mlp", "{\"model_type\": \"mlp\"}"}, {"cnn", "{\"model_type\": \"cnn\"}"}};

static const char *preset_config(const char *name) {
    for (size_t i = 0; i < TG_LENGTH(presets); i++)
        if (strcmp(presets[i].name, name) == 0) return presets[i].config;
    return NULL;
}

bool tg_is_preset(const char *name) {
    return preset_config(name) != NULL;
}

static tg_status build(tg_model *model) {
    const json_t *version = json_object_get(model->config, "tilegrad_config_version");
    if (version && json_integer_value(version) != TG_CONFIG_VERSION)
        return tg_raise(TG_ERROR_FORMAT,
                        "\"tilegrad_config_version\" must be the whole number %d for this release",
                        TG_CONFIG_VERSION);
    if (json_object_set_new(model->config, "tilegrad_config_version",
                            json_integer(TG_CONFIG_VERSION)) != 0)
        return tg_raise(TG_ERROR_MEMORY, "no memory for the model's config");
    const char *type = json_string_value(json_object_get(model->config, "model_type"));
    if (!type) return tg_raise(TG_ERROR_FORMAT, "the config names no \"model_type\"");
    for (size_t i = 0; i < TG_LENGTH(architectures); i++)
        if (strcmp(architectures[i].model_type, type) == 0) return architectures[i].build(model);
    return tg_raise(TG_ERROR_FORMAT, "the model_type \"%s\" is not supported", type);
}

tg_status tg_model_from_config(const json_t *config, tg_model *model) {
    *model = (tg_model){.config = json_deep_copy(config)};
    tg_scope scope = tg_scope_begin();
    if (build(model) != TG_OK) tg_model_free(model);
    return tg_scope_pass(scope);
}

tg_status tg_model_from_preset(const char *name, tg_model_sizes sizes, tg_model *model) {
    json_t *config = json_loads(preset_config(name), 0, NULL);
    json_object_set_new(config, "input_shape", tg_json_from_shape(sizes.sample));
    json_object_set_new(config, "num_classes", json_integer(sizes.classes));
    tg_status status = tg_model_from_config(config, model);
    json_decref(config);
    return status;
}

static tg_status load_config(const char *path, tg_model *model) {
    json_t *config = tg_load_json(path);
    if (!config) return tg_error();
    tg_scope scope = tg_scope_begin();
    tg_model_from_config(config, model);
    json_decref(config);
    return tg_scope_pass_in(scope, path);
}

static void load_folder(const char *folder, tg_model *model) {
    char *run_config = tg_text("%s/model/%s", folder, config_file);
    const char *within = run_config && tg_file_exists(run_config) ? "/model" : "";
    char *config = tg_text("%s%s/%s", folder, within, config_file);
    char *weights = tg_text("%s%s/%s", folder, within, weights_file);
    if (config && weights && load_config(config, model) == TG_OK)
        tg_module_load(model->module, weights);
    free(run_config);
    free(config);
    free(weights);
}

tg_status tg_model_load(const char *path, tg_model *model) {
    *model = (tg_model){0};
    tg_scope scope = tg_scope_begin();
    if (tg_is_folder(path))
        load_folder(path, model);
    else
        load_config(path, model);
    if (tg_error() != TG_OK) tg_model_free(model);
    return tg_scope_pass(scope);
}

/* The config comes last, so a folder that has one is complete. */
tg_status tg_model_save(const tg_model *model, const char *folder) {
    char *config = tg_text("%s/%s", folder, config_file);
    char *weights = tg_text("%s/%s", folder, weights_file);
    tg_status status = config && weights ? tg_make_folders(folder) : TG_ERROR_MEMORY;
    if (status == TG_OK) status = tg_module_save(model->module, weights);
    if (status == TG_OK) status = tg_save_json(config, model->config);
    free(config);
    free(weights);
    return status;
}

int64_t tg_model_parameter_count(const tg_model *model) {
    tg_dict *parameters = tg_module_parameters(model->module, NULL);
    int64_t count = 0;
    for (size_t i = 0; i < tg_dict_size(parameters); i++)
        count += tg_numel(tg_dict_tensor(parameters, i));
    tg_dict_free(parameters);
    return count;
}

void tg_model_free(tg_model *model) {
    tg_module_free(model->module);
    json_decref(model->config);
    *model = (tg_model){0};
}
