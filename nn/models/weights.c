/* Loading weights from safetensors files, with transformers' names and transposed layouts.
 * The family's tg_weight_layout says how those differ from the module's. */
#include "nn/models/weights.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/tilegrad.h>

#include "io/json.h"
#include "io/mapping.h"
#include "io/support.h"
#include "io/tensor_formats.h"
#include "nn/models/adapter.h"

static bool has_ending(const char *name, const char *const *endings) {
    size_t length = strlen(name);
    for (; *endings; endings++)
        if (length >= strlen(*endings) && strcmp(name + length - strlen(*endings), *endings) == 0)
            return true;
    return false;
}

bool tg_is_stored_transposed(const tg_model *model, const char *name) {
    return model->language && has_ending(name, model->language->layout->transposed);
}

tg_dict *tg_base_weights(const tg_model *model) {
    tg_scope scope = tg_scope_begin();
    tg_dict *all = tg_module_tensors(model->module, NULL), *base = tg_dict_new();
    for (size_t i = 0; base && i < tg_dict_size(all); i++)
        if (!tg_is_adapter_weight(tg_dict_name(all, i)))
            tg_dict_add(base, tg_dict_name(all, i), tg_dict_tensor(all, i));
    tg_dict_free(all);
    if (tg_scope_pass(scope) == TG_OK) return base;
    tg_dict_free(base);
    return NULL;
}

typedef struct {
    const tg_model *model;
    const tg_language *language;
    tg_dict *wanted, *loaded;
    const tg_weight_sink *sink;
    /* The weights that were stored again after the sink had got them. A second pass loads only
     * these, to compare them. */
    tg_dict *repeated;
    bool is_second_pass;
    uint64_t checksum;
    bool has_wide_matrix; /* one that bf16 may not hold exactly */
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
    const tg_weight_layout *layout = self->language->layout;
    size_t length = strlen(layout->head);
    /* In a state dict of transformers 5, every family's head is lm_head. */
    if (strcmp(name, "lm_head.weight") == 0 ||
        (strncmp(name, layout->head, length) == 0 && strcmp(name + length, ".weight") == 0))
        return self->language->is_tied ? tg_text("%s", layout->embedding)
                                       : tg_text("%s.weight", layout->head);
    if (tg_dict_find(self->wanted, name)) return tg_text("%s", name);
    return tg_text("%s.%s", layout->body, name);
}

/* The rows that the weight has gained with the vocabulary, and that its file lacks. */
static int64_t new_rows(const loader *self, const tg_tensor *weight) {
    const tg_language *language = self->language;
    bool has_token_rows = weight == language->head ||
                          weight == tg_dict_find(self->wanted, language->layout->embedding);
    int64_t stored = self->model->stored_vocabulary;
    return stored > 0 && has_token_rows ? language->vocabulary - stored : 0;
}

/* A new token's logit is then the mean of the others, so the model's predictions hardly change. */
static tg_tensor *with_mean_rows(tg_tensor *value, int64_t count) {
    value = tg_cast(value, TG_F32);
    tg_tensor *mean = tg_unsqueeze(tg_mean_over(value, TG_SHAPE(0), false), 0);
    return tg_concat((tg_tensor *[]){value, tg_expand(mean, TG_SHAPE(count, tg_dim(value, 1)))}, 2,
                     0);
}

static tg_status check_stored(const loader *self, const char *name, const tg_array *array,
                              const tg_tensor *weight, bool is_transposed) {
    if (!weight)
        return tg_raise(TG_ERROR_SHAPE,
                        "the model of this config has no place for the weight \"%s\"", name);
    if (!tg_dtype_is_float(array->dtype))
        return tg_raise(TG_ERROR_TYPE,
                        "the weight \"%s\" holds integers; quantized models are not supported",
                        name);
    tg_shape shape = tg_shape_of(weight);
    shape.dims[0] -= new_rows(self, weight);
    if (is_transposed) shape = TG_SHAPE(shape.dims[1], shape.dims[0]);
    if (tg_shape_equal(array->shape, shape)) return TG_OK;
    return tg_raise(TG_ERROR_SHAPE, "the weight \"%s\" has the shape %s, but the config needs %s",
                    name, tg_format_shape(array->shape).text, tg_format_shape(shape).text);
}

