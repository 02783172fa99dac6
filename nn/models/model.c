/* Building a model of any family from its config, and what can be asked of it. */
#include "nn/models/model.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/ops.h>
#include <tilegrad/tape.h>

#include "io/json.h"
#include "io/support.h"
#include "nn/models/adapter.h"
#include "nn/models/config.h"
#include "nn/models/families.h"

/* The limit is far enough below 2^63 that the bytes of all weights, gradients and moments can be
 * added up. */
static tg_status check_size(const tg_model *model) {
    if (tg_model_size(model, TG_MODEL_PARAMETERS) <= TG_MAX_PARAMETERS) return TG_OK;
    return tg_raise(TG_ERROR_FORMAT, "the model is past the limit of %" PRId64 " parameters",
                    TG_MAX_PARAMETERS);
}

static tg_status build_module(tg_model *model, const tg_model_options *options) {
    static const char version_key[] = "tilegrad_config_version";
    tg_config_default(model->config, version_key, json_integer(TG_CONFIG_VERSION));
    if (!json_object_get(model->config, version_key))
        return tg_raise(TG_ERROR_MEMORY, "no memory for the model's config");
    tg_status status = tg_check_version(model->config, version_key, TG_CONFIG_VERSION);
    if (status != TG_OK) return status;
    const tg_family *kind = tg_find_family(model->config);
    if (!kind) return TG_ERROR_FORMAT;
    if (options->dropout > 0 && !kind->dropout_keys[0])
        return tg_raise(TG_ERROR_ARGUMENT, "--dropout is for transformers, and %s has none",
                        kind->model_type);
    for (const char *const *key = kind->dropout_keys; *key && options->dropout >= 0; key++)
        json_object_set_new(model->config, *key, json_real(options->dropout));
    model->dtype = options->dtype;
    status = kind->build(model);
    if (model->language) model->language->dtype = options->dtype;
    return status == TG_OK ? check_size(model) : status;
}

static void build_from_config(tg_model *model, const tg_model_origin *origin,
                              const tg_model_options *options) {
    tg_scope scope = tg_scope_begin();
    build_module(model, options);
    if (origin->config)
        tg_scope_pass_in(scope, origin->config);
    else
        tg_scope_pass(scope);
    if (tg_error() != TG_OK) return;
    if (model->language && !options->skips_tokenizer) {
        tg_vocabulary_source source = {origin->folder, origin->tokenizer, options->tokenizer,
                                       model->language};
        tg_vocabulary_open(&model->vocabulary, &source, model->config);
    }
    const char *unfit = options->tokenizer         ? "--tokenizer"
                        : options->grows_embedding ? "--grow-embedding"
                        : options->lora            ? "--lora"
                                                   : NULL;
    if (unfit && !model->language) tg_raise(TG_ERROR_ARGUMENT, "%s is for transformers", unfit);
}

static void free_module(tg_model *model) {
    tg_module_free(model->module);
    tg_language_free(model->language);
    free((char *)model->lora.targets);
    free(model->base.folder);
}

/* The model is built anew from the config as it came, since that may name special tokens which only
 * the larger vocabulary has. */
static void grow(tg_model *model, json_t *config, const tg_model_origin *origin,
                 const tg_model_options *options) {
    const tg_tokenizer *tokenizer = tg_model_tokenizer(model);
    int64_t rows = model->language->vocabulary;
    if (!tokenizer || tg_tokenizer_size(tokenizer) <= rows) return;
    if (options->lora) {
        tg_raise(TG_ERROR_ARGUMENT,
                 "the embedding cannot grow under LoRA, which would never train the new rows; grow "
                 "it first, with tilegrad export --grow-embedding");
        return;
    }
    json_object_set_new(config, "vocab_size", json_integer(tg_tokenizer_size(tokenizer)));
    free_module(model);
    tg_vocabulary_free(&model->vocabulary);
    json_decref(model->config);
    *model = (tg_model){.config = json_incref(config), .stored_vocabulary = rows};
    build_from_config(model, origin, options);
}

/* Products round a weight to bf16 anyway, so a matrix that never changes needs no more. Vectors are
 * applied in f32, and are too small to matter. */
static void narrow_frozen_matrices(const tg_model *model) {
    tg_dict *weights = tg_module_parameters(model->module, NULL);
    for (size_t i = 0; i < tg_dict_size(weights); i++) {
        tg_tensor *weight = tg_dict_tensor(weights, i);
        if (!tg_is_trainable(weight) && tg_rank(weight) == 2) tg_convert(weight, TG_BF16);
    }
    tg_dict_free(weights);
}

static void check_new_rows_learn(const tg_model *model) {
    const tg_language *language = model->language;
    if (!tg_is_trainable(language->head) ||
        !tg_is_trainable(tg_module_tensor(model->module, language->layout->embedding)))
        tg_raise(TG_ERROR_ARGUMENT,
                 "the embedding cannot grow while it or the head is frozen, since "
                 "the new rows would never be trained");
}

