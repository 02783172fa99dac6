/* A text that is cut at seams must give the ids of the whole, under any pipeline. */
#include <stdlib.h>
#include <string.h>

#include "io/tokenizer/bpe.h"
#include "tests/io/tokenizers.h"
#include "tests/support/dice.h"

#define SPLIT(regex, behavior)                                                                     \
    "{`type`: `Split`, `pattern`: {`Regex`: `" regex "`}, `behavior`: `" behavior "`}"
#define METASPACE(scheme, splits)                                                                  \
    "{`type`: `Metaspace`, `replacement`: `▁`, `prepend_scheme`: `" scheme "`, `split`: " splits "}"
#define REPLACE(kind, pattern, content)                                                            \
    "{`type`: `Replace`, `pattern`: {`" kind "`: `" pattern "`}, `content`: `" content "`}"
#define LLAMA3_WORDS                                                                               \
    SPLIT("(?i:'s|'t|'re)|[^\\\\r\\\\n\\\\p{L}\\\\p{N}]?\\\\p{L}+|\\\\p{N}{1,3}| "                 \
          "?[^\\\\s\\\\p{L}\\\\p{N}]+[\\\\r\\\\n]*|\\\\s*[\\\\r\\\\n]+|\\\\s+(?!\\\\S)|\\\\s+",    \
          "Isolated")
#define PICK(die, array) (array)[roll(die, TG_LENGTH(array))]

static const char *const characters[] = {"a",  "b",  "S", "s",  "1",  "2",  " ",      " ",
                                         "\n", "'",  ".", "<",  ">",  "▁",  "\u0301", "é",
                                         "語", "。", "ﬁ", "ᄀ", "ᅡ", "\t", "\u0338", "İ"};

static const char *const normalizers[] = {
    "{`type`: `NFC`}",
    "{`type`: `NFKD`}",
    "{`type`: `NFKC`}",
    "{`type`: `Lowercase`}",
    "{`type`: `Strip`, `strip_left`: true, `strip_right`: true}",
    "{`type`: `Prepend`, `prepend`: `▁`}",
    REPLACE("String", " ", "▁"),
    REPLACE("String", ".", ""),
    REPLACE("String", "1", "\u0301b"),
    REPLACE("String", "a.", "2"),
    REPLACE("Regex", " {2,}", "▁"),
    REPLACE("Regex", "'[^']*'", "s"),
    REPLACE("Regex", "1$", "b")};

static const char *const splits[] = {
    "{`type`: `Digits`, `individual_digits`: true}",
    METASPACE("first", "false"),
    METASPACE("always", "false"),
    METASPACE("always", "true"),
    "{`type`: `Split`, `pattern`: {`String`: `. `}, `behavior`: `MergedWithPrevious`}",
    LLAMA3_WORDS};

static const char *const behaviors[] = {"Isolated", "Removed", "MergedWithPrevious",
                                        "MergedWithNext", "Contiguous"};

static const char *const atoms[] = {"a",     "s",   "1",      " ",      "\\.",   ".",
                                    "\\s",   "\\S", "\\p{L}", "\\p{N}", "[^a ]", "[]<1]",
                                    "\\x27", "語",  "$",      "^",      "(?<=a)"};

static void write_regex(dice *die, int depth, FILE *out) {
    static const char *const groups[] = {"(", "(?:", "(?i:", "(?>", "(?=", "(?!"};
    static const char *const counts[] = {"",  "",    "",      "",   "+",  "*",
                                         "?", "{2}", "{1,3}", "+?", "?+", "++"};
    for (int alternatives = 1 + roll(die, 3); alternatives > 0; alternatives--) {
        for (int length = 1 + roll(die, 3); length > 0; length--) {
            const char *atom = PICK(die, atoms);
            if (depth > 0 && roll(die, 5) == 0) {
                fputs(PICK(die, groups), out);
                write_regex(die, depth - 1, out);
                atom = ")";
            }
            fprintf(out, "%s%s", atom, strchr("$^(", *atom) ? "" : PICK(die, counts));
        }
        if (alternatives > 1) fputc('|', out);
    }
}

static json_t *random_split(dice *die) {
    if (roll(die, 2)) return parse(PICK(die, splits));
    char *regex;
    size_t size;
    FILE *out = open_memstream(&regex, &size);
    write_regex(die, 1, out);
    fclose(out);
    json_t *split = json_pack("{ss s{ss} ss sb}", "type", "Split", "pattern", "Regex", regex,
                              "behavior", PICK(die, behaviors), "invert", roll(die, 4) == 0);
    free(regex);
    return split;
}

