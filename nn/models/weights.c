/* Loading and saving weights in safetensors files, with transformers' names and transposed layouts.
 * The family's tg_weight_layout says how those differ from the module's. */
#include "nn/models/weights.h"

#include <stdlib.h>
#include <string.h>
#include <tilegrad/tilegrad.h>

#include "io/json.h"
#include "io/support.h"
#include "io/tensor_formats.h"

static const char single_file[] = "model.safetensors",
                  index_file[] = "model.safetensors.index.json";
static const char head_name[] = "lm_head.weight";

static bool has_ending(const char *name, const char *const *endings) {
    size_t length = strlen(name);
    for (; *endings; endings++)
        if (length >= strlen(*endings) && strcmp(name + length - strlen(*endings), *endings) == 0)
            return true;
    return false;
}

typedef struct {
    const tg_language *language;
    tg_dict *wanted, *loaded;
    const tg_weight_sink *sink;
    /* The weights that were stored again after the sink had got them. A second pass loads only
     * these, to compare them. */
    tg_dict *repeated;
    bool is_second_pass;
} loader;

/* torch.compile and DistributedDataParallel wrap a model, and so lengthen its names. */
static const char *without_wrappers(const char *name) {
    while (strncmp(name, "_orig_mod.", strlen("_orig_mod.")) == 0 ||
           strncmp(name, "module.", strlen("module.")) == 0)
        name = strchr(name, '.') + 1;
    return name;
}

static char *own_name(const loader *self, const char *stored_name) {
    const char *name = without_wrappers(stored_name);
    if (self->language->is_tied && strcmp(name, head_name) == 0)
        name = self->language->layout->embedding;
    if (tg_dict_find(self->wanted, name)) return tg_text("%s", name);
    return tg_text("%s.%s", self->language->layout->body, name);
}

static tg_status check_stored(const char *name, const tg_array *array, const tg_tensor *weight,
                              bool is_transposed) {
    if (!weight)
        return tg_raise(TG_ERROR_SHAPE,
                        "the model of this config has no place for the weight \"%s\"", name);
    if (!tg_dtype_is_float(array->dtype))
        return tg_raise(TG_ERROR_TYPE,
                        "the weight \"%s\" holds integers; quantized models are not supported",
                        name);
    tg_shape shape = tg_shape_of(weight);
    if (is_transposed) shape = TG_SHAPE(shape.dims[1], shape.dims[0]);
    if (tg_shape_equal(array->shape, shape)) return TG_OK;
    return tg_raise(TG_ERROR_SHAPE, "the weight \"%s\" has the shape %s, but the config needs %s",
                    name, tg_format_shape(array->shape).text, tg_format_shape(shape).text);
}

static void load_weight(const loader *self, const char *stored_name, const char *name,
                        const tg_array *array) {
    tg_tensor *weight = tg_dict_find(self->wanted, name);
    bool is_transposed = has_ending(name, self->language->layout->transposed);
    if (check_stored(stored_name, array, weight, is_transposed) != TG_OK) return;
    if (self->is_second_pass && !tg_dict_find(self->repeated, name)) return;
    if (self->sink && tg_dict_find(self->loaded, name)) {
        if (!tg_dict_find(self->repeated, name)) tg_dict_add(self->repeated, name, weight);
        return;
    }
    tg_tensor *value = tg_array_to_tensor(array);
    if (is_transposed) value = tg_transpose(value, 0, 1);
    if (self->sink) {
        tg_dict_add(self->loaded, name, weight);
        if (array->dtype != tg_dtype_of(weight)) value = tg_cast(value, tg_dtype_of(weight));
        self->sink->take(self->sink->context, name, value);
    } else if (!tg_dict_find(self->loaded, name)) {
        tg_dict_add(self->loaded, name, weight);
        tg_assign(weight, value);
        tg_realize(weight);
    } else if (tg_item(tg_max(tg_cast(tg_not_equal(weight, value), TG_F32))) > 0) {
        tg_raise(TG_ERROR_FORMAT, "\"%s\" is stored twice, with different values%s", name,
                 weight == self->language->head
                     ? "; if lm_head.weight is its own, set \"tie_word_embeddings\" to false"
                     : "");
    }
}

