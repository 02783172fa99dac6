/* Loading checks and reads the whole state before it assigns any of it, so that a checkpoint which
 * does not fit changes nothing. */
#include "nn/checkpoint/state.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <tilegrad/ops.h>
#include <tilegrad/runtime.h>
#include <tilegrad/tape.h>

#include "io/support.h"

static const char model_prefix[] = "model.", optimizer_prefix[] = "optimizer.",
                  others_prefix[] = "tensors.";

static void add_of_width(tg_dict *all, const char *prefix, const tg_dict *tensors, size_t width) {
    for (size_t i = 0; i < tg_dict_size(tensors) && tg_error() == TG_OK; i++) {
        tg_tensor *tensor = tg_dict_tensor(tensors, i);
        if (tg_dtype_size(tg_dtype_of(tensor)) != width) continue;
        char *name = tg_text("%s%s", prefix, tg_dict_name(tensors, i));
        if (name) tg_dict_add(all, name, tensor);
        free(name);
    }
}

static tg_dict *unless_failed(tg_scope scope, tg_dict *dict) {
    if (tg_scope_pass(scope) == TG_OK) return dict;
    tg_dict_free(dict);
    return NULL;
}

static tg_dict *module_tensors(const tg_checkpoint_options *state) {
    tg_dict *all = tg_module_tensors(state->module, NULL);
    if (!state->skips_frozen) return all;
    tg_dict *parameters = tg_module_parameters(state->module, NULL), *kept = tg_dict_new();
    for (size_t i = 0; kept && i < tg_dict_size(all); i++) {
        const char *name = tg_dict_name(all, i);
        if (!tg_dict_find(parameters, name) || tg_is_trainable(tg_dict_tensor(all, i)))
            tg_dict_add(kept, name, tg_dict_tensor(all, i));
    }
    tg_dict_free(parameters);
    tg_dict_free(all);
    return kept;
}

tg_dict *tg_state_tensors(const tg_checkpoint_options *state) {
    tg_scope scope = tg_scope_begin();
    tg_dict *all = tg_dict_new();
    tg_dict *model = state->module ? module_tensors(state) : NULL;
    tg_dict *optimizer = state->optimizer ? tg_optimizer_get_state(state->optimizer) : NULL;
    for (size_t width = 8; width >= 1; width /= 2) {
        add_of_width(all, model_prefix, model, width);
        add_of_width(all, optimizer_prefix, optimizer, width);
        add_of_width(all, others_prefix, state->tensors, width);
    }
    tg_dict_free(model);
    tg_dict_free(optimizer);
    return unless_failed(scope, all);
}

tg_snapshot *tg_snapshot_of_dict(const tg_dict *tensors) {
    size_t count = tg_dict_size(tensors);
    tg_tensor **list = tg_zeroed(count, sizeof(tg_tensor *));
    for (size_t i = 0; list && i < count; i++) list[i] = tg_dict_tensor(tensors, i);
    tg_snapshot *snapshot = list ? tg_snapshot_take(list, count) : NULL;
    free(list);
    return snapshot;
}

/* Generator 0 is the shared one, for which NULL stands. */
static tg_generator *generator_at(const tg_checkpoint_options *state, size_t index) {
    return index == 0 ? NULL : state->generators[index - 1];
}

/* As text, since most readers of JSON round numbers of 64 bits. */
static json_t *describe_generator(tg_generator *generator) {
    tg_generator_state state = tg_generator_get_state(generator);
    return json_pack("{so so}", "seed", json_sprintf("%" PRIu64, state.seed), "calls",
                     json_sprintf("%" PRIu64, state.calls));
}

static bool parse_digits(const json_t *value, uint64_t *number) {
    const char *text = json_string_value(value);
    if (!text || !*text || text[strspn(text, "0123456789")]) return false;
    errno = 0;
    *number = strtoull(text, NULL, 10);
    return errno == 0;
}

static bool parse_generator(const json_t *description, tg_generator_state *state) {
    return parse_digits(json_object_get(description, "seed"), &state->seed) &&
           parse_digits(json_object_get(description, "calls"), &state->calls);
}

static json_t *describe_tensor(const tg_tensor *tensor, const char *layout) {
    return json_pack("{ss so ss}", "dtype", tg_dtype_name(tg_dtype_of(tensor)), "shape",
                     tg_json_from_shape(tg_shape_of(tensor)), "layout", layout);
}

