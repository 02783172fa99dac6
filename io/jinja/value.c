/* Building strings, lists and dicts, and comparing values. */
#include "io/jinja/value.h"

#include "io/tokenizer/unicode.h"

static tg_jinja_storage *new_storage(tg_jinja_run *run, size_t needed, size_t item_size) {
    tg_jinja_storage *storage = tg_jinja_allocate(run, 1, sizeof *storage);
    *storage = (tg_jinja_storage){.capacity = needed + needed / 2 + 64 / item_size};
    storage->data = tg_jinja_allocate(run, storage->capacity, item_size);
    return storage;
}

static void store_bytes(tg_jinja_run *run, tg_jinja_storage *storage, tg_jinja_value piece) {
    if (piece.size == 0) return;
    tg_jinja_spend_on_bytes(run, piece.size);
    memcpy((char *)storage->data + storage->used, piece.text, piece.size);
    tg_jinja_origin *origins = storage->origins + storage->used;
    if (piece.storage)
        memcpy(origins, tg_jinja_origins(piece), piece.size * sizeof *origins);
    else
        for (size_t i = 0; i < piece.size; i++) origins[i] = piece.origin;
    storage->used += piece.size;
}

void tg_jinja_append(tg_jinja_run *run, tg_jinja_value *string, tg_jinja_value piece) {
    if (piece.size == 0) return;
    size_t size = string->size + piece.size;
    if (size > run->text_limit) tg_jinja_exceed(run, run->text_limit >> 20, "MiB of text");
    tg_jinja_storage *storage = string->storage;
    if (!storage || string->text + string->size != (char *)storage->data + storage->used ||
        piece.size > storage->capacity - storage->used) {
        storage = new_storage(run, size, 1);
        storage->origins = tg_jinja_allocate(run, storage->capacity, sizeof *storage->origins);
        store_bytes(run, storage, *string);
        string->storage = storage;
        string->text = storage->data;
    }
    store_bytes(run, storage, piece);
    string->size = size;
}

void tg_jinja_append_text(tg_jinja_run *run, tg_jinja_value *string, const char *text, size_t size,
                          tg_jinja_origin origin) {
    tg_jinja_value piece = tg_jinja_bytes(text, size);
    piece.origin = origin;
    tg_jinja_append(run, string, piece);
}

void tg_jinja_push(tg_jinja_run *run, tg_jinja_value *list, tg_jinja_value item) {
    tg_jinja_storage *storage = list->storage;
    tg_jinja_spend(run, 1);
    if (!storage || list->items + list->size != (tg_jinja_value *)storage->data + storage->used ||
        storage->used == storage->capacity) {
        tg_jinja_spend(run, list->size);
        storage = new_storage(run, list->size + 2, sizeof item);
        if (list->size > 0) memcpy(storage->data, list->items, list->size * sizeof item);
        storage->used = list->size;
        list->storage = storage;
        list->items = storage->data;
    }
    list->items[list->size++] = item;
    storage->used++;
}

tg_jinja_value *tg_jinja_find(tg_jinja_run *run, tg_jinja_value dict, tg_jinja_value key) {
    tg_jinja_spend_on_bytes(run, 2 * dict.size);
    for (size_t i = 0; i < dict.size; i++) {
        tg_jinja_value *pair = &dict.items[2 * i];
        if (key.type == TG_JINJA_STRING && pair->size != key.size) continue;
        if (tg_jinja_equal(run, *pair, key)) return pair + 1;
    }
    return NULL;
}

void tg_jinja_add(tg_jinja_run *run, tg_jinja_value *dict, tg_jinja_value key,
                  tg_jinja_value value) {
    dict->size *= 2;
    tg_jinja_push(run, dict, key);
    tg_jinja_push(run, dict, value);
    dict->size /= 2;
}

void tg_jinja_put(tg_jinja_run *run, tg_jinja_value *dict, tg_jinja_value key,
                  tg_jinja_value value) {
    if (key.type == TG_JINJA_LIST || key.type == TG_JINJA_DICT) tg_jinja_reject(run, "a key", key);
    tg_jinja_value *old = tg_jinja_find(run, *dict, key);
    if (old)
        *old = value;
    else
        tg_jinja_add(run, dict, key, value);
}

