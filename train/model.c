/* Turning the command's flags into the options of <tilegrad/model.h>. */
#include "train/model.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/tilegrad.h>

#include "io/json.h"
#include "io/support.h"

/* The result may point to `lora`, which this fills in, so that must last as long. If the model
 * `has_adapter` already, --lora adds no second one. */
static tg_model_options options_of(const tg_model_changes *changes, bool has_adapter,
                                   tg_lora_options *lora) {
    tg_model_options options = tg_model_defaults();
    options.dtype = changes->dtype;
    options.dropout = changes->dropout;
    options.tokenizer = changes->tokenizer;
    options.grows_embedding = changes->grows_embedding;
    options.skips_tokenizer = changes->skips_tokenizer;
    options.skips_weights = changes->skips_weights;
    options.frozen = changes->frozen;
    options.base = changes->base;
    options.sink = changes->sink;
    *lora = changes->lora;
    lora->dropout = fmax(lora->dropout, 0);
    if (lora->rank > 0 && !has_adapter) options.lora = lora;
    return options;
}

/* Many lists of targets name the same layers, so the list is tried on a model of the same config.
 * That model's weights are never made. */
static bool has_targets(tg_model *model, const tg_model_changes *changes) {
    tg_generator_state generator = tg_generator_get_state(NULL);
    tg_lora_options lora;
    tg_model_options options = options_of(changes, false, &lora);
    options.skips_tokenizer = true;
    options.grows_embedding = false;
    options.tokenizer = NULL;
    tg_model *other = tg_model_from_config(tg_model_config(model), NULL, &options);
    bool is_same =
        other && strcmp(tg_model_lora(other)->targets, tg_model_lora(model)->targets) == 0;
    tg_model_free(other);
    tg_generator_set_state(NULL, generator);
    return is_same;
}

/* run.json keeps 15 digits of a number. */
static bool differs(double given, double stored) {
    return fabs(given - stored) > 1e-14 * stored;
}

static void check_same_adapter(tg_model *model, const char *origin,
                               const tg_model_changes *changes) {
    const tg_lora_options *own = tg_model_lora(model), *given = &changes->lora;
    if (given->rank == 0) return;
    const char *flag = given->rank != own->rank                                ? "--lora"
                       : given->alpha > 0 && differs(given->alpha, own->alpha) ? "--lora-alpha"
                       : given->dropout >= 0 && differs(given->dropout, own->dropout)
                           ? "--lora-dropout"
                       : given->targets && !has_targets(model, changes) ? "--lora-targets"
                                                                        : NULL;
    if (flag)
        tg_raise(TG_ERROR_ARGUMENT,
                 "%s differs from the adapter that %s has already, of rank %" PRId64
                 ", alpha %g and dropout %g, on %.200s. Leave the flag out to train that adapter "
                 "further, or merge it first with tilegrad export",
                 flag, origin, own->rank, own->alpha, own->dropout, own->targets);
}

/* Takes over the handle, which is NULL after an error, and ends the scope. */
static tg_status wrap(tg_scope scope, tg_model *handle, tg_opened_model *model) {
    *model = (tg_opened_model){.handle = handle};
    const char *config = tg_error() == TG_OK ? tg_model_config(handle) : NULL;
    if (config) {
        model->config = tg_parse_json((tg_bytes){(const unsigned char *)config, strlen(config)});
        model->is_language = tg_model_size(handle, TG_MODEL_VOCABULARY) > 0;
        model->first_dtype = tg_model_stored_dtype(handle);
    }
    if (tg_error() != TG_OK) tg_close_model(model);
    return tg_scope_pass(scope);
}

static tg_model *from_config(const json_t *config, const char *folder,
                             const tg_lora_options *adapter, const tg_model_changes *changes) {
    tg_lora_options lora;
    tg_model_options options = options_of(changes, adapter != NULL, &lora);
    if (adapter) options.lora = adapter;
    if (changes->base) tg_raise(TG_ERROR_ARGUMENT, "--base is for an adapter, and there is none");
    char *text = json_dumps(config, JSON_COMPACT);
    if (!text) tg_raise(TG_ERROR_MEMORY, "no memory for the model's config");
    tg_model *handle = tg_error() == TG_OK ? tg_model_from_config(text, folder, &options) : NULL;
    free(text);
    return handle;
}

