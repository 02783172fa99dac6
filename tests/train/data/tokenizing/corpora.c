#include "tests/train/data/tokenizing/corpora.h"

#include <stdlib.h>
#include <string.h>
#include <zlib.h>

#include "tests/io/tokenizers.h"

void write_tokenizer(const char *folder, bool is_wide) {
    json_t *description = parse(LLAMA2_FILE), *model = json_object_get(description, "model");
    json_t *vocabulary = json_object_get(model, "vocab");
    json_object_del(model, "unk_token");
    json_object_del(vocabulary, "</s>");
    json_object_set_new(vocabulary, "<end>", json_integer(END));
    if (is_wide) json_object_set_new(vocabulary, "語", json_integer(WIDE_TOKEN));
    json_object_set_new(json_array_get(json_object_get(description, "added_tokens"), 1), "content",
                        json_string("<end>"));
    char path[64];
    tg_make_folders(folder);
    snprintf(path, sizeof path, "%s/tokenizer.json", folder);
    assert_int_equal(json_dump_file(description, path, 0), 0);
    snprintf(path, sizeof path, "%s/tokenizer_config.json", folder);
    write_json(path, "{`tokenizer_class`: `PreTrainedTokenizerFast`, `eos_token`: `<end>`}");
    json_decref(description);
}

char *random_words(dice *die, size_t size) {
    static const char *const pieces[] = {"a", "b", "ab", " ", " ", " a", "é", "語"};
    char *text = calloc(size + 8, 1);
    for (char *end = text; end < text + size;)
        end = stpcpy(end, pieces[roll(die, TG_LENGTH(pieces))]);
    return text;
}

static gzFile open_content(const char *path) {
    gzFile file = gzopen(path, tg_has_extension(path, ".gz") ? "w1" : "wT");
    assert_non_null(file);
    return file;
}

void write_records(const char *path, const char *format, size_t size) {
    dice die = {size};
    gzFile file = open_content(path);
    for (size_t written = 0; written < size;) {
        char *first = random_words(&die, 1 + (size_t)roll(&die, 400));
        char *second = random_words(&die, 1 + (size_t)roll(&die, 400));
        written += (size_t)gzprintf(file, format, first, second) + 1;
        gzputc(file, '\n');
        free(first);
        free(second);
    }
    assert_int_equal(gzclose(file), Z_OK);
}

void write_content(const char *path, const char *content) {
    gzFile file = open_content(path);
    assert_int_equal(gzputs(file, content), strlen(content));
    assert_int_equal(gzclose(file), Z_OK);
}