/* The checksum is a sum over the weights, so it does not depend on their order or their files. */
static void add_to_checksum(loader *self, const char *name, const tg_array *array) {
    self->has_wide_matrix |= array->shape.rank >= 2 && array->dtype != TG_BF16;
    if (tg_is_rehearsing()) return;
    uint64_t sum = libdeflate_crc32(libdeflate_crc32(0, name, strlen(name)), array->data,
                                    array->count * tg_dtype_size(array->dtype));
    self->checksum += sum * 0x9E3779B97F4A7C15U;
}

/* A frozen matrix that is stored in bf16 stays so in an f32 model, which halves its memory and
 * loses nothing. Only the cores can widen it as they multiply: a GPU would need a copy for each
 * product. */
static void choose_held_dtype(const tg_model *model, tg_tensor *weight, tg_dtype stored) {
    if (model->dtype != TG_F32 || tg_is_trainable(weight) || tg_rank(weight) != 2) return;
    bool stays = stored == TG_BF16 && model->stored_vocabulary == 0;
    tg_convert(weight, stays && tg_count(TG_COUNT_GPU_WORKERS) == 0 ? TG_BF16 : TG_F32);
}

void tg_expect_stored_dtype(const tg_model *model) {
    tg_dict *weights = tg_base_weights(model);
    for (size_t i = 0; weights && i < tg_dict_size(weights); i++)
        choose_held_dtype(model, tg_dict_tensor(weights, i), model->stored_dtype);
    tg_dict_free(weights);
}

static void load_weight(loader *self, const char *stored_name, const char *name,
                        const tg_array *array) {
    tg_tensor *weight = tg_dict_find(self->wanted, name);
    bool is_transposed = tg_is_stored_transposed(self->model, name);
    if (check_stored(self, stored_name, array, weight, is_transposed) != TG_OK) return;
    if (self->is_second_pass && !tg_dict_find(self->repeated, name)) return;
    if (self->sink && tg_dict_find(self->loaded, name)) {
        if (!tg_dict_find(self->repeated, name)) tg_dict_add(self->repeated, name, weight);
        return;
    }
    if (!tg_dict_find(self->loaded, name)) add_to_checksum(self, name, array);
    if (!self->sink && !tg_dict_find(self->loaded, name))
        choose_held_dtype(self->model, weight, array->dtype);
    tg_tensor *value = tg_array_to_tensor(array);
    if (is_transposed) value = tg_transpose(value, 0, 1);
    if (new_rows(self, weight) > 0) value = with_mean_rows(value, new_rows(self, weight));
    tg_dtype dtype = self->sink ? TG_F32 : tg_dtype_of(weight);
    if (tg_dtype_of(value) != dtype) value = tg_cast(value, dtype);
    if (self->sink) {
        tg_dict_add(self->loaded, name, weight);
        self->sink->take(self->sink->context, name, value);
    } else if (!tg_dict_find(self->loaded, name)) {
        tg_dict_add(self->loaded, name, weight);
        tg_assign(weight, value);
        tg_realize(weight);
    } else if (tg_item(tg_max(tg_cast(tg_not_equal(weight, value), TG_F32))) > 0) {
        tg_raise(TG_ERROR_FORMAT, "\"%s\" is stored twice, with different values%s", name,
                 weight == self->language->head
                     ? "; if the head's weight is its own, set \"tie_word_embeddings\" to false"
                     : "");
    }
}

static tg_status load_stored(void *context, const char *stored_name, const tg_array *array) {
    loader *self = context;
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

typedef void (*file_visitor)(void *context, const char *path);

static void visit_file(const char *folder, const char *name, file_visitor visit, void *context) {
    char *path = tg_text("%s/%s", folder, name);
    if (path) visit(context, path);
    free(path);
}

static void visit_shards(const char *folder, file_visitor visit, void *context) {
    char *path = tg_text("%s/%s", folder, TG_SHARD_INDEX_FILE);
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
        if (!json_object_get(done, name)) visit_file(folder, name, visit, context);
        json_object_set(done, name, shard);
    }
    json_decref(done);
    json_decref(index);
    free(path);
}