json_t *tg_describe_state(const tg_checkpoint_options *state, const tg_dict *tensors,
                          const tg_snapshot *snapshot, int64_t step, const char *note) {
    json_t *generators = json_array(), *described = json_object();
    bool failed = false;
    for (size_t i = 0; i <= state->generator_count; i++)
        failed |= json_array_append_new(generators, describe_generator(generator_at(state, i)));
    for (size_t i = 0; i < tg_dict_size(tensors); i++)
        failed |= json_object_set_new(
            described, tg_dict_name(tensors, i),
            describe_tensor(tg_dict_tensor(tensors, i), tg_snapshot_layout(snapshot, i)));
    json_t *all = json_pack("{sI ss so so so}", "step", (json_int_t)step, "note", note ? note : "",
                            "planning", tg_json_text(tg_info(TG_INFO_PLANNING)), "generators",
                            generators, "tensors", described);
    if (all && !failed) return all;
    json_decref(all);
    tg_raise(TG_ERROR_ARGUMENT, "a checkpoint's note and the names of its tensors must be UTF-8");
    return NULL;
}

static void check_generators(const tg_checkpoint_options *state, const json_t *list) {
    for (size_t i = 0; i == 0 || i < json_array_size(list); i++)
        if (!parse_generator(json_array_get(list, i), &(tg_generator_state){0}))
            tg_raise(TG_ERROR_FORMAT, "state.json does not describe generator %zu", i);
    if (json_array_size(list) != state->generator_count + 1)
        tg_raise(TG_ERROR_SHAPE, "it holds %zu generators besides the shared one, not %zu",
                 json_array_size(list) - 1, state->generator_count);
}

static void check_tensor(const char *name, tg_shape own, tg_dtype own_dtype,
                         const json_t *description) {
    const char *dtype = json_string_value(json_object_get(description, "dtype"));
    tg_shape shape;
    if (!description)
        tg_raise(TG_ERROR_SHAPE, "it has no tensor \"%s\"", name);
    else if (!dtype || !tg_json_to_shape(json_object_get(description, "shape"), &shape))
        tg_raise(TG_ERROR_FORMAT, "state.json does not describe \"%s\"", name);
    else if (!tg_shape_equal(shape, own) || strcmp(dtype, tg_dtype_name(own_dtype)) != 0)
        tg_raise(TG_ERROR_SHAPE, "its \"%s\" is %s %s, not %s %s", name, dtype,
                 tg_format_shape(shape).text, tg_dtype_name(own_dtype), tg_format_shape(own).text);
}

static void check_tensors(const tg_dict *own, json_t *described) {
    for (size_t i = 0; i < tg_dict_size(own); i++)
        check_tensor(tg_dict_name(own, i), tg_shape_of(tg_dict_tensor(own, i)),
                     tg_dtype_of(tg_dict_tensor(own, i)),
                     json_object_get(described, tg_dict_name(own, i)));
    const char *name;
    json_t *description;
    json_object_foreach(described, name, description) {
        if (!tg_dict_find(own, name))
            tg_raise(TG_ERROR_SHAPE, "there is no place for its tensor \"%s\"", name);
    }
}

static tg_tensor *read_tensor(const tg_part_reader *parts, const json_t *described,
                              const char *name, const tg_tensor *like, tg_dtype dtype) {
    const json_t *layout = json_object_get(json_object_get(described, name), "layout");
    return tg_part_reader_tensor(parts, name, tg_shape_of(like), dtype, json_string_value(layout));
}

bool tg_state_has_weight(const json_t *description, const char *name) {
    char *key = tg_text("%s%s", model_prefix, name);
    bool has_weight = key && json_object_get(json_object_get(description, "tensors"), key);
    free(key);
    return has_weight;
}

/* A weight is held in bf16 only while it is frozen, so the two sides may differ in that. */
static tg_dtype stored_dtype(const tg_tensor *own, const json_t *description) {
    const char *name = json_string_value(json_object_get(description, "dtype"));
    tg_dtype dtype = tg_dtype_of(own);
    if (!name || (dtype != TG_F32 && dtype != TG_BF16)) return dtype;
    return strcmp(name, tg_dtype_name(TG_BF16)) == 0 ? TG_BF16 : TG_F32;
}

