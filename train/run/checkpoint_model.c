/* Building the model that a checkpoint's note describes, and reading its weights. */
#include "train/run/checkpoint_model.h"

#include <stdlib.h>
#include <string.h>
#include <tilegrad/tilegrad.h>

#include "io/support.h"
#include "nn/checkpoint/folder.h"
#include "nn/checkpoint/reader.h"
#include "train/run/saved_model.h"

json_t *tg_read_checkpoint_note(const char *checkpoint) {
    char *path = tg_checkpoint_file(checkpoint, TG_STATE_FILE);
    json_t *state = path ? tg_load_json(path) : NULL;
    const char *text = json_string_value(json_object_get(state, "note"));
    json_t *note = text ? json_loads(text, 0, NULL) : NULL;
    if (json_is_object(json_object_get(note, "config"))) {
        json_object_set(note, "step", json_object_get(state, "step"));
    } else {
        tg_raise(TG_ERROR_FORMAT, "%s is not of tilegrad train, and names no model", checkpoint);
        json_decref(note);
        note = NULL;
    }
    json_decref(state);
    free(path);
    return note;
}

/* The folder with the checkpoint's tokenizer, which is normally the checkpoint itself. Those of
 * release 1.0.0 carry none: it is in the run's model/, if that was ever saved, and otherwise where
 * the run took it from. NULL if there is no such folder; `lost` then gets its name, if there once
 * was one. */
static char *find_small_files(const char *checkpoint, json_t *note, tg_model_changes *changes,
                              const char **lost) {
    if (tg_folder_has(checkpoint, "config.json")) return tg_text("%s", checkpoint);
    if (tg_folder_has(checkpoint, "../../run.json") &&
        tg_folder_has(checkpoint, "../../model/config.json"))
        return tg_text("%s/../../model", checkpoint);
    if (!changes->tokenizer) changes->tokenizer = tg_saved_path(note, "tokenizer");
    const char *source = tg_saved_path(note, "model");
    if (!source || tg_is_preset(source)) return NULL;
    if (tg_file_exists(source)) return tg_model_folder(source);
    *lost = source;
    return NULL;
}

tg_dtype tg_first_dtype_of_run(const json_t *identity) {
    const char *name = json_string_value(json_object_get(identity, "model_dtype"));
    return !name                                       ? TG_F32
           : strcmp(name, tg_dtype_name(TG_BF16)) == 0 ? TG_BF16
           : strcmp(name, tg_dtype_name(TG_F16)) == 0  ? TG_F16
                                                       : TG_F32;
}

static const char *text_in(const json_t *identity, const char *section, const char *key) {
    return json_string_value(json_object_get(json_object_get(identity, section), key));
}

/* A fault in the base's files must not pass for damage, since an older checkpoint is no help. */
tg_status tg_read_base_of_run(const json_t *identity, const char *moved_to,
                              const tg_weight_sink *sink, tg_model *model) {
    const char *checksum = text_in(identity, "fingerprints", "base");
    const char *folder = moved_to ? moved_to : json_string_value(json_object_get(identity, "base"));
    if (!checksum) return TG_OK;
    tg_scope scope = tg_scope_begin();
    tg_model_read_base(model, folder, checksum, sink);
    if (tg_error() != TG_ERROR_FORMAT) return tg_scope_pass(scope);
    tg_scope_end(scope);
    char message[1024];
    snprintf(message, sizeof message, "%s", tg_error_message());
    return tg_raise(TG_ERROR_DATA, "the run's base cannot be read: %s", message);
}

/* Its rank is 0 if the run has no adapter. */
static tg_lora_options adapter_of(const json_t *note) {
    const json_t *options = json_object_get(note, "options");
    tg_lora_options lora = tg_lora_defaults(json_integer_value(json_object_get(options, "lora")));
    lora.alpha = json_number_value(json_object_get(options, "lora_alpha"));
    lora.dropout = json_number_value(json_object_get(options, "lora_dropout"));
    lora.targets = text_in(note, "options", "lora_targets");
    return lora;
}

typedef struct {
    const tg_checkpoint_reader *reader;
    tg_module *module;
    const tg_weight_sink *sink;
} base_filter;

static void take_if_frozen(void *context, const char *name, tg_tensor *value) {
    const base_filter *self = context;
    if (tg_state_has_weight(self->reader->description, name)) return;
    tg_tensor *weight = tg_module_tensor(self->module, name);
    if (self->sink)
        self->sink->take(self->sink->context, name, value);
    else if (tg_assign(weight, tg_cast(value, tg_dtype_of(weight))) == TG_OK)
        tg_realize(weight);
}

/* LoRA leaves every weight of the base as it was, so the model reads them all and goes on naming
 * that base. Under --freeze some have been trained, so only the others are taken from the base. */
static void load_weights(const char *checkpoint, const json_t *note,
                         const tg_model_changes *changes, tg_model *model) {
    tg_checkpoint_reader reader;
    bool has_base = text_in(note, "fingerprints", "base") != NULL;
    base_filter filter = {&reader, tg_model_module(model), changes->sink};
    if (tg_checkpoint_reader_open(checkpoint, &reader) == TG_OK) {
        tg_scope scope = tg_scope_begin();
        tg_read_module_state(filter.module, reader.description, reader.parts, has_base,
                             changes->sink);
        tg_scope_pass_in(scope, checkpoint);
    }
    tg_weight_sink frozen = {take_if_frozen, &filter};
    if (tg_error() == TG_OK)
        tg_read_base_of_run(note, changes->base,
                            adapter_of(note).rank > 0 ? changes->sink : &frozen, model);
    tg_checkpoint_reader_close(&reader);
}

static void build_model(const char *path, json_t *note, const char *folder,
                        tg_model_changes changes, tg_opened_model *model) {
    const json_t *config = json_object_get(note, "config");
    tg_lora_options adapter = adapter_of(note);
    if (text_in(note, "fingerprints", "base")) changes.base = NULL;
    if (tg_open_config(config, path, folder, adapter.rank > 0 ? &adapter : NULL, &changes, model) !=
        TG_OK)
        return;
    const json_t *rows = json_object_get(config, "vocab_size");
    if (rows && !json_equal(rows, json_object_get(model->config, "vocab_size")))
        tg_raise(TG_ERROR_ARGUMENT,
                 "--grow-embedding needs a model's folder, and %s is a checkpoint; tilegrad export "
                 "makes one of it",
                 path);
}

/* The weights are opened last. If that succeeds, the checkpoint had not been removed while the
 * tokenizer's files were looked for, so none was missed. */
void tg_open_checkpoint(const char *path, tg_model_changes changes, tg_opened_model *model) {
    json_t *note = tg_read_checkpoint_note(path);
    const char *lost = NULL;
    char *folder = note ? find_small_files(path, note, &changes, &lost) : NULL;
    if (tg_error() == TG_OK) build_model(path, note, folder, changes, model);
    if (lost && model->is_language && !changes.tokenizer)
        tg_raise(
            TG_ERROR_IO,
            "%s is of tilegrad 1.0.0, which left the tokenizer with the run's first model, and "
            "%s is not there. Put that back, or give --tokenizer a folder, or the word bytes",
            path, lost);
    if (tg_share_status(tg_error()) == TG_OK && !changes.skips_weights)
        load_weights(path, note, &changes, model->handle);
    model->has_saved_weights = true;
    model->step = json_integer_value(json_object_get(note, "step"));
    model->is_from_checkpoint = true;
    model->first_dtype = tg_first_dtype_of_run(note);
    if (tg_error() != TG_OK) tg_close_model(model);
    free(folder);
    json_decref(note);
}