static void add_token(json_t *vocabulary, const char *spelling) {
    if (!json_object_get(vocabulary, spelling))
        json_object_set_new(vocabulary, spelling,
                            json_integer((json_int_t)json_object_size(vocabulary)));
}

/* Most neighbours merge, so that a cut within a word shows in the ids. */
static json_t *random_model(dice *die, bool is_byte_level) {
    json_t *vocabulary = json_pack("{si}", "?", 0), *merges = json_array();
    char symbols[TG_LENGTH(characters)][8] = {0}, both[16];
    for (int byte = 0; is_byte_level && byte < 256; byte++) {
        both[tg_spell((tg_bytes){&(unsigned char){(unsigned char)byte}, 1}, both)] = '\0';
        add_token(vocabulary, both);
    }
    for (size_t i = 0; i < TG_LENGTH(symbols); i++) {
        if (is_byte_level)
            tg_spell((tg_bytes){(const unsigned char *)characters[i], 1}, symbols[i]);
        else
            snprintf(symbols[i], sizeof *symbols, "%s", roll(die, 8) ? characters[i] : "a");
        add_token(vocabulary, symbols[i]);
    }
    for (int merge = 0; merge < (is_byte_level ? 1500 : 500); merge++) {
        const char *left = PICK(die, symbols), *right = PICK(die, symbols);
        snprintf(both, sizeof both, "%s%s", left, right);
        if (json_object_get(vocabulary, both)) continue;
        add_token(vocabulary, both);
        json_array_append_new(merges, json_pack("[ss]", left, right));
    }
    return json_pack("{ss so so ss? sb sb}", "type", "BPE", "vocab", vocabulary, "merges", merges,
                     "unk_token", roll(die, 2) ? "?" : NULL, "fuse_unk", roll(die, 2),
                     "ignore_merges", roll(die, 6) == 0);
}

static json_t *random_added_tokens(dice *die) {
    static const char *const texts[] = {"<s", "a.", "  ", "\n", "1 ", "▁b", ">"};
    json_t *tokens = json_array();
    for (int i = roll(die, 4); i > 0; i--)
        json_array_append_new(
            tokens, json_pack("{si ss sb sb sb sb}", "id", 2000 + i, "content", PICK(die, texts),
                              "normalized", roll(die, 2), "lstrip", roll(die, 3) == 0, "rstrip",
                              roll(die, 3) == 0, "single_word", roll(die, 3) == 0));
    return tokens;
}

static json_t *random_description(dice *die) {
    json_t *steps = json_array(), *cuts = json_array();
    for (int i = roll(die, 4); i > 0; i--)
        json_array_append_new(steps, parse(PICK(die, normalizers)));
    for (int i = roll(die, 3); i > 0; i--) json_array_append_new(cuts, random_split(die));
    bool is_byte_level = roll(die, 2);
    if (is_byte_level)
        json_array_append_new(cuts, json_pack("{ss sb sb}", "type", "ByteLevel", "add_prefix_space",
                                              roll(die, 3) == 0, "use_regex", roll(die, 2)));
    return json_pack(
        "{s{ss so} s{ss so} so so so}", "normalizer", "type", "Sequence", "normalizers", steps,
        "pre_tokenizer", "type", "Sequence", "pretokenizers", cuts, "model",
        random_model(die, is_byte_level), "added_tokens", random_added_tokens(die),
        "post_processor",
        parse("{`type`: `TemplateProcessing`, `single`: [{`SpecialToken`: {`id`: `x`}},"
              "{`Sequence`: {}}, {`SpecialToken`: {`id`: `x`}}], `special_tokens`: "
              "{`x`: {`ids`: [0]}}}"));
}

/* Cuts the text at every seam, and returns how many there were; -1 if the ids are not the whole's.
 */
static int count_seams(const tg_tokenizer *tokenizer, const char *text) {
    size_t size = strlen(text), start = 0, count, dropped;
    tg_text_encoder *encoder = tg_text_encoder_new(tokenizer);
    static buffer pieces;
    pieces.size = 0;
    int seams = -1;
    for (size_t end = 1; end <= size + 1; end++) {
        size_t piece =
            end > size ? size - start : tg_find_seam(tokenizer, text + start, end - start);
        if (piece == 0) continue;
        const int32_t *ids =
            tg_encode_piece(encoder, text + start, piece, start == 0, end > size, &count, &dropped);
        append(&pieces, ids, count * sizeof *ids);
        start += piece;
        seams++;
    }
    int32_t *whole = tg_tokenize(tokenizer, text, size, &count);
    bool is_same =
        count * sizeof *whole == pieces.size && memcmp(whole, pieces.data, pieces.size) == 0;
    free(whole);
    tg_text_encoder_free(encoder);
    if (tg_error() == TG_OK) return is_same ? seams : -1;
    assert_raised(TG_ERROR_FORMAT, "match limit"); /* A random pattern may never end. */
    return 0;
}