tg_status tg_open_preset(const char *name, tg_classifier_sizes sizes,
                         const tg_model_changes *changes, tg_opened_model *model) {
    tg_scope scope = tg_scope_begin();
    json_t *config = json_loads(tg_preset_config(name), 0, NULL);
    if (tg_preset_needs_sizes(name)) {
        json_object_set_new(config, "input_shape", tg_json_from_shape(sizes.sample));
        json_object_set_new(config, "num_classes", json_integer(sizes.classes));
    }
    tg_model *handle = from_config(config, NULL, NULL, changes);
    json_decref(config);
    return wrap(scope, handle, model);
}

tg_status tg_open_config(const json_t *config, const char *origin, const char *folder,
                         const tg_lora_options *adapter, const tg_model_changes *changes,
                         tg_opened_model *model) {
    tg_scope scope = tg_scope_begin(), building = tg_scope_begin();
    tg_model *handle = from_config(config, folder, adapter, changes);
    if (handle && adapter && adapter->targets && changes->frozen[0] &&
        strcmp(tg_model_lora(handle)->targets, adapter->targets) != 0)
        tg_raise(TG_ERROR_ARGUMENT,
                 "its adapter is for a frozen layer, which takes none. Leave that layer out of "
                 "--freeze, or merge the adapter first with tilegrad export");
    if (tg_scope_pass_in(building, origin) == TG_OK && adapter)
        check_same_adapter(handle, origin, changes);
    return wrap(scope, handle, model);
}

tg_status tg_open_model_files(const char *path, const tg_model_changes *changes,
                              tg_opened_model *model) {
    tg_scope scope = tg_scope_begin();
    char *folder = tg_is_folder(path) ? tg_model_folder(path) : NULL;
    bool has_adapter = folder && tg_folder_has(folder, "adapter_config.json");
    tg_lora_options lora;
    tg_model_options options = options_of(changes, has_adapter, &lora);
    tg_model *handle = tg_error() == TG_OK ? tg_model_load(path, &options) : NULL;
    if (handle && has_adapter) check_same_adapter(handle, path, changes);
    tg_status status = wrap(scope, handle, model);
    model->has_saved_weights = status == TG_OK && folder;
    free(folder);
    return status;
}

void tg_close_model(tg_opened_model *model) {
    tg_model_free(model->handle);
    json_decref(model->config);
    free(model->passed_over);
    *model = (tg_opened_model){0};
}

bool tg_is_preset(const char *name) {
    return tg_preset_config(name) != NULL;
}

tg_classifier_sizes tg_sizes_of_classifier(const tg_opened_model *model) {
    return (tg_classifier_sizes){tg_model_sample_shape(model->handle),
                                 tg_model_size(model->handle, TG_MODEL_CLASSES)};
}

tg_dict *tg_trained_parameters(const tg_opened_model *model) {
    tg_scope scope = tg_scope_begin();
    tg_dict *all = tg_module_parameters(tg_model_module(model->handle), NULL);
    tg_dict *trained = tg_dict_new();
    for (size_t i = 0; trained && i < tg_dict_size(all); i++)
        if (tg_is_trainable(tg_dict_tensor(all, i)))
            tg_dict_add(trained, tg_dict_name(all, i), tg_dict_tensor(all, i));
    tg_dict_free(all);
    if (tg_scope_pass(scope) == TG_OK) return trained;
    tg_dict_free(trained);
    return NULL;
}

bool tg_relies_on_base(const tg_opened_model *model) {
    return tg_model_base(model->handle) &&
           tg_model_size(model->handle, TG_MODEL_TRAINED_PARAMETERS) <
               tg_model_size(model->handle, TG_MODEL_PARAMETERS);
}

tg_checkpoint_options tg_state_to_save(const tg_opened_model *model, tg_optimizer *optimizer) {
    tg_checkpoint_options options =
        tg_checkpoint_defaults(tg_model_module(model->handle), optimizer);
    options.skips_frozen = tg_relies_on_base(model);
    return options;
}

tg_status tg_drop_saved_weights(const tg_opened_model *model) {
    tg_scope scope = tg_scope_begin();
    tg_dict *weights = tg_relies_on_base(model)
                           ? tg_trained_parameters(model)
                           : tg_module_tensors(tg_model_module(model->handle), NULL);
    tg_no_grad_begin();
    for (size_t i = 0; i < tg_dict_size(weights); i++) tg_fill(tg_dict_tensor(weights, i), 0);
    tg_no_grad_end();
    tg_dict_free(weights);
    return tg_scope_pass(scope);
}
