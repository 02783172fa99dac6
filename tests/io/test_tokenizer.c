/* The tokenizer, on small hand-made vocabularies: cutting words, merging, added tokens and
 * decoding. */
#include <stdlib.h>
#include <string.h>

#include "io/text.h"
#include "io/tokenizer/tokenizer.h"
#include "io/tokenizer/words.h"
#include "tests/io/tokenizers.h"

#define BYTE_LEVEL "{`type`: `ByteLevel`}"
#define SEQUENCE(parts) "{`type`: `Sequence`, `pretokenizers`: [" parts "]}"

static tg_status note_word(void *words, const tg_passage *word) {
    append(words, word->data, word->size);
    append(words, "|", 1);
    return TG_OK;
}

static void assert_words(const char *pre_tokenizer, const char *text, const char *expected) {
    json_t *description = parse(pre_tokenizer);
    tg_word_rules rules;
    buffer words = {0};
    assert_int_equal(tg_word_rules_read(description, &rules), TG_OK);
    tg_word_scratch scratch = {0};
    tg_visit_words(&rules, &scratch, tg_whole_passage(tg_bytes_of(text)), note_word, &words);
    tg_word_scratch_free(&scratch);
    assert_string_equal((char *)words.data, expected);
    tg_word_rules_free(&rules);
    json_decref(description);
}

static void each_family_cuts_words_its_own_way(void **state) {
    (void)state;
    const char *text = "I'LL  don't 12345 é!\n\nx";
    assert_words(BYTE_LEVEL, text, "I|'|LL| | don|'t| 12345| é|!|\n|\n|x|");
    assert_words(SEQUENCE("{`type`: `Digits`, `individual_digits`: true}, " BYTE_LEVEL), text,
                 "I|'|LL| | don|'t| |1|2|3|4|5| é|!|\n|\n|x|");
    assert_words(SEQUENCE("{`type`: `Split`, `behavior`: `Isolated`, `pattern`: {`Regex`: `"
                          "(?i:'t|'ll)|[^\\\\r\\\\n\\\\p{L}\\\\p{N}]?\\\\p{L}+|\\\\p{N}{1,3}|"
                          " ?[^\\\\s\\\\p{L}\\\\p{N}]+[\\\\r\\\\n]*|\\\\s+(?!\\\\S)|\\\\s+`}}, "
                          "{`type`: `ByteLevel`, `use_regex`: false}"),
                 text, "I|'LL| | don|'t| |123|45| é|!\n\n|x|");
    assert_words(SEQUENCE("{`type`: `Split`, `behavior`: `Isolated`, `pattern`: {`Regex`: "
                          "`\\\\p{Han}+`}}, {`type`: `ByteLevel`, `use_regex`: false}"),
                 "漢。字", "漢|。|字|");
    assert_words("{`type`: `ByteLevel`, `add_prefix_space`: true}", "a b", " a| b|");
    /* A letter of Unicode 15 and a digit of 16. */
    assert_words(BYTE_LEVEL, "a\U00031350!\U00010d401", "a\U00031350|!|\U00010d401|");
    assert_words(BYTE_LEVEL, "!\u180e!\u00a0!", "!\u180e!|\u00a0|!|");
}

#define SPLIT(behavior) "{`type`: `Split`, `pattern`: {`String`: `-`}, `behavior`: " behavior "}"

static void a_split_deals_with_its_matches_in_five_ways(void **state) {
    (void)state;
    const char *rows[][2] = {{SPLIT("`Removed`"), "a|b|c|"},
                             {SPLIT("`Isolated`"), "a|-|b|-|-|c|"},
                             {SPLIT("`MergedWithPrevious`"), "a-|b-|-|c|"},
                             {SPLIT("`MergedWithNext`"), "a|-b|-|-c|"},
                             {SPLIT("`Contiguous`"), "a|-|b|--|c|"},
                             {SPLIT("`Removed`, `invert`: true"), "-|-|-|"},
                             {"{`type`: `Metaspace`, `replacement`: `-`}", "-a|-b|-|-c|"}};
    for (size_t i = 0; i < TG_LENGTH(rows); i++) assert_words(rows[i][0], "a-b--c", rows[i][1]);
}

/* A tokenizer with the 256 bytes, and then 256 "aa", 257 "bc", 258 "ab", 259 "aaaa", 260 " a" and
 * 261 "cab", which no merge reaches. The JSON in `changes` overrides parts of it. */
static tg_tokenizer *make(const char *changes) {
    json_t *description = tg_describe_byte_tokenizer();
    lay_over(description, "{`model`: {`vocab`: {`aa`: 256, `bc`: 257, `ab`: 258, `aaaa`: 259, "
                          "`Ġa`: 260, `cab`: 261}, "
                          "`merges`: [`a a`, [`b`, `c`], `a b`, `aa aa`, `Ġ a`]}}");
    return make_with(description, changes);
}