static void read_weight(const char *name, tg_tensor *weight, const json_t *described,
                        const tg_part_reader *parts, const tg_weight_sink *sink) {
    tg_scope scope = tg_scope_begin();
    tg_dtype stored = stored_dtype(weight, json_object_get(described, name));
    tg_dtype wanted = sink && tg_dtype_of(weight) == TG_BF16 ? TG_F32 : tg_dtype_of(weight);
    check_tensor(name, tg_shape_of(weight), stored, json_object_get(described, name));
    tg_tensor *value =
        tg_error() == TG_OK ? read_tensor(parts, described, name, weight, stored) : NULL;
    if (value && stored != wanted) value = tg_cast(value, wanted);
    if (tg_error() == TG_OK && sink)
        sink->take(sink->context, name + strlen(model_prefix), value);
    else if (tg_error() == TG_OK && tg_assign(weight, value) == TG_OK)
        tg_realize(weight);
    if (tg_scope_pass(scope) == TG_OK) tg_wait_all();
}

static void check_places(const tg_dict *own, json_t *described) {
    const char *name;
    json_t *description;
    json_object_foreach(described, name, description) {
        if (strncmp(name, model_prefix, strlen(model_prefix)) == 0 && !tg_dict_find(own, name))
            tg_raise(TG_ERROR_SHAPE, "there is no place for its tensor \"%s\"", name);
    }
}

/* The trainable weights come first, since a sink must get an adapter before its base. */
tg_status tg_read_module_state(tg_module *module, const json_t *description,
                               const tg_part_reader *parts, bool is_partial,
                               const tg_weight_sink *sink) {
    tg_scope scope = tg_scope_begin();
    tg_dict *own = tg_state_tensors(&(tg_checkpoint_options){.module = module});
    json_t *described = json_object_get(description, "tensors");
    if (own) check_places(own, described);
    tg_no_grad_begin();
    for (int is_trainable = 1; is_trainable >= 0; is_trainable--)
        for (size_t i = 0; i < tg_dict_size(own) && tg_error() == TG_OK; i++) {
            const char *name = tg_dict_name(own, i);
            if (tg_is_trainable(tg_dict_tensor(own, i)) == is_trainable &&
                (!is_partial || json_object_get(described, name)))
                read_weight(name, tg_dict_tensor(own, i), described, parts, sink);
        }
    tg_no_grad_end();
    tg_dict_free(own);
    return tg_scope_pass(scope);
}

tg_dict *tg_read_state(const tg_checkpoint_options *state, const json_t *description,
                       const tg_part_reader *parts) {
    tg_scope scope = tg_scope_begin();
    tg_dict *own = tg_state_tensors(state), *stored = tg_dict_new();
    json_t *described = json_object_get(description, "tensors");
    check_generators(state, json_object_get(description, "generators"));
    if (own) check_tensors(own, described);
    for (size_t i = 0; i < tg_dict_size(own) && tg_error() == TG_OK; i++) {
        const char *name = tg_dict_name(own, i);
        const tg_tensor *like = tg_dict_tensor(own, i);
        tg_dict_add(stored, name, read_tensor(parts, described, name, like, tg_dtype_of(like)));
    }
    tg_dict_free(own);
    return unless_failed(scope, stored);
}

static tg_dict *with_prefix(const tg_dict *all, const char *prefix) {
    tg_dict *some = tg_dict_new();
    for (size_t i = 0; some && i < tg_dict_size(all); i++)
        if (strncmp(tg_dict_name(all, i), prefix, strlen(prefix)) == 0)
            tg_dict_add(some, tg_dict_name(all, i) + strlen(prefix), tg_dict_tensor(all, i));
    return some;
}

tg_status tg_set_state(const tg_checkpoint_options *state, const json_t *description,
                       const tg_dict *tensors) {
    tg_scope scope = tg_scope_begin();
    tg_dict *own = tg_state_tensors(state), *optimizer = with_prefix(tensors, optimizer_prefix);
    tg_no_grad_begin();
    if (tg_error() == TG_OK) tg_dict_assign(own, tensors);
    if (tg_error() == TG_OK && state->optimizer)
        tg_optimizer_set_state(state->optimizer, optimizer);
    tg_no_grad_end();
    for (size_t i = 0; i <= state->generator_count && tg_error() == TG_OK; i++) {
        tg_generator_state saved;
        if (parse_generator(json_array_get(json_object_get(description, "generators"), i), &saved))
            tg_generator_set_state(generator_at(state, i), saved);
    }
    tg_dict_free(own);
    tg_dict_free(optimizer);
    return tg_scope_pass(scope);
}
