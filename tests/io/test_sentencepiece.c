/* The SentencePiece kind of BPE, from a tokenizer.json and from a tokenizer.model, as each family
 * reads it. The ids were worked out by hand, by the rules of transformers 5. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tests/io/tokenizers.h"

static tg_tokenizer *make(const char *changes) {
    return make_with(parse(LLAMA2_FILE), changes);
}

static void a_character_with_no_token_is_spelled_in_bytes(void **state) {
    (void)state;
    assert_ids(make("{}"), "ab  a語é\n", "1 8 10 6 13 4 5 3");
    assert_ids(make("{}"), "aüüb", "1 6 0 12");
    assert_ids(make("{`model`: {`fuse_unk`: false}}"), "aüüb", "1 6 0 0 12");
    assert_ids(make("{`model`: {`byte_fallback`: false}}"), "aéb", "1 6 0 12");
    assert_ids(make("{`model`: {`unk_token`: null}}"), "aüb", "1 8");
}

static void tokens_decode_to_spaces_and_whole_characters(void **state) {
    (void)state;
    const struct {
        int32_t before, ids[3];
        const char *text;
    } rows[] = {{1, {8, 6, 13}, "ab a語"},        {11, {8, 6, 13}, " ab a語"},
                {1, {9, 11, 2}, " a</s>"},        {1, {4, 5, 3}, "é\n"},
                {1, {3, 4, 11}, "\ufffd\ufffda"}, {1, {11, 99, 4}, "a\ufffd"}};
    tg_tokenizer *tokenizer = make("{}");
    for (size_t i = 0; i < TG_LENGTH(rows); i++)
        assert_decodes(tokenizer, &rows[i].before, rows[i].ids, 3, rows[i].text);
    tg_tokenizer_free(tokenizer);
    tokenizer = make("{`decoder`: {`type`: `Metaspace`, `replacement`: `▁`}}");
    assert_decodes(tokenizer, NULL, (int32_t[]){9, 6, 3}, 3, " a<0x0A>");
    tg_tokenizer_free(tokenizer);
}

typedef struct {
    const char *family, *settings, *ids;
} reading;

static tg_tokenizer *load_as(const reading *row) {
    char config[64];
    snprintf(config, sizeof config, "{`model_type`: `%s`}", row->family);
    write_json("tokenizer_config.json", row->settings);
    return load_tokenizer(config);
}

#define LLAMA "`tokenizer_class`: `LlamaTokenizer`"

static void the_family_decides_where_spaces_go(void **state) {
    (void)state;
    const reading rows[] = {{"llama", "{" LLAMA "}", "1 6 1 11 2 12"},
                            {"llama", "{" LLAMA ", `legacy`: true}", "1 6 1 6 2 10 12"},
                            {"llama", "{" LLAMA ", `add_prefix_space`: false}", "1 11 1 11 2 12"},
                            {"llama", "{}", "1 6 1 6 2 10 12"},
                            {"phi3", "{" LLAMA "}", "1 6 1 6 2 10 12"},
                            {"mistral", "{" LLAMA "}", "1 6 1 6 2 10 12"},
                            {"gemma2", "{}", "1 11 1 11 2 12"}};
    write_json("tokenizer.json", LLAMA2_FILE);
    for (size_t i = 0; i < TG_LENGTH(rows); i++)
        assert_ids(load_as(&rows[i]), "a<s>a</s> \nb", rows[i].ids);
    assert_null(load_as(&(reading){"qwen2", .settings = "{}"}));
    assert_raised(TG_ERROR_FORMAT, "would read it as a Qwen2Tokenizer");
    remove("tokenizer.json");
}

/* Beside Mistral's config, the files as they are would put a space after <s>. */
static void a_tokenizer_keeps_its_ids_beside_another_familys_config(void **state) {
    (void)state;
    write_json("tokenizer.json", LLAMA2_FILE);
    write_json("tokenizer_config.json", "{" LLAMA ", `pad_token`: `<pad>`}");
    tg_small_files files;
    tg_read_tokenizer_files(&files, ".");
    json_t *config = parse("{`model_type`: `mistral`}");
    tg_keep_tokenizer_class(&files, NULL, config);
    assert_ids(tg_tokenizer_from_files(&files, config), "a<s>a</s> b<pad>", "1 6 1 11 2 12 14");
    json_decref(config);
    tg_small_files_free(&files);
    remove("tokenizer.json");
}

static void gemmas_file_may_be_past_the_limit_on_other_json(void **state) {
    (void)state;
    write_json("tokenizer.json", LLAMA2_FILE);
    FILE *file = fopen("tokenizer.json", "ae");
    fprintf(file, "%*s", 33 << 20, "");
    fclose(file);
    const reading gemma = {"gemma3_text", "{}", "1 7"};
    assert_ids(load_as(&gemma), "ab", gemma.ids);
    assert_int_equal(truncate("tokenizer.json", (128 << 20) + 1), 0);
    assert_null(load_as(&gemma));
    assert_raised(TG_ERROR_FORMAT, "past the limit of 128 MiB");
    remove("tokenizer.json");
}