static tg_status load_stored(void *context, const char *stored_name, const tg_array *array) {
    const loader *self = context;
    if (has_ending(stored_name, self->language->layout->derived)) return TG_OK;
    tg_scope scope = tg_scope_begin();
    char *name = own_name(self, stored_name);
    if (name) load_weight(self, stored_name, name, array);
    free(name);
    tg_status status = tg_scope_pass(scope);
    /* The next tensor can then reuse the memory that held this one as it was stored. */
    tg_wait_all();
    return status;
}

static void load_file(loader *self, const char *folder, const char *name) {
    char *path = tg_text("%s/%s", folder, name);
    if (path) tg_visit_safetensors(path, load_stored, self);
    free(path);
}

static void load_shards(loader *self, const char *folder) {
    char *path = tg_text("%s/%s", folder, index_file);
    json_t *index = path ? tg_load_json(path) : NULL, *done = json_object(), *shard;
    json_t *shards = json_object_get(index, "weight_map");
    if (json_object_size(shards) == 0) tg_raise(TG_ERROR_FORMAT, "%s has no \"weight_map\"", path);
    const char *weight;
    json_object_foreach(shards, weight, shard) {
        const char *name = json_string_value(shard);
        if (!name || strchr(name, '/'))
            tg_raise(TG_ERROR_FORMAT, "%s: \"%s\" needs the name of a file in the same folder",
                     path, weight);
        if (tg_error() != TG_OK) break;
        if (!json_object_get(done, name)) load_file(self, folder, name);
        json_object_set(done, name, shard);
    }
    json_decref(done);
    json_decref(index);
    free(path);
}

static void load_files(loader *self, const char *folder) {
    if (tg_folder_has(folder, "adapter_config.json"))
        tg_raise(TG_ERROR_FORMAT,
                 "%s has an adapter_config.json, and adapters are not supported; merge it into the "
                 "weights with PEFT's merge_and_unload",
                 folder);
    else if (tg_folder_has(folder, single_file))
        load_file(self, folder, single_file);
    else if (tg_folder_has(folder, index_file))
        load_shards(self, folder);
    else if (tg_folder_has(folder, "pytorch_model.bin") ||
             tg_folder_has(folder, "pytorch_model.bin.index.json"))
        tg_raise(TG_ERROR_IO,
                 "%s has its weights only in PyTorch's pickle format; download %s, or save them "
                 "again with save_pretrained",
                 folder, single_file);
    else
        tg_raise(TG_ERROR_IO, "%s has no %s; for fresh weights, name its config.json", folder,
                 single_file);
}

static void compare_repeated(loader self, const char *folder) {
    self.sink = NULL;
    self.is_second_pass = true;
    self.loaded = tg_dict_new();
    if (self.loaded) load_files(&self, folder);
    tg_dict_free(self.loaded);
}

tg_status tg_load_weights(const tg_language *language, tg_module *module, const char *folder,
                          const tg_weight_sink *sink) {
    tg_scope scope = tg_scope_begin();
    loader self = {language, tg_module_tensors(module, NULL), tg_dict_new(), sink, tg_dict_new(),
                   false};
    tg_no_grad_begin();
    if (tg_error() == TG_OK) load_files(&self, folder);
    if (tg_error() == TG_OK && tg_dict_size(self.repeated) > 0) compare_repeated(self, folder);
    tg_no_grad_end();
    for (size_t i = 0; i < tg_dict_size(self.wanted); i++)
        if (!tg_dict_find(self.loaded, tg_dict_name(self.wanted, i)))
            tg_raise(TG_ERROR_SHAPE, "%s: the weight \"%s\" is missing", folder,
                     tg_dict_name(self.wanted, i));
    tg_dict_free(self.wanted);
    tg_dict_free(self.loaded);
    tg_dict_free(self.repeated);
    return tg_scope_pass(scope);
}

typedef struct {
    const tg_language *language;
    const tg_dict *weights;
    tg_dtype dtype;
    tg_weight_source source;
    void *context;
} saver;

/* A file being written. Its header gives each weight a place, so they may come in any order. */
typedef struct {
    const saver *saver;
    FILE *stream;
    json_t *header;
    off_t data_start;
} weight_file;

