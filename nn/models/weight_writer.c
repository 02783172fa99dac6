/* Writing a model's weights as safetensors, in one file or in shards. The files' headers give each
 * weight a place beforehand, so the weights may come in any order, and none is kept. */
#include <dirent.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/tilegrad.h>

#include "io/json.h"
#include "io/support.h"
#include "io/tensor_formats.h"
#include "nn/layers/linear.h"
#include "nn/models/adapter.h"
#include "nn/models/weights.h"

/* All shards are open at once, and a process may commonly open 1,024 files. */
enum { MOST_SHARDS = 512 };

typedef struct {
    char name[48];
    json_t *header;
    json_int_t size; /* of its weights */
    FILE *stream;
    off_t data_start;
} shard;

typedef struct {
    const tg_model *model;
    const char *folder;
    const tg_model_save_options *options;
    tg_dict *weights;
    json_t *shard_of; /* each weight's shard, by the weight's name */
    json_t *unwritten;
    shard shards[MOST_SHARDS];
    int count, opened;
} writer;

static void place_weight(writer *self, const char *name, tg_shape shape) {
    tg_dtype dtype = self->options->dtype;
    if (tg_is_stored_transposed(self->model, name)) shape = TG_SHAPE(shape.dims[1], shape.dims[0]);
    json_int_t size = tg_element_count(shape) * (json_int_t)tg_dtype_size(dtype);
    /* A classifier is loaded with load_state_dict, from a single file. */
    bool starts_shard =
        self->count == 0 || (self->model->language &&
                             self->shards[self->count - 1].size + size > self->options->shard_size);
    if (starts_shard && self->count == MOST_SHARDS) {
        tg_raise(TG_ERROR_ARGUMENT, "the model would take more than %d shards; make them larger",
                 MOST_SHARDS);
        return;
    }
    /* transformers refuses a file that names no framework. */
    if (starts_shard)
        self->shards[self->count++].header = json_pack("{s{ss}}", "__metadata__", "format", "pt");
    shard *last = &self->shards[self->count - 1];
    if (!last->header || json_object_set_new(self->shard_of, name, json_integer(self->count - 1)))
        tg_raise(TG_ERROR_MEMORY, "no memory for a safetensors header");
    else
        tg_safetensors_describe(last->header, name, shape, dtype, &last->size);
}

static void place_weights(writer *self) {
    for (size_t i = 0; i < tg_dict_size(self->weights) && tg_error() == TG_OK; i++)
        place_weight(self, tg_dict_name(self->weights, i),
                     tg_shape_of(tg_dict_tensor(self->weights, i)));
    for (int i = 0; i < self->count; i++)
        snprintf(self->shards[i].name, sizeof self->shards[i].name,
                 "model-%05d-of-%05d.safetensors", i + 1, self->count);
    if (self->count == 1) strcpy(self->shards[0].name, TG_WEIGHTS_FILE);
    self->unwritten = json_copy(self->shard_of);
}

/* NULL on an error. */
static FILE *stream_at_place_of(const writer *self, const char *name, const tg_tensor *weight) {
    const tg_tensor *expected = tg_dict_find(self->weights, name);
    if (!expected || !tg_shape_equal(tg_shape_of(expected), tg_shape_of(weight))) {
        tg_raise(TG_ERROR_STATE, "the model was replaced while \"%s\" was being read", name);
        return NULL;
    }
    const shard *file = &self->shards[json_integer_value(json_object_get(self->shard_of, name))];
    const json_t *range = json_object_get(json_object_get(file->header, name), "data_offsets");
    off_t place = file->data_start + json_integer_value(json_array_get(range, 0));
    /* Seeking fails only if the writes before it do, and those are reported when the file is
     * closed, with its name. */
    if (ftello(file->stream) != place) fseeko(file->stream, place, SEEK_SET);
    return file->stream;
}

/* The weight with its layer's adapter added, if the layer has one. */
static tg_tensor *merged(const writer *self, const char *name, tg_tensor *weight) {
    if (!tg_has_extension(name, ".weight")) return weight;
    char *layer = tg_text("%.*s", (int)(strrchr(name, '.') - name), name);
    const tg_linear_state *state =
        layer ? tg_linear_state_of(tg_module_child(self->model->module, layer)) : NULL;
    free(layer);
    return state && state->down ? tg_merged_weight(state, weight) : weight;
}

static void write_base_weight(const writer *self, const char *name, tg_tensor *weight) {
    static const double f16_overflow = 65520;
    tg_dtype dtype = self->options->dtype;
    FILE *stream = tg_check(weight) == TG_OK ? stream_at_place_of(self, name, weight) : NULL;
    if (!stream) return;
    weight = merged(self, name, weight);
    if (dtype == TG_F16 && tg_item(tg_max(tg_abs(weight))) >= f16_overflow)
        tg_raise(TG_ERROR_DATA, "the weight \"%s\" is too large for f16; bf16 would hold it", name);
    if (tg_is_stored_transposed(self->model, name)) weight = tg_transpose(weight, 0, 1);
    if (tg_dtype_of(weight) != dtype) weight = tg_cast(weight, dtype);
    if (tg_error() == TG_OK) tg_write_elements(stream, weight);
    json_object_del(self->unwritten, name);
}