static void text_is_composed_by_unicode_9(void **state) {
    (void)state;
    const char *rows[][2] = {{"e\u0301", "195 169"},
                             {"\u1100\u1161\u11a7", "234 176 128 225 134 167"},
                             {"x\u0345\u0334", "120 204 180 205 133"},
                             {"x\u0345\u07fd", "120 205 133 223 189"},
                             {"\u00e1!", "300"}};
    for (size_t i = 0; i < TG_LENGTH(rows); i++)
        assert_ids(make("{`normalizer`: {`type`: `NFC`}, `added_tokens`: "
                        "[{`id`: 300, `content`: `a\u0301!`, `normalized`: true}]}"),
                   rows[i][0], rows[i][1]);
}

#define REPLACE(pattern, content)                                                                  \
    "{`type`: `Replace`, `pattern`: " pattern ", `content`: " content "}"

static tg_tokenizer *make_normalizing(const char *steps) {
    char *changes = tg_text("{`normalizer`: {`type`: `Sequence`, `normalizers`: [%s]}}", steps);
    tg_tokenizer *tokenizer = make(changes);
    free(changes);
    return tokenizer;
}

static void normalizers_rewrite_the_text_in_turn(void **state) {
    (void)state;
    const char *rows[][3] = {
        {"{`type`: `NFD`}", "é한ﬁ", "e\u0301\u1112\u1161\u11abﬁ"},
        {"{`type`: `NFKC`}", "ﬁ²\uff45\u0301", "fi2é"},
        {"{`type`: `NFKD`}", "\u1e9b\u0323", "s\u0323\u0307"},
        {"{`type`: `Lowercase`}", "AİΣß", "ai\u0307σß"},
        {"{`type`: `Strip`, `strip_left`: true}", "\u3000 a b ", "a b "},
        {"{`type`: `Strip`, `strip_right`: true}", " a b\u00a0\n", " a b"},
        {"{`type`: `Prepend`, `prepend`: ` `}, " REPLACE("{`String`: ` `}", "`_`"), "a b", "_a_b"},
        {"{`type`: `Prepend`, `prepend`: ` `}", "", ""},
        {REPLACE("{`Regex`: ` {2,}`}", "` `"), "a   b c", "a b c"}};
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        tg_tokenizer *tokenizer = make_normalizing(rows[i][0]);
        size_t count;
        int32_t *ids = tg_tokenize(tokenizer, rows[i][1], strlen(rows[i][1]), &count);
        assert_decodes(tokenizer, NULL, ids, count, rows[i][2]);
        free(ids);
        tg_tokenizer_free(tokenizer);
    }
}

#define TIMES_8 REPLACE("{`String`: `a`}", "`aaaaaaaa`")

static void replacements_cannot_grow_a_text_without_bound(void **state) {
    (void)state;
    tg_tokenizer *tokenizer = make_normalizing(TIMES_8 "," TIMES_8 "," TIMES_8 "," TIMES_8);
    assert_null(tg_tokenize(tokenizer, "a", 1, &(size_t){0}));
    assert_raised(TG_ERROR_FORMAT, "over 64 times as long");
    tg_tokenizer_free(tokenizer);
}

static void merges_apply_by_rank_and_then_from_the_left(void **state) {
    (void)state;
    assert_ids(make("{}"), "abc", "97 257");
    assert_ids(make("{}"), "aaaaaaa", "259 256 97");
    assert_ids(make("{}"), "a a aa é", "97 260 32 256 32 195 169");
    assert_ids(make("{}"), "", "");
    assert_ids(make("{}"), "cab", "99 258");
    assert_ids(make("{`model`: {`ignore_merges`: true}}"), "cab!cabc", "261 33 99 97 257");
}

static void added_tokens_come_before_words(void **state) {
    (void)state;
    const char *added = "{`added_tokens`: [{`id`: 300, `content`: `<a>`}, {`id`: 301, `content`: "
                        "`<a>b`}, {`id`: 302, `content`: `b<`, `normalized`: true}]}";
    assert_ids(make(added), "a<a><a>bc<a", "97 300 301 99 60 97");
    assert_ids(make(added), "b<a>b<a", "98 301 60 97");
    assert_ids(make(added), "b<a", "302 97");
    assert_ids(make("{`post_processor`: {`type`: `Sequence`, `processors`: [" BYTE_LEVEL
                    ", {`type`: `TemplateProcessing`, `single`: [{`SpecialToken`: {`id`: `s`}},"
                    "{`Sequence`: {}}], `special_tokens`: {`s`: {`ids`: [7]}}}]}}"),
               "ab", "7 258");
}