static bool is_stored_transposed(const saver *self, const char *name) {
    return self->language && has_ending(name, self->language->layout->transposed);
}

static void write_header(weight_file *file) {
    const saver *self = file->saver;
    /* transformers refuses a file that names no framework. */
    file->header = json_pack("{s{ss}}", "__metadata__", "format", "pt");
    json_int_t offset = 0;
    for (size_t i = 0; i < tg_dict_size(self->weights) && tg_error() == TG_OK; i++) {
        const char *name = tg_dict_name(self->weights, i);
        tg_shape shape = tg_shape_of(tg_dict_tensor(self->weights, i));
        if (is_stored_transposed(self, name)) shape = TG_SHAPE(shape.dims[1], shape.dims[0]);
        tg_safetensors_describe(file->header, name, shape, self->dtype, &offset);
    }
    tg_bytes encoded = {0};
    if (tg_error() == TG_OK && tg_safetensors_encode_header(file->header, &encoded) == TG_OK)
        tg_write_bytes(file->stream, &encoded);
    file->data_start = (off_t)encoded.size;
    free((void *)encoded.data);
}

static void go_to_place_of(const weight_file *file, const char *name, const tg_tensor *weight) {
    const tg_tensor *expected = tg_dict_find(file->saver->weights, name);
    const json_t *range = json_object_get(json_object_get(file->header, name), "data_offsets");
    off_t place = file->data_start + json_integer_value(json_array_get(range, 0));
    if (!expected || !tg_shape_equal(tg_shape_of(expected), tg_shape_of(weight)))
        tg_raise(TG_ERROR_STATE, "the model was replaced while \"%s\" was being read", name);
    /* Seeking fails only if the writes before it do, and those are reported when the file is
     * closed, with its name. */
    else if (ftello(file->stream) != place)
        fseeko(file->stream, place, SEEK_SET);
}

/* Each converted copy ends with this scope, so the memory never holds a second model. */
static void write_weight(void *context, const char *name, tg_tensor *weight) {
    static const double f16_overflow = 65520;
    const weight_file *file = context;
    tg_dtype dtype = file->saver->dtype;
    tg_scope scope = tg_scope_begin();
    if (tg_check(weight) == TG_OK) go_to_place_of(file, name, weight);
    if (dtype == TG_F16 && tg_item(tg_max(tg_abs(weight))) >= f16_overflow)
        tg_raise(TG_ERROR_DATA, "the weight \"%s\" is too large for f16; bf16 would hold it", name);
    if (is_stored_transposed(file->saver, name)) weight = tg_transpose(weight, 0, 1);
    if (tg_error() == TG_OK)
        tg_write_elements(file->stream, dtype == TG_F32 ? weight : tg_cast(weight, dtype));
    tg_scope_pass(scope);
}

static tg_status write_weights(FILE *stream, const void *context) {
    const saver *self = context;
    weight_file file = {.saver = self, .stream = stream};
    tg_scope scope = tg_scope_begin();
    write_header(&file);
    tg_no_grad_begin();
    if (self->source && tg_error() == TG_OK)
        self->source(self->context, &(tg_weight_sink){write_weight, &file});
    for (size_t i = 0; !self->source && i < tg_dict_size(self->weights) && tg_error() == TG_OK; i++)
        write_weight(&file, tg_dict_name(self->weights, i), tg_dict_tensor(self->weights, i));
    tg_no_grad_end();
    json_decref(file.header);
    return tg_scope_pass(scope);
}

tg_status tg_stream_weights(const tg_language *language, const tg_module *module, tg_dtype dtype,
                            const char *path, tg_weight_source source, void *context) {
    tg_dict *weights = tg_module_tensors(module, NULL);
    if (!weights) return tg_error();
    tg_status status =
        tg_file_replace(path, write_weights, &(saver){language, weights, dtype, source, context});
    tg_dict_free(weights);
    return status;
}

tg_status tg_save_weights(const tg_language *language, const tg_module *module, const char *path) {
    return tg_stream_weights(language, module, TG_F32, path, NULL, NULL);
}