tg_jinja_value tg_jinja_from_json(tg_jinja_run *run, const json_t *json, tg_jinja_origin origin) {
    tg_jinja_value value = tg_jinja_empty(TG_JINJA_NONE);
    tg_jinja_descend(run);
    if (json_is_string(json))
        value = tg_jinja_bytes(json_string_value(json), json_string_length(json));
    if (json_is_boolean(json)) value = tg_jinja_boolean(json_is_true(json));
    if (json_is_integer(json)) value = tg_jinja_integer(json_integer_value(json));
    if (json_is_real(json)) value = tg_jinja_real(json_real_value(json));
    if (json_is_array(json)) {
        value = (tg_jinja_value){.type = TG_JINJA_LIST, .size = json_array_size(json)};
        value.items = tg_jinja_allocate(run, value.size, sizeof value);
        for (size_t i = 0; i < value.size; i++)
            value.items[i] = tg_jinja_from_json(run, json_array_get(json, i), origin);
    }
    if (json_is_object(json)) {
        value = (tg_jinja_value){.type = TG_JINJA_DICT, .size = json_object_size(json)};
        tg_jinja_value *pair = value.items = tg_jinja_allocate(run, 2 * value.size, sizeof value);
        json_t *object = (json_t *)json;
        for (void *at = json_object_iter(object); at; at = json_object_iter_next(object, at)) {
            *pair = tg_jinja_string(json_object_iter_key(at));
            pair++->origin = origin;
            *pair++ = tg_jinja_from_json(run, json_object_iter_value(at), origin);
        }
    }
    tg_jinja_ascend(run);
    value.origin = origin;
    return value;
}

bool tg_jinja_is_true(tg_jinja_value value) {
    if (value.type <= TG_JINJA_NONE) return false;
    if (tg_jinja_is_number(value)) return tg_jinja_as_real(value) != 0;
    return value.type == TG_JINJA_GENERATOR || value.type > TG_JINJA_DICT || value.size > 0;
}

static bool equal_contents(tg_jinja_run *run, tg_jinja_value left, tg_jinja_value right) {
    for (size_t i = 0; i < left.size; i++) {
        if (left.type == TG_JINJA_DICT) {
            const tg_jinja_value *other = tg_jinja_find(run, right, left.items[2 * i]);
            if (!other || !tg_jinja_equal(run, left.items[2 * i + 1], *other)) return false;
        } else if (!tg_jinja_equal(run, tg_jinja_item(left, i), tg_jinja_item(right, i))) {
            return false;
        }
    }
    return true;
}

bool tg_jinja_equal(tg_jinja_run *run, tg_jinja_value left, tg_jinja_value right) {
    tg_jinja_spend(run, 1);
    if (tg_jinja_is_whole(left) && tg_jinja_is_whole(right)) return left.integer == right.integer;
    if (tg_jinja_is_number(left) && tg_jinja_is_number(right))
        return tg_jinja_as_real(left) == tg_jinja_as_real(right);
    if (left.type != right.type) return false;
    if (left.type <= TG_JINJA_NONE) return true;
    if (left.size != right.size) return false;
    if (left.type == TG_JINJA_STRING) {
        tg_jinja_spend(run, left.size / 64);
        return memcmp(left.text, right.text, left.size) == 0;
    }
    if (left.type > TG_JINJA_DICT)
        return left.items == right.items && left.builtin == right.builtin;
    tg_jinja_descend(run);
    bool is_equal = equal_contents(run, left, right);
    tg_jinja_ascend(run);
    return is_equal;
}

#define ORDER(left, right) (((left) > (right)) - ((left) < (right)))

int tg_jinja_compare(tg_jinja_run *run, tg_jinja_value left, tg_jinja_value right) {
    tg_jinja_spend(run, 1);
    if (tg_jinja_is_whole(left) && tg_jinja_is_whole(right))
        return ORDER(left.integer, right.integer);
    if (tg_jinja_is_number(left) && tg_jinja_is_number(right))
        return ORDER(tg_jinja_as_real(left), tg_jinja_as_real(right));
    if (left.type == TG_JINJA_UNDEFINED) tg_jinja_reject(run, "a comparison", left);
    if (right.type == TG_JINJA_UNDEFINED) tg_jinja_reject(run, "a comparison", right);
    if (left.type != right.type || left.type < TG_JINJA_STRING || left.type > TG_JINJA_TUPLE)
        tg_jinja_fail(run, "cannot compare %s with %s", tg_jinja_type_phrase(left),
                      tg_jinja_type_phrase(right));
    size_t shared = left.size < right.size ? left.size : right.size;
    int order = 0;
    tg_jinja_descend(run);
    tg_jinja_spend_on_bytes(run, shared);
    if (left.type == TG_JINJA_STRING)
        order = memcmp(left.text, right.text, shared);
    else
        for (size_t i = 0; i < shared && order == 0; i++)
            if (!tg_jinja_equal(run, left.items[i], right.items[i]))
                order = tg_jinja_compare(run, left.items[i], right.items[i]);
    tg_jinja_ascend(run);
    return order ? order : ORDER(left.size, right.size);
}