#define ADDED(options)                                                                             \
    "{`normalizer`: {`type`: `Lowercase`}, "                                                       \
    "`added_tokens`: [{`id`: 300, `content`: `X`, " options "}]}"

static void added_tokens_have_options(void **state) {
    (void)state;
    assert_ids(make(ADDED("`lstrip`: true")), "c \nX c", "99 300 32 99");
    assert_ids(make(ADDED("`rstrip`: true")), "c X\u3000 c", "99 32 300 99");
    assert_ids(make(ADDED("`single_word`: true")), "cX X! X_", "99 120 32 300 33 32 120 95");
    assert_ids(make(ADDED("`normalized`: false")), "xX", "120 300");
    assert_ids(make(ADDED("`normalized`: true")), "xX", "300 300");
}

static void one_huge_word_is_no_harder_than_many(void **state) {
    (void)state;
    enum { SIZE = 1 << 21 };
    tg_tokenizer *tokenizer = make("{}");
    char *text = malloc(SIZE);
    for (const char *filler = "a "; *filler; filler++) {
        size_t count;
        int32_t *ids = tg_tokenize(tokenizer, memset(text, *filler, SIZE), SIZE, &count);
        assert_int_equal(count, *filler == 'a' ? SIZE / 4 : SIZE);
        assert_int_equal(ids[count - 1], *filler == 'a' ? 259 : ' ');
        free(ids);
    }
    free(text);
    tg_tokenizer_free(tokenizer);
}

#define SPLIT_BY(regex)                                                                            \
    "{`pre_tokenizer`: {`type`: `Split`, `behavior`: `Isolated`, `pattern`: {`Regex`: `" regex     \
    "`}}}"

static void what_is_not_implemented_is_refused(void **state) {
    (void)state;
    const char *rows[][2] = {
        {"{`normalizer`: {`type`: `Precompiled`}}", "normalizer Precompiled"},
        {"{`normalizer`: {`type`: `Sequence`, `normalizers`: [{`type`: `Prepend`}]}}", "Prepend"},
        {"{`decoder`: {`type`: `WordPiece`}}", "decoder WordPiece"},
        {"{`decoder`: " REPLACE("{`String`: `a`}", "`b`") "}", "decoder Replace"},
        {"{`pre_tokenizer`: {`type`: `Whitespace`}}", "pre-tokenizer Whitespace"},
        {"{`pre_tokenizer`: " SEQUENCE(BYTE_LEVEL ", {`type`: `Digits`}") "}", "after ByteLevel"},
        {"{`pre_tokenizer`: {`type`: `Split`, `behavior`: `Other`, `pattern`: {`String`: `a`}}}",
         "behavior Other"},
        {"{`pre_tokenizer`: {`type`: `Split`, `behavior`: `Isolated`, `pattern`: {`Regex`: `(`}}}",
         "pattern is not valid"},
        {SPLIT_BY(" ?[^(a|[.,])]+"), "not supported, at byte 8"},
        {SPLIT_BY("[a-z&&b]"), "not supported, at byte 5"},
        {SPLIT_BY("\\\\p{L}+|\\\\p{N}{1,3}+"), "not supported, at byte 17"},
        {SPLIT_BY("a{,2}"), "not supported, at byte 2"},
        {SPLIT_BY("(?im:.)"), "not supported, at byte 1"},
        {SPLIT_BY("a|\\\\h"), "not supported, at byte 3"},
        {"{`post_processor`: {`type`: `RobertaProcessing`}}", "RobertaProcessing"},
        {"{`model`: {`type`: `Unigram`}}", "model Unigram"},
        {"{`model`: {`dropout`: 0.1}}", "\"dropout\""},
        {"{`model`: {`end_of_word_suffix`: `</w>`}}", "\"end_of_word_suffix\""},
        {"{`model`: {`merges`: [`a a`, `x y`]}}", "merge 2 (x y)"},
        {"{`model`: {`merges`: [`aa`]}}", "merge 1 is not a pair"},
        {"{`model`: {`vocab`: {`q`: -1}}}", "\"q\" needs an id"},
        {"{`added_tokens`: [{`id`: 300, `content`: ``}]}", "needs a \"content\""},
        {"{`added_tokens`: {`<s>`: 300}}", "must be a list"},
        {"{`pre_tokenizer`: {`type`: null}}", "pre-tokenizer with no \"type\""},
        {"{`version`: `2.0`}", "version 2.0"},
        {"{`post_processor`: {`type`: `TemplateProcessing`, `single`: [{`SpecialToken`: {`id`: "
         "`s`}}], `special_tokens`: {`s`: {`ids`: [7]}}}}",
         "holds the text 0 times"},
    };
    for (size_t i = 0; i < TG_LENGTH(rows); i++) {
        assert_null(make(rows[i][0]));
        assert_raised(TG_ERROR_FORMAT, rows[i][1]);
    }
}