static int pipelines = 600;

static void pieces_give_the_ids_of_the_whole_in_random_pipelines(void **state) {
    (void)state;
    int with_seams = 0;
    for (int seed = 0; seed < pipelines; seed++) {
        dice die = {(uint64_t)seed};
        json_t *description = random_description(&die);
        tg_tokenizer *tokenizer = tg_tokenizer_from_json(description);
        assert_non_null(tokenizer);
        /* A text that has shown no seam in its first bytes is not worth searching again and again.
         */
        int seams = 0;
        for (int round = 0; round < 12 && (round < 2 || seams > 0); round++) {
            char text[256] = "", *end = text;
            for (int i = 0; i < 24; i++)
                end = stpcpy(end, characters[roll(&die, round % 2 ? 13 : TG_LENGTH(characters))]);
            int found = count_seams(tokenizer, text);
            if (found < 0) fail_msg("seed %d: the pieces of \"%s\" have other ids", seed, text);
            seams += found;
        }
        with_seams += seams > 0;
        tg_tokenizer_free(tokenizer);
        json_decref(description);
    }
    assert_true(with_seams > pipelines / 3);
}

static void usual_pipelines_have_seams_in_any_script(void **state) {
    (void)state;
    const char *const kinds[] = {
        "{`pre_tokenizer`: {`type`: `ByteLevel`}}",
        "{`normalizer`: {`type`: `NFC`}, `pre_tokenizer`: {`type`: `ByteLevel`}, `added_tokens`: "
        "[{`id`: 300, `content`: `  `, `normalized`: true}]}",
        "{`pre_tokenizer`: {`type`: `Sequence`, `pretokenizers`: [{`type`: `Digits`}, {`type`: "
        "`ByteLevel`}]}}",
        "{`normalizer`: {`type`: `NFC`}, `pre_tokenizer`: {`type`: `Sequence`, `pretokenizers`: "
        "[" LLAMA3_WORDS ", {`type`: `ByteLevel`, `use_regex`: false}]}}"};
    for (size_t i = 0; i < TG_LENGTH(kinds); i++) {
        tg_tokenizer *tokenizer = make_with(tg_describe_byte_tokenizer(), kinds[i]);
        assert_true(count_seams(tokenizer, "one two three four") >= 3);
        assert_true(count_seams(tokenizer, "日本語。日本語。日本語") >= 2);
        assert_true(count_seams(tokenizer, "один два три") >= 2);
        assert_int_equal(count_seams(tokenizer, "1234567890"), 0);
        tg_tokenizer_free(tokenizer);
    }
    tg_tokenizer *tokenizer = make_with(parse(LLAMA2_FILE), "{}");
    assert_true(count_seams(tokenizer, "ab ab語語ab ab") >= 4);
    tg_tokenizer_free(tokenizer);
}

static void a_mark_may_change_the_character_after_a_seam(void **state) {
    (void)state;
    tg_tokenizer *tokenizer =
        make_with(tg_describe_byte_tokenizer(),
                  "{`normalizer`: {`type`: `NFC`}, `pre_tokenizer`: {`type`: `ByteLevel`, "
                  "`use_regex`: true}, "
                  "`added_tokens`: [{`id`: 300, `content`: `.é`, `normalized`: true}]}");
    assert_true(count_seams(tokenizer, "one.e\u0301 two three") > 0);
    tg_tokenizer_free(tokenizer);
}

static void bytes_that_are_no_text_have_no_seam(void **state) {
    (void)state;
    tg_tokenizer *tokenizer = make_with(parse(LLAMA2_FILE), "{}");
    assert_int_equal(tg_find_seam(tokenizer, "\x80\x80\xf0\xf0\xf0\xf0", 6), 0);
    assert_int_equal(tg_find_seam(tokenizer, "", 0), 0);
    tg_tokenizer_free(tokenizer);
}

/* An argument gives the number of random pipelines. */
int main(int count, char **arguments) {
    if (count > 1) pipelines = (int)strtol(arguments[1], NULL, 10);
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(pieces_give_the_ids_of_the_whole_in_random_pipelines),
        SCOPED_TEST(usual_pipelines_have_seams_in_any_script),
        SCOPED_TEST(a_mark_may_change_the_character_after_a_seam),
        SCOPED_TEST(bytes_that_are_no_text_have_no_seam)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
