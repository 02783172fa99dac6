#include "tests/fuzz/mutator.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);

enum { MOST_PARTS = 8, LONGEST_TEXT = 2048 };

static json_t *words;
static unsigned short dice[3];

static size_t roll(size_t sides) {
    return (size_t)nrand48(dice) % sides;
}

void read_words(const char *path) {
    words = json_pack("[s]", "");
    FILE *stream = path ? fopen(path, "re") : NULL;
    if (!stream) return;
    for (char line[256]; fgets(line, sizeof line, stream);)
        json_array_append_new(words, json_loads(line, JSON_DECODE_ANY, NULL));
    fclose(stream);
}

static json_t *any_word(void) {
    return json_array_get(words, roll(json_array_size(words)));
}

static json_t *any_value(void) {
    static const char *const others[] = {"null", "true", "false", "[]",     "{}",   "0",
                                         "1",    "2",    "-1",    "0.5",    "-0.0", "1e-9",
                                         "1e15", "1e30", "1e308", "5e-324", "[0]",  "[1, 1]"};
    switch (roll(4)) {
    case 0: return json_copy(any_word());
    case 1: return json_integer((json_int_t)((UINT64_C(1) << roll(64)) + roll(3) - 1));
    default: return json_loads(others[roll(TG_LENGTH(others))], JSON_DECODE_ANY, NULL);
    }
}

/* Returns NULL if the changed text is not UTF-8. */
static json_t *changed_text(const char *text) {
    char changed[LONGEST_TEXT];
    size_t size = strnlen(text, sizeof changed);
    memcpy(changed, text, size);
    return json_stringn(changed, LLVMFuzzerMutate((uint8_t *)changed, size, sizeof changed));
}

static json_t *nearby_value(const json_t *value) {
    if (json_is_string(value)) return changed_text(json_string_value(value));
    if (json_is_integer(value))
        return json_integer((json_int_t)((uint64_t)json_integer_value(value) + roll(9) - 4));
    if (json_is_real(value)) return json_real(json_real_value(value) * (double)roll(32) / 8);
    return any_value();
}

/* A value within a list or an object. */
typedef struct {
    json_t *parent, *value;
    const char *key;
    size_t index;
} place;

/* Picks one value of the tree, each with the same chance, by reservoir sampling. */
static void choose_within(json_t *parent, size_t *seen, place *chosen) {
    place here = {.parent = parent};
    json_array_foreach(parent, here.index, here.value) {
        if (roll(++*seen) == 0) *chosen = here;
        choose_within(here.value, seen, chosen);
    }
    json_object_foreach(parent, here.key, here.value) {
        if (roll(++*seen) == 0) *chosen = here;
        choose_within(here.value, seen, chosen);
    }
}

static place any_place(json_t *root) {
    place chosen = {0};
    choose_within(root, &(size_t){0}, &chosen);
    return chosen;
}

/* These two take over the value, and do nothing with NULL. */
static void replace(place old, json_t *value) {
    if (old.key)
        json_object_set_new(old.parent, old.key, value);
    else
        json_array_set_new(old.parent, old.index, value);
}

static void insert(json_t *parent, const char *key, json_t *value) {
    if (json_is_object(parent))
        json_object_set_new(parent, key, value);
    else
        json_array_insert_new(parent, roll(json_array_size(parent) + 1), value);
}

static void erase(place old) {
    if (old.key)
        json_object_del(old.parent, old.key);
    else
        json_array_remove(old.parent, old.index);
}

static void duplicate(place old) {
    json_t *key = changed_text(old.key ? old.key : "");
    insert(old.parent, json_string_value(key), json_deep_copy(old.value));
    json_decref(key);
}

static void change_tree(json_t *root) {
    place at = any_place(root);
    const char *word = json_string_value(any_word());
    switch (at.value ? roll(10) : 0) {
    case 0: insert(roll(2) && at.value ? at.parent : root, word, any_value()); break;
    case 1: insert(at.value, word, json_deep_copy(any_place(root).value)); break;
    case 2: erase(at); break;
    case 3: duplicate(at); break;
    case 4: replace(at, json_deep_copy(any_place(root).value)); break;
    case 5:
    case 6: replace(at, any_value()); break;
    default: replace(at, nearby_value(at.value));
    }
}

/* Returns the size of the changed part, or 0 if the part is not JSON. */
static size_t change_json(tg_bytes part, uint8_t *changed, size_t room) {
    json_t *root = json_loadb((const char *)part.data, part.size, 0, NULL);
    if (!root) return 0;
    do change_tree(root);
    while (roll(3) == 0);
    size_t size = json_dumpb(root, (char *)changed, room, JSON_COMPACT);
    json_decref(root);
    return size <= room ? size : 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed) {
    memcpy(dice + 1, &seed, sizeof seed);
    tg_bytes parts[MOST_PARTS];
    size_t count = split_parts((tg_bytes){data, size}, parts, MOST_PARTS);
    if (size >= most || roll(8) == 0) return LLVMFuzzerMutate(data, size, most);

    tg_bytes part = parts[roll(count)];
    size_t before = (size_t)(part.data - data), after = size - before - part.size;
    size_t room = most - before - after;
    uint8_t *changed = malloc(room);
    size_t length = change_json(part, changed, room);
    if (length == 0)
        length = LLVMFuzzerMutate(memcpy(changed, part.data, part.size), part.size, room);
    memmove(data + before + length, part.data + part.size, after);
    memcpy(data + before, changed, length);
    free(changed);
    return before + length + after;
}