static void choose_trained_weights(tg_model *model, const tg_model_options *options) {
    for (const char *const *pattern = options->frozen; pattern && *pattern; pattern++)
        tg_module_freeze(model->module, *pattern);
    if (model->stored_vocabulary > 0 && tg_error() == TG_OK) check_new_rows_learn(model);
    if (options->lora && tg_error() == TG_OK) tg_add_adapter(model, options->lora);
    if (model->language && model->dtype == TG_BF16 && tg_error() == TG_OK)
        narrow_frozen_matrices(model);
}

tg_model *tg_build_model(json_t *config, const tg_model_origin *origin,
                         const tg_model_options *options) {
    tg_scope scope = tg_scope_begin();
    tg_model *model = config ? tg_zeroed(1, sizeof *model) : NULL;
    tg_model_options own = *options;
    own.skips_tokenizer &= !own.grows_embedding;
    if (model) {
        model->config = json_deep_copy(config);
        build_from_config(model, origin, &own);
        if (own.grows_embedding && tg_error() == TG_OK) grow(model, config, origin, &own);
        if (tg_error() == TG_OK) choose_trained_weights(model, &own);
        model->stored_dtype = TG_F32;
    }
    json_decref(config);
    if (tg_scope_pass(scope) == TG_OK) return model;
    tg_model_free(model);
    return NULL;
}

tg_status tg_take_model_options(const char *caller, tg_model_options *resolved,
                                const tg_model_options *given) {
    *resolved = tg_model_defaults();
    tg_status status = tg_take_options(caller, resolved, given);
    if (status != TG_OK) return status;
    if (resolved->dtype != TG_F32 && resolved->dtype != TG_BF16)
        return tg_raise(TG_ERROR_TYPE, "%s: the activations must be f32 or bf16", caller);
    if (!(resolved->dropout < 1))
        return tg_raise(TG_ERROR_ARGUMENT, "%s: the dropout must be below 1", caller);
    return TG_OK;
}

tg_model *tg_model_from_config(const char *json, const char *folder,
                               const tg_model_options *options) {
    tg_model_options resolved;
    if (!json) tg_raise(TG_ERROR_ARGUMENT, "tg_model_from_config: the config is NULL");
    if (!json || tg_take_model_options("tg_model_from_config", &resolved, options) != TG_OK)
        return NULL;
    json_t *config = tg_parse_json((tg_bytes){(const unsigned char *)json, strlen(json)});
    return tg_build_model(config, &(tg_model_origin){NULL, folder, folder}, &resolved);
}

void tg_model_free(tg_model *model) {
    if (!model) return;
    free_module(model);
    tg_vocabulary_free(&model->vocabulary);
    json_decref(model->config);
    free(model->config_text);
    free(model);
}

static bool is_model(const tg_model *model, const char *caller) {
    if (!model) tg_raise(TG_ERROR_ARGUMENT, "%s: the model is NULL", caller);
    return model != NULL;
}

bool tg_is_language_model(const tg_model *model, const char *caller) {
    if (!is_model(model, caller)) return false;
    if (!model->language) tg_raise(TG_ERROR_ARGUMENT, "%s: the model is a classifier", caller);
    return model->language != NULL;
}

static bool has_same_weights(const tg_model *model, const tg_model *other) {
    tg_dict *own = tg_module_tensors(model->module, NULL);
    tg_dict *others = tg_module_tensors(other->module, NULL);
    bool is_same = tg_dict_size(own) == tg_dict_size(others);
    for (size_t i = 0; is_same && i < tg_dict_size(own); i++) {
        const tg_tensor *twin = tg_dict_find(others, tg_dict_name(own, i));
        is_same = twin && tg_shape_equal(tg_shape_of(twin), tg_shape_of(tg_dict_tensor(own, i)));
    }
    tg_dict_free(own);
    tg_dict_free(others);
    return is_same;
}

tg_status tg_model_take_weights(tg_model *model, tg_model *other) {
    static const char caller[] = "tg_model_take_weights";
    if (model == other) return is_model(model, caller) ? TG_OK : TG_ERROR_ARGUMENT;
    tg_scope scope = tg_scope_begin();
    if (is_model(model, caller) && is_model(other, caller)) {
        if (!has_same_weights(model, other))
            tg_raise(TG_ERROR_SHAPE, "the weights are not those of this model's config");
        if (tg_error() == TG_OK) {
            /* The tokenizer decides whether the config's padding token is one, and `other` may have
             * skipped it. */
            if (model->language) other->language->has_padding = model->language->has_padding;
            tg_model emptied = *model;
            model->module = other->module, other->module = emptied.module;
            model->language = other->language, other->language = emptied.language;
            model->lora = other->lora, other->lora = emptied.lora;
            model->base = other->base, other->base = emptied.base;
        }
    }
    tg_model_free(other);
    return tg_scope_pass(scope);
}

tg_module *tg_model_module(const tg_model *model) {
    return is_model(model, "tg_model_module") ? model->module : NULL;
}

