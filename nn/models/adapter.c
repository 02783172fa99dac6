/* Giving a model an adapter, and reading and writing the adapter's weights under PEFT's names. */
#include "nn/models/adapter.h"

#include <stdlib.h>
#include <string.h>
#include <tilegrad/tilegrad.h>

#include "io/json.h"
#include "io/support.h"
#include "io/tensor_formats.h"
#include "nn/layers/linear.h"

static const char weights_file[] = "adapter_model.safetensors", peft_prefix[] = "base_model.model.";

/* The base's checksum has a file of its own, since PEFT warns of any key that it does not know. */
static const char base_file[] = "tilegrad_base.json";
enum { BASE_FILE_VERSION = 1 };

static const char down_ending[] = ".lora_A.weight", up_ending[] = ".lora_B.weight";
enum { ENDING_LENGTH = sizeof down_ending - 1 };

bool tg_is_adapter_weight(const char *name) {
    size_t length = strlen(name);
    return length > ENDING_LENGTH && (strcmp(name + length - ENDING_LENGTH, down_ending) == 0 ||
                                      strcmp(name + length - ENDING_LENGTH, up_ending) == 0);
}

/* The keys of an object with commas between them. The caller frees the text. */
static char *join_keys(json_t *set) {
    size_t size = 1;
    const char *key;
    json_t *value;
    json_object_foreach(set, key, value) size += strlen(key) + 1;
    char *text = tg_zeroed(size, 1), *end = text;
    json_object_foreach(set, key, value) {
        if (text) end = stpcpy(stpcpy(end, end > text ? "," : ""), key);
    }
    return text;
}

static void add_key(json_t *set, const char *key, size_t length) {
    if (json_object_setn_new(set, key, length, json_true()) != 0)
        tg_raise(TG_ERROR_MEMORY, "no memory for the adapter's targets");
}

/* A layer's kind is the last part of its name, such as q_proj. */
typedef struct {
    json_t *adapted, *adapted_kinds, *plain_kinds;
} layer_sets;

static void sort_layer(void *context, const char *name, tg_module *layer) {
    const layer_sets *sets = context;
    const char *kind = strrchr(name, '.') ? strrchr(name, '.') + 1 : name;
    bool is_adapted = ((const tg_linear_state *)tg_module_state(layer))->down != NULL;
    if (is_adapted) add_key(sets->adapted, name, strlen(name));
    add_key(is_adapted ? sets->adapted_kinds : sets->plain_kinds, kind, strlen(kind));
}

/* The shortest of two lists that name exactly the layers with an adapter: their kinds, or all of
 * their names. Equal adapters then have equal targets, however they were asked for. */
static char *name_targets(const tg_model *model) {
    layer_sets sets = {json_object(), json_object(), json_object()};
    tg_visit_linear_layers(model->module, sort_layer, &sets);
    bool kinds_suffice = true;
    const char *kind;
    json_t *value;
    json_object_foreach(sets.adapted_kinds, kind, value) {
        kinds_suffice &= !json_object_get(sets.plain_kinds, kind);
    }
    char *targets = join_keys(kinds_suffice ? sets.adapted_kinds : sets.adapted);
    json_decref(sets.adapted);
    json_decref(sets.adapted_kinds);
    json_decref(sets.plain_kinds);
    return targets;
}

/* The head is applied within the loss, and not as a layer. Freezing it keeps it from an adapter. */
void tg_add_adapter(tg_model *model, const tg_lora_options *options) {
    tg_lora_options lora = tg_lora_defaults(0);
    tg_take_options("a model's adapter", &lora, options);
    tg_set_trainable(model->language->head, false);
    if (tg_error() != TG_OK || tg_module_add_lora(model->module, &lora) != TG_OK) return;
    if (lora.alpha == 0) lora.alpha = (double)lora.rank;
    lora.targets = name_targets(model);
    model->lora = lora;
}

static const char *own_name(const char *stored_name) {
    bool has_prefix = strncmp(stored_name, peft_prefix, strlen(peft_prefix)) == 0;
    return stored_name + (has_prefix ? strlen(peft_prefix) : 0);
}

static tg_status note_shape(void *context, const char *stored_name, const tg_array *array) {
    const tg_stored_adapter *self = context;
    const char *name = own_name(stored_name);
    if (!tg_is_adapter_weight(name) || !tg_dtype_is_float(array->dtype))
        return tg_raise(TG_ERROR_FORMAT,
                        "\"%s\" is not the lora_A or lora_B of a linear layer, and nothing else is "
                        "supported; merge this adapter with PEFT's merge_and_unload",
                        stored_name);
    if (json_object_set_new(self->shapes, name, tg_json_from_shape(array->shape)) == 0)
        return TG_OK;
    return tg_raise(TG_ERROR_MEMORY, "no memory for the adapter's weights");
}

