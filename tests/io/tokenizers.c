#include "tests/io/tokenizers.h"

#include <stdlib.h>
#include <string.h>

json_t *parse(const char *text) {
    char *copy = strdup(text);
    for (char *at = copy; (at = strchr(at, '`'));) *at = '"';
    json_t *value = json_loads(copy, 0, NULL);
    free(copy);
    assert_non_null(value);
    return value;
}

void write_json(const char *path, const char *text) {
    json_t *value = parse(text);
    assert_int_equal(json_dump_file(value, path, 0), 0);
    json_decref(value);
}

void lay_over(json_t *description, const char *changes) {
    json_t *layer = parse(changes);
    json_object_update_recursive(description, layer);
    json_decref(layer);
}

tg_tokenizer *make_with(json_t *description, const char *changes) {
    lay_over(description, changes);
    tg_tokenizer *tokenizer = tg_tokenizer_from_json(description);
    json_decref(description);
    return tokenizer;
}

tg_tokenizer *load_tokenizer(const char *config) {
    tg_small_files files;
    assert_int_equal(tg_read_tokenizer_files(&files, "."), TG_OK);
    json_t *beside = parse(config);
    tg_tokenizer *tokenizer = tg_tokenizer_from_files(&files, beside);
    json_decref(beside);
    tg_small_files_free(&files);
    return tokenizer;
}

void assert_ids(tg_tokenizer *tokenizer, const char *text, const char *expected) {
    assert_token_ids(tokenizer, text, expected);
    tg_tokenizer_free(tokenizer);
}

void assert_decodes(const tg_tokenizer *tokenizer, const int32_t *before, const int32_t *ids,
                    size_t count, const char *expected) {
    char *text;
    size_t size;
    FILE *out = open_memstream(&text, &size);
    tg_detokenizer detokenizer = tg_detokenizer_after(tokenizer, before, before ? 1 : 0);
    for (size_t i = 0; i < count; i++) tg_detokenizer_write(&detokenizer, ids[i], out);
    tg_detokenizer_end(&detokenizer, out);
    fclose(out);
    assert_string_equal(text, expected);
    free(text);
}