const char *tg_model_config(tg_model *model) {
    if (!is_model(model, "tg_model_config")) return NULL;
    if (!model->config_text) model->config_text = json_dumps(model->config, JSON_INDENT(2));
    if (!model->config_text) tg_raise(TG_ERROR_MEMORY, "no memory for the model's config");
    return model->config_text;
}

const tg_tokenizer *tg_model_tokenizer(tg_model *model) {
    if (!tg_is_language_model(model, "tg_model_tokenizer")) return NULL;
    return tg_vocabulary_tokenizer(&model->vocabulary);
}

const tg_lora_options *tg_model_lora(const tg_model *model) {
    return model && model->lora.rank > 0 ? &model->lora : NULL;
}

const char *tg_model_base(const tg_model *model) {
    return model ? model->base.folder : NULL;
}

const char *tg_model_base_checksum(const tg_model *model) {
    return tg_model_base(model) ? model->base.checksum : NULL;
}

static int64_t count_parameters(const tg_model *model, bool only_trained) {
    tg_dict *parameters = tg_module_parameters(model->module, NULL);
    int64_t count = 0;
    for (size_t i = 0; i < tg_dict_size(parameters) && count <= TG_MAX_PARAMETERS; i++) {
        const tg_tensor *parameter = tg_dict_tensor(parameters, i);
        if (!only_trained || tg_is_trainable(parameter)) count += tg_numel(parameter);
    }
    tg_dict_free(parameters);
    return count;
}

int64_t tg_model_size(const tg_model *model, tg_model_size_kind kind) {
    if (!is_model(model, "tg_model_size")) return 0;
    switch (kind) {
    case TG_MODEL_PARAMETERS: return count_parameters(model, false);
    case TG_MODEL_TRAINED_PARAMETERS: return count_parameters(model, true);
    case TG_MODEL_VOCABULARY: return model->language ? model->language->vocabulary : 0;
    case TG_MODEL_CONTEXT: return model->language ? model->language->context : 0;
    case TG_MODEL_CLASSES: return model->sizes.classes;
    }
    tg_raise(TG_ERROR_ARGUMENT, "tg_model_size: there is no size %d", (int)kind);
    return 0;
}

tg_shape tg_model_sample_shape(const tg_model *model) {
    return is_model(model, "tg_model_sample_shape") ? model->sizes.sample : TG_SCALAR;
}

tg_dtype tg_model_stored_dtype(const tg_model *model) {
    return is_model(model, "tg_model_stored_dtype") ? model->stored_dtype : TG_F32;
}

static tg_status check_first_keys(const tg_model *model, const tg_tensor *first_keys,
                                  const tg_tensor *tokens) {
    if (!model->language)
        return tg_raise(TG_ERROR_ARGUMENT, "tg_model_loss: a classifier takes no first keys");
    tg_status status = tg_check(first_keys);
    if (status != TG_OK) return status;
    if (tg_dtype_of(first_keys) != TG_I32)
        return tg_raise(TG_ERROR_TYPE, "tg_model_loss: the first keys are %s, not i32",
                        tg_dtype_name(tg_dtype_of(first_keys)));
    if (tg_shape_equal(tg_shape_of(first_keys), tg_shape_of(tokens))) return TG_OK;
    return tg_raise(
        TG_ERROR_SHAPE, "tg_model_loss: the first keys %s are not one for each of the tokens %s",
        tg_format_shape(tg_shape_of(first_keys)).text, tg_format_shape(tg_shape_of(tokens)).text);
}

tg_tensor *tg_model_loss_with(const tg_model *model, tg_tensor *inputs, tg_tensor *labels,
                              const tg_model_loss_options *options) {
    tg_model_loss_options resolved = tg_model_loss_defaults();
    if (!is_model(model, "tg_model_loss") ||
        tg_take_options("tg_model_loss", &resolved, options) != TG_OK || tg_check(inputs) != TG_OK)
        return tg_error_tensor();
    tg_cross_entropy_options entropy = tg_cross_entropy_defaults();
    entropy.reduction = resolved.reduction;
    if (model->language && tg_rank(inputs) != 2) {
        tg_raise(TG_ERROR_SHAPE, "tg_model_loss: the tokens must be [rows, positions], not %s",
                 tg_format_shape(tg_shape_of(inputs)).text);
        return tg_error_tensor();
    }
    if (resolved.first_keys && check_first_keys(model, resolved.first_keys, inputs) != TG_OK)
        return tg_error_tensor();
    if (model->language)
        return tg_language_loss(model->language, model->module, inputs, resolved.first_keys, labels,
                                &entropy);
    tg_tensor *logits =
        tg_forward(model->module, model->dtype == TG_F32 ? inputs : tg_cast(inputs, model->dtype));
    if (resolved.logits) *resolved.logits = logits;
    return tg_cross_entropy_with(logits, labels, &entropy);
}

tg_tensor *tg_model_loss(const tg_model *model, tg_tensor *inputs, tg_tensor *labels) {
    return tg_model_loss_with(model, inputs, labels, NULL);
}