static bool selects_by_list_alone(const json_t *config) {
    const char *narrowing[] = {"layers_to_transform", "exclude_modules"};
    for (size_t i = 0; i < TG_LENGTH(narrowing); i++) {
        const json_t *value = json_object_get(config, narrowing[i]);
        if (value && !json_is_null(value)) return false;
    }
    return json_is_array(json_object_get(config, "target_modules"));
}

/* Adds the first of the listed targets that matches a layer, or else the layer's whole name. */
static void add_target(json_t *targets, const json_t *listed, const char *layer) {
    for (size_t i = 0; i < json_array_size(listed); i++) {
        const char *target = json_string_value(json_array_get(listed, i));
        if (!target || !tg_is_lora_target(layer, target, strlen(target))) continue;
        add_key(targets, target, strlen(target));
        return;
    }
    add_key(targets, layer, strlen(layer));
}

/* The stored weights say which layers have an adapter, so PEFT's patterns need not be matched. A
 * plain list is still followed, since it shows when the base has more layers than the adapter. */
static char *find_targets(const tg_stored_adapter *self) {
    const json_t *listed = selects_by_list_alone(self->config)
                               ? json_object_get(self->config, "target_modules")
                               : NULL;
    json_t *targets = json_object(), *shape;
    const char *name;
    json_object_foreach(self->shapes, name, shape) {
        char *layer = tg_text("%.*s", (int)(strlen(name) - ENDING_LENGTH), name);
        if (layer) add_target(targets, listed, layer);
        free(layer);
    }
    char *list = join_keys(targets);
    json_decref(targets);
    return list;
}

static void read_config(tg_stored_adapter *self) {
    char *path = tg_text("%s/%s", self->folder, TG_ADAPTER_CONFIG_FILE);
    self->config = path ? tg_load_json(path) : NULL;
    if (self->config) {
        tg_scope scope = tg_scope_begin();
        self->lora = tg_read_adapter_config(self->config);
        tg_scope_pass_in(scope, path);
    }
    free(path);
}

static void read_base_checksum(tg_stored_adapter *self) {
    char *path = tg_text("%s/%s", self->folder, base_file);
    json_t *file = path ? tg_load_json(path) : NULL;
    if (file) {
        tg_scope scope = tg_scope_begin();
        const char *checksum = json_string_value(json_object_get(file, "checksum"));
        if (tg_check_version(file, "format_version", BASE_FILE_VERSION) == TG_OK && checksum)
            self->base_checksum = tg_text("%s", checksum);
        if (!checksum) tg_raise(TG_ERROR_FORMAT, "it has no \"checksum\"");
        tg_scope_pass_in(scope, path);
    }
    json_decref(file);
    free(path);
}

tg_status tg_open_adapter(const char *folder, tg_stored_adapter *adapter) {
    tg_scope scope = tg_scope_begin();
    *adapter = (tg_stored_adapter){folder, tg_text("%s/%s", folder, weights_file),
                                   .shapes = json_object()};
    read_config(adapter);
    if (!tg_folder_has(folder, weights_file) && tg_folder_has(folder, "adapter_model.bin"))
        tg_raise(TG_ERROR_IO,
                 "%s has its weights only in PyTorch's pickle format; save them again with "
                 "save_pretrained",
                 folder);
    if (tg_error() == TG_OK) tg_visit_safetensors(adapter->weights_path, note_shape, adapter);
    if (json_object_size(adapter->shapes) == 0)
        tg_raise(TG_ERROR_FORMAT, "%s/%s holds no weights", folder, weights_file);
    if (tg_error() == TG_OK) adapter->lora.targets = find_targets(adapter);
    if (tg_error() == TG_OK && tg_folder_has(folder, base_file)) read_base_checksum(adapter);
    return tg_scope_pass(scope);
}

void tg_close_adapter(tg_stored_adapter *adapter) {
    json_decref(adapter->config);
    json_decref(adapter->shapes);
    free(adapter->weights_path);
    free(adapter->base_checksum);
    free((char *)adapter->lora.targets);
}

/* Whether the model has the layer that this weight of an adapter is for. */
static bool has_layer_of(const tg_dict *weights, const char *name) {
    char *own = tg_text("%.*s.weight", (int)(strlen(name) - ENDING_LENGTH), name);
    bool has_layer = own && tg_dict_find(weights, own);
    free(own);
    return has_layer;
}