static void a_pair_of_files_reads_as_transformers_does(void **state) {
    (void)state;
    assert_null(load_tokenizer("{}"));
    assert_raised(TG_ERROR_IO, "has no tokenizer.json");
    write_text("tokenizer.model", "x");
    assert_null(load_tokenizer("{}"));
    assert_raised(TG_ERROR_FORMAT, "SentencePiece");
    write_text("vocab.json", "{\"a\": 0, \"#\": 1, \"Ġ\": 2, \"##\": 3, \"Ġa\": 4, "
                             "\"<|endoftext|>\": 5}");
    assert_null(load_tokenizer("{}"));
    assert_raised(TG_ERROR_IO, "merges.txt");
    write_text("merges.txt", "\xef\xbb\xbf#version: 0.2\r\n# # \r\nĠ a\t\r\n  \r\n");
    assert_ids(load_tokenizer("{}"), "a a##<|endoftext|>#?#", "0 4 3 5 3");
    write_text("tokenizer_config.json",
               "{\"model_max_length\": 1000000000000000019884624838656, "
               "\"add_prefix_space\": true, \"add_bos_token\": true, \"bos_token\": \"<s>\", "
               "\"added_tokens_decoder\": {\"7\": {\"content\": \"<s>\"}, \"6\": {\"content\": "
               "\"<x>\"}}}");
    assert_ids(load_tokenizer("{}"), "a<x><s>", "7 4 6 7");
}

static void merges_into_the_id_of_a_byte_still_apply(void **state) {
    (void)state;
    json_t *description = tg_describe_byte_tokenizer();
    json_t *merge = parse("{`model`: {`vocab`: {`aa`: 0}, `merges`: [`a a`]}}");
    for (int has_merge = 0; has_merge < 2; has_merge++) {
        if (has_merge) json_object_update_recursive(description, merge);
        tg_tokenizer *tokenizer = tg_tokenizer_from_json(description);
        assert_int_equal(tg_tokenizer_is_bytes(tokenizer), !has_merge);
        assert_ids(tokenizer, "aa", has_merge ? "0" : "97 97");
    }
    json_decref(merge);
    json_decref(description);
}

static void decoding_never_splits_a_character(void **state) {
    (void)state;
    tg_tokenizer *tokenizer = make("{`added_tokens`: [{`id`: 300, `content`: `<é 語>`}]}");
    const struct {
        int32_t id;
        const char *written;
    } steps[] = {{260, " a"},      {0xf0, ""},
                 {0x9f, ""},       {0x99, ""},
                 {0x82, "🙂"},   {0xe2, ""},
                 {'x', "\ufffdx"}, {0xff, "\ufffd"},
                 {0xed, ""},       {0xa0, "\ufffd\ufffd"},
                 {299, ""},        {9999, ""},
                 {300, "<é 語>"},  {0xad, "\ufffd"},
                 {0xc2, ""},       {0xad, "\u00ad"}};
    tg_utf8_stream stream = {0};
    for (size_t i = 0; i < TG_LENGTH(steps); i++) {
        char written[32] = "";
        FILE *out = fmemopen(written, sizeof written, "w");
        tg_utf8_stream_write(&stream, tg_token_bytes(tokenizer, steps[i].id), out);
        fclose(out);
        assert_string_equal(written, steps[i].written);
    }
    size_t count;
    assert_null(tg_tokenize(tokenizer, "ab\xe9", 3, &count));
    assert_raised(TG_ERROR_FORMAT, "byte 3");
    tg_tokenizer_free(tokenizer);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(each_family_cuts_words_its_own_way),
        SCOPED_TEST(a_split_deals_with_its_matches_in_five_ways),
        SCOPED_TEST(text_is_composed_by_unicode_9),
        SCOPED_TEST(normalizers_rewrite_the_text_in_turn),
        SCOPED_TEST(replacements_cannot_grow_a_text_without_bound),
        SCOPED_TEST(merges_apply_by_rank_and_then_from_the_left),
        SCOPED_TEST(added_tokens_come_before_words),
        SCOPED_TEST(added_tokens_have_options),
        SCOPED_TEST(one_huge_word_is_no_harder_than_many),
        SCOPED_TEST(what_is_not_implemented_is_refused),
        SCOPED_TEST(a_pair_of_files_reads_as_transformers_does),
        SCOPED_TEST(merges_into_the_id_of_a_byte_still_apply),
        SCOPED_TEST(decoding_never_splits_a_character),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