static void visit_files(const char *folder, file_visitor visit, void *context) {
    if (tg_folder_has(folder, TG_WEIGHTS_FILE))
        visit_file(folder, TG_WEIGHTS_FILE, visit, context);
    else if (tg_folder_has(folder, TG_SHARD_INDEX_FILE))
        visit_shards(folder, visit, context);
    else if (tg_folder_has(folder, "pytorch_model.bin") ||
             tg_folder_has(folder, "pytorch_model.bin.index.json"))
        tg_raise(TG_ERROR_IO,
                 "%s has its weights only in PyTorch's pickle format; download %s, or save them "
                 "again with save_pretrained",
                 folder, TG_WEIGHTS_FILE);
    else
        tg_raise(TG_ERROR_IO, "%s has no %s; for fresh weights, name its config.json", folder,
                 TG_WEIGHTS_FILE);
}

static void load_file(void *self, const char *path) {
    tg_visit_safetensors(path, load_stored, self);
}

static void compare_repeated(loader self, const char *folder) {
    self.sink = NULL;
    self.is_second_pass = true;
    self.loaded = tg_dict_new();
    if (self.loaded) visit_files(folder, load_file, &self);
    tg_dict_free(self.loaded);
}

tg_status tg_load_weights(const tg_model *model, const char *folder, const tg_weight_sink *sink,
                          bool are_known, tg_base *base) {
    tg_scope scope = tg_scope_begin();
    loader self = {model, model->language,          tg_base_weights(model), tg_dict_new(),
                   sink,  .repeated = tg_dict_new()};
    tg_no_grad_begin();
    if (tg_error() == TG_OK) visit_files(folder, load_file, &self);
    if (tg_error() == TG_OK && tg_dict_size(self.repeated) > 0 && !are_known)
        compare_repeated(self, folder);
    tg_no_grad_end();
    for (size_t i = 0; i < tg_dict_size(self.wanted); i++)
        if (!tg_dict_find(self.loaded, tg_dict_name(self.wanted, i)))
            tg_raise(TG_ERROR_SHAPE, "%s: the weight \"%s\" is missing", folder,
                     tg_dict_name(self.wanted, i));
    snprintf(base->checksum, sizeof base->checksum, "%016" PRIx64, self.checksum);
    base->is_bf16 = !self.has_wide_matrix;
    tg_dict_free(self.wanted);
    tg_dict_free(self.loaded);
    tg_dict_free(self.repeated);
    return tg_scope_pass(scope);
}

typedef struct {
    double in_bf16, in_f16, in_all;
} element_counts;

/* Masks and other tensors that are no weights may be stored in any type. */
static tg_status count_elements(void *context, const char *name, const tg_stored_array *stored,
                                tg_bytes elements) {
    (void)elements;
    element_counts *counts = context;
    double count = tg_has_extension(name, ".weight") ? (double)tg_element_count(stored->shape) : 0;
    counts->in_all += count;
    if (stored->kind == TG_STORED_BFLOAT) counts->in_bf16 += count;
    if (stored->kind == TG_STORED_FLOAT && stored->element_size == 2) counts->in_f16 += count;
    return TG_OK;
}

static void count_file(void *counts, const char *path) {
    tg_bytes file;
    if (tg_file_map(path, &file) != TG_OK) return;
    tg_scope scope = tg_scope_begin();
    tg_list_safetensors(file, count_elements, counts);
    tg_scope_pass_reading(scope, file, path);
    tg_file_unmap(&file);
}

tg_dtype tg_stored_dtype_of_weights(const char *folder) {
    element_counts counts = {0};
    tg_scope scope = tg_scope_begin();
    visit_files(folder, count_file, &counts);
    if (tg_error() != TG_ERROR_MEMORY) tg_error_clear();
    tg_scope_pass(scope);
    return 2 * counts.in_bf16 > counts.in_all  ? TG_BF16
           : 2 * counts.in_f16 > counts.in_all ? TG_F16
                                               : TG_F32;
}