void tg_check_adapter(const tg_model *model, const tg_stored_adapter *adapter) {
    tg_dict *weights = tg_module_parameters(model->module, NULL);
    const char *name;
    json_t *stored;
    json_object_foreach(adapter->shapes, name, stored) {
        const tg_tensor *weight = tg_dict_find(weights, name);
        tg_shape shape = {0};
        tg_json_to_shape(stored, &shape);
        if (!weight && has_layer_of(weights, name))
            tg_raise(
                TG_ERROR_ARGUMENT,
                "\"%s\" is for a frozen layer, which takes no adapter. Leave that layer out of "
                "--freeze, or merge the adapter first with tilegrad export",
                name);
        else if (!weight)
            tg_raise(TG_ERROR_SHAPE, "the base has no layer for \"%s\"", name);
        else if (!tg_shape_equal(shape, tg_shape_of(weight)))
            tg_raise(TG_ERROR_SHAPE, "\"%s\" has the shape %s, but the base and \"r\" need %s",
                     name, tg_format_shape(shape).text, tg_format_shape(tg_shape_of(weight)).text);
    }
    for (size_t i = 0; i < tg_dict_size(weights); i++) {
        name = tg_dict_name(weights, i);
        if (tg_is_adapter_weight(name) && !json_object_get(adapter->shapes, name))
            tg_raise(TG_ERROR_SHAPE, "the base has more layers, and \"%s\" is missing", name);
    }
    tg_dict_free(weights);
}

typedef struct {
    const tg_model *model;
    const tg_weight_sink *sink;
} adapter_reader;

static tg_status read_weight(void *context, const char *stored_name, const tg_array *array) {
    const adapter_reader *self = context;
    tg_scope scope = tg_scope_begin();
    const char *name = own_name(stored_name);
    tg_tensor *weight = tg_module_tensor(self->model->module, name);
    tg_tensor *value = tg_cast(tg_array_to_tensor(array), TG_F32);
    if (tg_error() == TG_OK && self->sink)
        self->sink->take(self->sink->context, name, value);
    else if (tg_assign(weight, value) == TG_OK)
        tg_realize(weight);
    return tg_scope_pass(scope);
}

tg_status tg_read_adapter(const tg_model *model, const tg_stored_adapter *adapter,
                          const tg_weight_sink *sink) {
    tg_no_grad_begin();
    tg_status status =
        tg_visit_safetensors(adapter->weights_path, read_weight, &(adapter_reader){model, sink});
    tg_no_grad_end();
    return status;
}

static void write_weights(const tg_model *model, const char *folder) {
    tg_dict *all = tg_module_parameters(model->module, "base_model.model"), *own = tg_dict_new();
    for (size_t i = 0; own && i < tg_dict_size(all); i++)
        if (tg_is_adapter_weight(tg_dict_name(all, i)))
            tg_dict_add(own, tg_dict_name(all, i), tg_dict_tensor(all, i));
    char *path = tg_text("%s/%s", folder, weights_file);
    if (tg_error() == TG_OK) tg_save_safetensors(path, own);
    free(path);
    tg_dict_free(own);
    tg_dict_free(all);
}

/* Takes over the value. */
static void write_json(const char *folder, const char *name, json_t *value) {
    char *path = tg_text("%s/%s", folder, name);
    if (tg_error() == TG_OK) tg_save_json(path, value);
    free(path);
    json_decref(value);
}

/* The config comes last, so a folder that has one is complete. */
static void write_folder(const tg_model *model, const char *folder) {
    if (!tg_is_rehearsing() && tg_make_folders(folder) != TG_OK) return;
    write_weights(model, folder);
    if (tg_is_rehearsing()) return;
    if (model->base.folder)
        write_json(folder, base_file,
                   json_pack("{si ss}", "format_version", BASE_FILE_VERSION, "checksum",
                             model->base.checksum));
    if (tg_error() == TG_OK) tg_small_files_save(&model->vocabulary.files, folder, tg_file_replace);
    write_json(folder, TG_ADAPTER_CONFIG_FILE, tg_describe_adapter(model));
}

tg_status tg_model_save_adapter(const tg_model *model, const char *folder) {
    tg_scope scope = tg_scope_begin();
    if (!tg_model_lora(model) || !folder)
        tg_raise(TG_ERROR_ARGUMENT, "tg_model_save_adapter: %s",
                 folder ? "the model has no adapter" : "the folder is NULL");
    else if (tg_folder_has(folder, TG_CONFIG_FILE))
        tg_raise(TG_ERROR_IO, "%s holds a model, which an adapter beside it would change", folder);
    else
        write_folder(model, folder);
    return tg_scope_pass(scope);
}
