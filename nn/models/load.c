/* Finding the files of a model or an adapter, and loading it from them. */
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/rehearsal.h>

#include "io/json.h"
#include "io/support.h"
#include "io/text.h"
#include "nn/models/adapter.h"
#include "nn/models/weights.h"

/* The path of the folder's config.json. A run keeps it in model/, and Hugging Face's cache in the
 * snapshot that refs/main names. */
static char *find_config(const char *folder) {
    if (tg_folder_has(folder, "model/" TG_CONFIG_FILE))
        return tg_text("%s/model/%s", folder, TG_CONFIG_FILE);
    if (tg_folder_has(folder, TG_CONFIG_FILE) || !tg_folder_has(folder, "refs/main"))
        return tg_text("%s/%s", folder, TG_CONFIG_FILE);
    size_t size;
    char *reference = tg_text("%s/refs/main", folder);
    char *commit = reference ? tg_load_text(reference, &size) : NULL;
    char *path = commit ? tg_text("%s/snapshots/%.*s/%s", folder, (int)strcspn(commit, "\n"),
                                  commit, TG_CONFIG_FILE)
                        : NULL;
    free(commit);
    free(reference);
    return path;
}

char *tg_model_folder(const char *path) {
    if (!path) tg_raise(TG_ERROR_ARGUMENT, "the model's path is NULL");
    char *config = !path ? NULL : tg_is_folder(path) ? find_config(path) : tg_text("%s", path);
    char *folder = config ? tg_text("%s", dirname(config)) : NULL;
    free(config);
    return folder;
}

static void read_classifier(tg_module *module, const char *folder, const tg_weight_sink *sink) {
    char *path = tg_text("%s/%s", folder, TG_WEIGHTS_FILE);
    bool is_loaded = path && tg_module_load(module, path) == TG_OK;
    tg_dict *weights = is_loaded && sink ? tg_module_tensors(module, NULL) : NULL;
    for (size_t i = 0; weights && i < tg_dict_size(weights) && tg_error() == TG_OK; i++)
        sink->take(sink->context, tg_dict_name(weights, i), tg_dict_tensor(weights, i));
    tg_dict_free(weights);
    free(path);
}

/* `checksum` may be NULL. A rehearsal reads no elements, so it has no checksum to compare. */
static void read_base(tg_model *model, const char *folder, const char *checksum,
                      const tg_weight_sink *sink) {
    tg_base base = {0};
    if (tg_load_weights(model, folder, sink, checksum != NULL, &base) != TG_OK) return;
    if (checksum && !tg_is_rehearsing() && strcmp(checksum, base.checksum) != 0)
        tg_raise(TG_ERROR_DATA,
                 "%s is not the base that was trained on: its weights have the checksum %s, not "
                 "%s. If that base has moved, give its folder as --base",
                 folder, base.checksum, checksum);
    if (sink || model->stored_vocabulary > 0 || tg_error() != TG_OK) return;
    base.folder = realpath(folder, NULL);
    if (!base.folder) tg_raise_errno("find", folder);
    free(model->base.folder);
    model->base = base;
}

tg_status tg_model_read_base(tg_model *model, const char *base, const char *checksum,
                             const tg_weight_sink *sink) {
    tg_scope scope = tg_scope_begin();
    if (!checksum) tg_raise(TG_ERROR_ARGUMENT, "tg_model_read_base: the checksum is NULL");
    if (base && !tg_is_folder(base))
        tg_raise(TG_ERROR_IO,
                 "the frozen weights come from %s, and there is no such folder. If it has moved, "
                 "give its new place as --base",
                 base);
    bool may_read = tg_is_language_model(model, "tg_model_read_base") && tg_error() == TG_OK;
    char *folder = may_read ? tg_model_folder(base) : NULL;
    if (folder) read_base(model, folder, checksum, sink);
    free(folder);
    return tg_scope_pass(scope);
}

