/* tg_dict of <tilegrad/io.h>: a list of names (names.h) whose values are retained tensors. */
#include <stdlib.h>
#include <tilegrad/io.h>

#include "io/names.h"
#include "io/support.h"

struct tg_dict {
    tg_names tensors;
};

tg_dict *tg_dict_new(void) {
    return tg_zeroed(1, sizeof(tg_dict));
}

void tg_dict_free(tg_dict *dict) {
    if (!dict) return;
    for (size_t i = 0; i < dict->tensors.count; i++) tg_release(dict->tensors.entries[i]->value);
    tg_names_clear(&dict->tensors);
    free(dict);
}

tg_status tg_dict_add(tg_dict *dict, const char *name, tg_tensor *tensor) {
    if (!dict || !name) return tg_raise(TG_ERROR_ARGUMENT, "tg_dict_add: NULL dict or name");
    tg_status status = tg_check(tensor);
    if (status == TG_OK) status = tg_names_add(&dict->tensors, name, tensor, 0);
    if (status == TG_OK) tg_retain(tensor);
    return status;
}

size_t tg_dict_size(const tg_dict *dict) {
    return dict ? dict->tensors.count : 0;
}

static const tg_named *entry_at(const tg_dict *dict, size_t index) {
    if (dict && index < dict->tensors.count) return dict->tensors.entries[index];
    tg_raise(TG_ERROR_ARGUMENT, "no entry %zu in a dict of %zu", index, tg_dict_size(dict));
    return NULL;
}

const char *tg_dict_name(const tg_dict *dict, size_t index) {
    const tg_named *entry = entry_at(dict, index);
    return entry ? entry->name : NULL;
}

tg_tensor *tg_dict_tensor(const tg_dict *dict, size_t index) {
    const tg_named *entry = entry_at(dict, index);
    return entry ? entry->value : tg_error_tensor();
}

tg_tensor *tg_dict_find(const tg_dict *dict, const char *name) {
    const tg_named *entry = dict && name ? tg_names_find(&dict->tensors, name) : NULL;
    return entry ? entry->value : NULL;
}

static tg_status check_match(const tg_dict *target, const tg_dict *source) {
    for (size_t i = 0; i < target->tensors.count; i++) {
        const tg_named *wanted = target->tensors.entries[i];
        const tg_tensor *given = tg_dict_find(source, wanted->name);
        if (!given) return tg_raise(TG_ERROR_SHAPE, "the tensor \"%s\" is missing", wanted->name);
        if (!tg_shape_equal(tg_shape_of(given), tg_shape_of(wanted->value)))
            return tg_raise(TG_ERROR_SHAPE, "the tensor \"%s\" has the shape %s, not %s",
                            wanted->name, tg_format_shape(tg_shape_of(given)).text,
                            tg_format_shape(tg_shape_of(wanted->value)).text);
    }
    for (size_t i = 0; i < source->tensors.count; i++) {
        const char *name = source->tensors.entries[i]->name;
        if (!tg_dict_find(target, name))
            return tg_raise(TG_ERROR_SHAPE, "there is no place for the tensor \"%s\"", name);
    }
    return TG_OK;
}

tg_status tg_dict_assign(const tg_dict *target, const tg_dict *source) {
    if (!target || !source) return tg_raise(TG_ERROR_ARGUMENT, "tg_dict_assign: NULL dict");
    tg_status status = check_match(target, source);
    for (size_t i = 0; status == TG_OK && i < target->tensors.count; i++) {
        const tg_named *entry = target->tensors.entries[i];
        status = tg_assign(entry->value, tg_dict_find(source, entry->name));
    }
    return status;
}