/* Each converted copy ends with this scope, so the memory never holds a second model. An adapter's
 * weights are kept in the model until the weights of their layers come. */
static void write_weight(void *context, const char *name, tg_tensor *weight) {
    const writer *self = context;
    tg_scope scope = tg_scope_begin();
    tg_tensor *own =
        tg_is_adapter_weight(name) ? tg_module_tensor(self->model->module, name) : NULL;
    if (!own)
        write_base_weight(self, name, weight);
    else if (own != weight && tg_assign(own, weight) == TG_OK)
        tg_realize(own);
    tg_scope_pass(scope);
}

static void remove_file(const writer *self, const char *name) {
    if (tg_this_rank() > 0 || tg_is_rehearsing() || !tg_folder_has(self->folder, name)) return;
    char *path = tg_text("%s/%s", self->folder, name);
    if (path) tg_remove_tree(path);
    free(path);
}

/* Shards replace an earlier model's one by one, so its index goes first. A crash between two then
 * leaves a folder that cannot be loaded, and not one that mixes two models. */
static void write_all_weights(writer *self) {
    tg_no_grad_begin();
    self->options->source(self->options->context, &(tg_weight_sink){write_weight, self});
    tg_no_grad_end();
    if (json_object_size(self->unwritten) > 0)
        tg_raise(TG_ERROR_STATE, "the weight \"%s\" was not given to be saved",
                 json_object_iter_key(json_object_iter(self->unwritten)));
    if (self->count > 1 && tg_error() == TG_OK) remove_file(self, TG_SHARD_INDEX_FILE);
}

static void write_next_shard(writer *self);

/* Each shard's writer opens the next, so all are open for the weights, and none appears under its
 * name unless every weight has been written. */
static tg_status write_shard(FILE *stream, const void *context) {
    writer *self = *(writer *const *)context;
    shard *file = &self->shards[self->opened++];
    tg_scope scope = tg_scope_begin();
    tg_bytes header = {0};
    if (tg_safetensors_encode_header(file->header, &header) == TG_OK)
        tg_write_bytes(stream, &header);
    file->stream = stream;
    file->data_start = (off_t)header.size;
    free((void *)header.data);
    if (tg_error() == TG_OK)
        (self->opened < self->count ? write_next_shard : write_all_weights)(self);
    return tg_scope_pass(scope);
}

static void write_next_shard(writer *self) {
    char *path = tg_text("%s/%s", self->folder, self->shards[self->opened].name);
    if (path) tg_file_replace(path, write_shard, (const void *)&self);
    free(path);
}

static void write_index(const writer *self) {
    json_t *files = json_object(), *number;
    json_int_t total = 0;
    const char *name;
    json_object_foreach(self->shard_of, name, number) {
        const char *file = self->shards[json_integer_value(number)].name;
        if (json_object_set_new(files, name, json_string(file)) != 0)
            tg_raise(TG_ERROR_MEMORY, "no memory for the index of the shards");
    }
    for (int i = 0; i < self->count; i++) total += self->shards[i].size;
    json_t *index = json_pack("{s{sI} so}", "metadata", "total_size", total, "weight_map", files);
    char *path = tg_text("%s/%s", self->folder, TG_SHARD_INDEX_FILE);
    if (tg_error() == TG_OK) tg_save_json(path, index);
    free(path);
    json_decref(index);
}

static bool is_own_file(const writer *self, const char *name) {
    for (int i = 0; i < self->count; i++)
        if (strcmp(self->shards[i].name, name) == 0) return true;
    return self->count > 1 && strcmp(name, TG_SHARD_INDEX_FILE) == 0;
}

/* An earlier model in the folder may have been cut differently, and a loader could prefer its
 * files. */
static void remove_earlier_files(const writer *self) {
    DIR *folder = opendir(self->folder);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        const char *name = entry->d_name;
        bool holds_weights = strcmp(name, TG_WEIGHTS_FILE) == 0 ||
                             strcmp(name, TG_SHARD_INDEX_FILE) == 0 ||
                             fnmatch("model-[0-9]*-of-[0-9]*.safetensors", name, 0) == 0;
        if (holds_weights && !is_own_file(self, name)) remove_file(self, name);
    }
    if (folder) closedir(folder);
}

tg_status tg_write_weights(const tg_model *model, const char *folder,
                           const tg_model_save_options *options) {
    writer *self = tg_zeroed(1, sizeof *self);
    if (!self) return TG_ERROR_MEMORY;
    tg_scope scope = tg_scope_begin();
    self->model = model;
    self->folder = folder;
    self->options = options;
    self->weights = tg_base_weights(model);
    self->shard_of = json_object();
    place_weights(self);
    if (tg_error() == TG_OK) write_next_shard(self);
    if (tg_error() == TG_OK && self->count > 1) write_index(self);
    if (tg_error() == TG_OK) remove_earlier_files(self);
    for (int i = 0; i < self->count; i++) json_decref(self->shards[i].header);
    json_decref(self->shard_of);
    json_decref(self->unwritten);
    tg_dict_free(self->weights);
    free(self);
    return tg_scope_pass(scope);
}