/* The model of the config in `folder`, with its weights still unread. */
static tg_model *open_folder(const char *folder, const char *tokenizer,
                             const tg_model_options *options) {
    char *config = tg_text("%s/%s", folder, TG_CONFIG_FILE);
    tg_model *model = config
                          ? tg_build_model(tg_load_json(config),
                                           &(tg_model_origin){config, folder, tokenizer}, options)
                          : NULL;
    if (model) model->stored_dtype = tg_stored_dtype_of_weights(folder);
    if (model && model->language && options->skips_weights) tg_expect_stored_dtype(model);
    free(config);
    return model;
}

static tg_model *load_model(const char *folder, const tg_model_options *options) {
    if (options->base) {
        tg_raise(TG_ERROR_ARGUMENT, "--base is for an adapter, and %s holds a whole model", folder);
        return NULL;
    }
    tg_model *model = open_folder(folder, folder, options);
    if (!model || options->skips_weights) return model;
    if (model->language)
        read_base(model, folder, NULL, options->sink);
    else
        read_classifier(model->module, folder, options->sink);
    return model;
}

static tg_model *open_base(const tg_stored_adapter *adapter, const char *base,
                           tg_model_options options) {
    tg_lora_options lora = adapter->lora;
    if (options.lora)
        tg_raise(TG_ERROR_ARGUMENT, "%s is an adapter already, and cannot get another",
                 adapter->folder);
    options.lora = &lora;
    bool has_tokenizer = tg_folder_has(adapter->folder, "tokenizer_config.json") ||
                         tg_folder_has(adapter->folder, "tokenizer.json");
    char *context = tg_text("the adapter %s does not fit the base %s", adapter->folder, base);
    if (tg_error() != TG_OK) {
        free(context);
        return NULL;
    }
    tg_scope scope = tg_scope_begin();
    tg_model *model = open_folder(base, has_tokenizer ? adapter->folder : base, &options);
    if (model) tg_check_adapter(model, adapter);
    if (tg_error() == TG_ERROR_ARGUMENT || tg_error() == TG_ERROR_SHAPE)
        tg_scope_pass_in(scope, context);
    else
        tg_scope_pass(scope);
    free(context);
    return model;
}

static tg_model *load_adapter(const char *folder, const tg_model_options *options) {
    tg_stored_adapter adapter;
    char *place = tg_open_adapter(folder, &adapter) != TG_OK ? NULL
                  : options->base                            ? tg_text("%s", options->base)
                                                             : tg_find_base(&adapter);
    if (place && !tg_is_folder(place)) tg_raise(TG_ERROR_IO, "--base %s is no folder", place);
    char *base = tg_error() == TG_OK ? tg_model_folder(place) : NULL;
    tg_model *model = base ? open_base(&adapter, base, *options) : NULL;
    if (model && tg_error() == TG_OK && !options->skips_weights &&
        tg_read_adapter(model, &adapter, options->sink) == TG_OK)
        read_base(model, base, adapter.base_checksum, options->sink);
    tg_close_adapter(&adapter);
    free(place);
    free(base);
    return model;
}

tg_model *tg_model_load(const char *path, const tg_model_options *options) {
    tg_scope scope = tg_scope_begin();
    tg_model_options resolved;
    char *folder = tg_take_model_options("tg_model_load", &resolved, options) == TG_OK
                       ? tg_model_folder(path)
                       : NULL;
    tg_model *model = NULL;
    if (folder && !tg_is_folder(path))
        model =
            tg_build_model(tg_load_json(path), &(tg_model_origin){path, folder, folder}, &resolved);
    else if (folder && tg_folder_has(folder, TG_ADAPTER_CONFIG_FILE))
        model = load_adapter(folder, &resolved);
    else if (folder)
        model = load_model(folder, &resolved);
    free(folder);
    if (tg_scope_pass(scope) == TG_OK) return model;
    tg_model_free(model);
    return NULL;
}