tg_jinja_value tg_jinja_iterate(tg_jinja_run *run, tg_jinja_value value) {
    if (tg_jinja_has_items(value)) return value;
    tg_jinja_value list = tg_jinja_empty(TG_JINJA_LIST);
    if (value.type == TG_JINJA_DICT) {
        for (size_t i = 0; i < value.size; i++) tg_jinja_push(run, &list, value.items[2 * i]);
    } else if (value.type == TG_JINJA_STRING) {
        for (size_t at = 0, end; at < value.size; at = end) {
            end = at + tg_character_size(value.text[at]);
            tg_jinja_push(run, &list, tg_jinja_substring(value, at, end));
        }
    } else if (value.type != TG_JINJA_UNDEFINED) {
        tg_jinja_reject(run, "a loop", value);
    }
    return list;
}

tg_jinja_value tg_jinja_pairs(tg_jinja_run *run, tg_jinja_value dict, tg_jinja_type type) {
    tg_jinja_value list = tg_jinja_empty(type);
    for (size_t i = 0; i < dict.size; i++)
        tg_jinja_push(
            run, &list,
            (tg_jinja_value){.type = TG_JINJA_TUPLE, .size = 2, .items = &dict.items[2 * i]});
    return list;
}

/* A merge sort, since qsort is not stable, and may not be left by a jump. */
static void sort_positions(tg_jinja_run *run, tg_jinja_value keys, int direction, size_t *order,
                           size_t *spare, size_t count) {
    if (count < 2) return;
    size_t half = count / 2;
    sort_positions(run, keys, direction, order, spare, half);
    sort_positions(run, keys, direction, order + half, spare, count - half);
    memcpy(spare, order, count * sizeof *order);
    for (size_t i = 0, left = 0, right = half; i < count; i++) {
        bool takes_right =
            left == half ||
            (right < count && direction * tg_jinja_compare(run, tg_jinja_item(keys, spare[right]),
                                                           tg_jinja_item(keys, spare[left])) <
                                  0);
        order[i] = spare[takes_right ? right++ : left++];
    }
}

tg_jinja_value tg_jinja_sort(tg_jinja_run *run, tg_jinja_value items, tg_jinja_value keys,
                             bool is_reversed) {
    size_t *order = tg_jinja_allocate(run, items.size, 2 * sizeof *order);
    for (size_t i = 0; i < items.size; i++) order[i] = i;
    sort_positions(run, keys, is_reversed ? -1 : 1, order, order + items.size, items.size);
    tg_jinja_value sorted = tg_jinja_empty(TG_JINJA_LIST);
    for (size_t i = 0; i < items.size; i++)
        tg_jinja_push(run, &sorted, tg_jinja_item(items, order[i]));
    return sorted;
}

const char *tg_jinja_type_phrase(tg_jinja_value value) {
    static const char *const phrases[] = {[TG_JINJA_ABSENT] = "a missing argument",
                                          [TG_JINJA_UNDEFINED] = "an undefined value",
                                          [TG_JINJA_NONE] = "none",
                                          [TG_JINJA_BOOLEAN] = "a boolean",
                                          [TG_JINJA_INTEGER] = "an integer",
                                          [TG_JINJA_REAL] = "a float",
                                          [TG_JINJA_STRING] = "a string",
                                          [TG_JINJA_LIST] = "a list",
                                          [TG_JINJA_TUPLE] = "a tuple",
                                          [TG_JINJA_RANGE] = "a range",
                                          [TG_JINJA_VIEW] = "a view of a dict",
                                          [TG_JINJA_GENERATOR] = "a generator",
                                          [TG_JINJA_DICT] = "a dict",
                                          [TG_JINJA_NAMESPACE] = "a namespace",
                                          [TG_JINJA_LOOP] = "a loop",
                                          [TG_JINJA_MACRO] = "a macro",
                                          [TG_JINJA_FUNCTION] = "a function",
                                          [TG_JINJA_METHOD] = "a method"};
    return phrases[value.type];
}

void tg_jinja_reject(tg_jinja_run *run, const char *use, tg_jinja_value value) {
    if (value.type == TG_JINJA_UNDEFINED)
        tg_jinja_fail(run, "'%.*s' is undefined", TG_JINJA_QUOTED(value));
    tg_jinja_fail(run, "%s cannot take %s", use, tg_jinja_type_phrase(value));
}

tg_jinja_value tg_jinja_need_string(tg_jinja_run *run, const char *use, tg_jinja_value value) {
    if (value.type != TG_JINJA_STRING) tg_jinja_reject(run, use, value);
    return value;
}

int64_t tg_jinja_need_integer(tg_jinja_run *run, const char *use, tg_jinja_value value) {
    if (!tg_jinja_is_whole(value)) tg_jinja_reject(run, use, value);
    return value.integer;
}