/* A field of a protocol buffer that holds fewer than 128 bytes. */
static void append_field(buffer *message, int number, const void *data, size_t size) {
    append(message, (unsigned char[]){(unsigned char)(8 * number + 2), (unsigned char)size}, 2);
    append(message, data, size);
}

/* The options of the trainer (BPE, with byte fallback) and of the normalizer (keep extra spaces).
 */
#define BPE_TRAINER "\x18\x02\x98\x02\x01"
static const char keeps_spaces[] = {0x20, 0};

/* The pieces of PIECES_MODEL, except that "bb" has the best score and "<x>" is user-defined. */
static buffer model_bytes(const char *trainer, const char *normalizer, size_t normalizer_size) {
    enum { NORMAL = 1, UNKNOWN, CONTROL, USER_DEFINED, BYTE = 6 };
    const struct {
        const char *text;
        unsigned char type;
        float score;
    } pieces[] = {
        {"<unk>", UNKNOWN, 0}, {"<s>", CONTROL, 0}, {"</s>", CONTROL, 0}, {"<0x0A>", BYTE, 0},
        {"<0xC3>", BYTE, 0},   {"<0xA9>", BYTE, 0}, {"▁a", NORMAL, -2},   {"ab", NORMAL, -3},
        {"▁ab", NORMAL, -4},   {"▁▁", NORMAL, -5},  {"▁", NORMAL, -6},    {"a", NORMAL, -7},
        {"b", NORMAL, -8},     {"語", NORMAL, -9},  {"bb", NORMAL, -1},   {"<x>", USER_DEFINED, 0}};
    buffer model = {0};
    for (size_t i = 0; i < TG_LENGTH(pieces); i++) {
        buffer piece = {0};
        append_field(&piece, 1, pieces[i].text, strlen(pieces[i].text));
        append(&piece, (unsigned char[]){0x18, pieces[i].type, 0x15}, 3);
        append(&piece, &pieces[i].score, sizeof(float));
        append_field(&model, 1, piece.data, piece.size);
    }
    append_field(&model, 2, trainer, strlen(trainer));
    append_field(&model, 3, normalizer, normalizer_size);
    return model;
}

static tg_tokenizer *load_model(buffer model, const reading *row) {
    write_file("tokenizer.model", model.data, model.size);
    return load_as(row);
}

static void a_tokenizer_model_reads_as_transformers_converts_it(void **state) {
    (void)state;
    const reading rows[] = {
        {"llama", "{" LLAMA "}", "8 12 10 6 4 5 15 12 2"},
        {"llama", "{" LLAMA ", `add_bos_token`: true}", "1 8 12 10 6 4 5 15 12 2"},
        {"mistral", "{" LLAMA "}", "6 14 10 6 4 5 15 12 2"},
        {"gemma2", "{}", "7 12 10 6 4 5 15 12 2"}};
    const char *text = "abb  aé<x>b</s>";
    for (size_t i = 0; i < TG_LENGTH(rows); i++)
        assert_ids(load_model(model_bytes(BPE_TRAINER, keeps_spaces, 2), &rows[i]), text,
                   rows[i].ids);
    assert_ids(load_model(model_bytes("\x18\x02", "", 0), &rows[2]), text, "6 14 6 0 15 12 2");
}

static void another_tokenizer_model_is_refused_by_name(void **state) {
    (void)state;
    const reading mistral = {"mistral", .settings = "{}"};
    assert_null(load_model(model_bytes("", "", 0), &mistral));
    assert_raised(TG_ERROR_FORMAT, "Unigram");
    assert_null(load_model(model_bytes(BPE_TRAINER, "\x12\x01x", 3), &mistral));
    assert_raised(TG_ERROR_FORMAT, "precompiled_charsmap");
    write_text("tokenizer.model", "IQ== 0\nIg== 1\n");
    assert_null(load_as(&mistral));
    assert_raised(TG_ERROR_FORMAT, "tiktoken");
}

static void a_tokenizer_model_that_is_cut_short_is_refused(void **state) {
    (void)state;
    buffer model = model_bytes(BPE_TRAINER, keeps_spaces, 2);
    while (model.size-- > 0) {
        assert_null(load_model(model, &(reading){"mistral", .settings = "{}"}));
        assert_raised(TG_ERROR_FORMAT, "tokenizer.model: it is damaged");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(a_character_with_no_token_is_spelled_in_bytes),
        SCOPED_TEST(tokens_decode_to_spaces_and_whole_characters),
        SCOPED_TEST(the_family_decides_where_spaces_go),
        SCOPED_TEST(a_tokenizer_keeps_its_ids_beside_another_familys_config),
        SCOPED_TEST(gemmas_file_may_be_past_the_limit_on_other_json),
        SCOPED_TEST(a_tokenizer_model_reads_as_transformers_converts_it),
        SCOPED_TEST(another_tokenizer_model_is_refused_by_name),
        SCOPED_TEST(a_tokenizer_model_that_is_cut_short_is_refused),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
