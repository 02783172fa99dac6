/* What a corpus and a chat template need of a tokenizer: texts without the template, the spans of
 * tokens, the special tokens by name, and many texts on many threads. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tests/io/tokenizers.h"

/* `expected` has each token's id and the text of its span. Frees the tokenizer. */
static void assert_spans(tg_tokenizer *tokenizer, const char *text, bool without_template,
                         const char *expected) {
    tg_text_encoder *encoder = tg_text_encoder_new(tokenizer);
    tg_encoded_text result;
    tg_encoding_options options = {without_template, .with_spans = true};
    assert_int_equal(tg_encode_text(encoder, text, strlen(text), options, &result), TG_OK);
    char found[256] = "", *end = found;
    for (size_t i = 0; i < result.count; i++) {
        tg_token_span span = result.spans[i];
        end += sprintf(end, "%d[%.*s]", result.ids[i], (int)(span.end - span.start),
                       text + span.start);
    }
    assert_string_equal(found, expected);
    tg_text_encoder_free(encoder);
    tg_tokenizer_free(tokenizer);
}

static tg_tokenizer *make_llama2(void) {
    return make_with(parse(LLAMA2_FILE), "{}");
}

static tg_tokenizer *make_byte_level(void) {
    return make_with(tg_describe_byte_tokenizer(),
                     "{`normalizer`: {`type`: `NFC`}, `model`: {`vocab`: {`Ã©`: 256, `Ġa`: 257}, "
                     "`merges`: [`Ã ©`, `Ġ a`]}}");
}

static void spans_lie_in_the_text_as_it_was_given(void **state) {
    (void)state;
    assert_spans(make_llama2(), "ab a語", false, "1[]8[ab]6[ a]13[語]");
    assert_spans(make_llama2(), "", false, "1[]");
    assert_spans(make_llama2(), "", true, "");
    assert_spans(make_llama2(), "<s>b</s> \né", true,
                 "1[<s>]10[]12[b]2[</s> \n]10[]4[\xc3]5[\xa9]");
    assert_spans(make_llama2(), "aüüb", true, "6[a]0[üü]12[b]");
    assert_spans(make_byte_level(), "e\u0301 aé!", true, "256[e\u0301]257[ a]256[é]33[!]");
    assert_spans(make_with(parse(LLAMA2_FILE), "{`normalizer`: {`type`: `NFKC`}}"), "ａｂ\u2f94語",
                 true, "7[ａｂ]0[\u2f94]13[語]");
}

static void special_tokens_are_known_by_their_roles(void **state) {
    (void)state;
    write_json("tokenizer.json", LLAMA2_FILE);
    write_json("tokenizer_config.json",
               "{`bos_token`: {`content`: `<s>`}, `eos_token`: `<end>`, `pad_token`: null}");
    tg_tokenizer *tokenizer = load_tokenizer("{}");
    json_t *expected = parse("{`bos_token`: `<s>`, `eos_token`: `<end>`}");
    assert_true(json_equal(tg_tokenizer_named_tokens(tokenizer), expected));
    assert_int_equal(tg_tokenizer_end_token(tokenizer), 14);
    assert_int_equal(tg_tokenizer_size(tokenizer), 15);
    assert_true(tg_token_is_special(tokenizer, 14) && !tg_token_is_special(tokenizer, 13));
    json_decref(expected);
    tg_tokenizer_free(tokenizer);
}

enum { THREADS = 4, TEXTS = 2000 };

typedef struct {
    const tg_tokenizer *tokenizer;
    unsigned seed;
    int agreements;
} worker;

static bool are_same(tg_encoded_text a, tg_encoded_text b) {
    return a.count > 0 && a.count == b.count &&
           memcmp(a.ids, b.ids, a.count * sizeof *a.ids) == 0 &&
           memcmp(a.spans, b.spans, a.count * sizeof *a.spans) == 0;
}

/* One encoder takes all the texts, and so fills its cache. A fresh one has no cache yet. */
static void *compare_with_fresh_encoders(void *context) {
    const char *fragments[] = {"a", "b", "ab", " ", " a", "é", "e\u0301", "語", "ü", "\n", "</s>"};
    const tg_encoding_options options = {.with_spans = true};
    worker *self = context;
    tg_text_encoder *used = tg_text_encoder_new(self->tokenizer);
    for (int i = 0; i < TEXTS; i++) {
        char text[128], *end = text;
        for (int k = 0; k < 20; k++)
            end = stpcpy(end, fragments[(size_t)rand_r(&self->seed) % TG_LENGTH(fragments)]);
        tg_text_encoder *fresh = tg_text_encoder_new(self->tokenizer);
        tg_encoded_text first, second;
        tg_encode_text(used, text, strlen(text), options, &first);
        tg_encode_text(fresh, text, strlen(text), options, &second);
        self->agreements += are_same(first, second);
        tg_text_encoder_free(fresh);
    }
    tg_text_encoder_free(used);
    return NULL;
}

static void threads_share_a_tokenizer_and_their_caches_change_nothing(void **state) {
    (void)state;
    tg_tokenizer *tokenizers[] = {make_llama2(), make_byte_level()};
    pthread_t threads[THREADS];
    worker workers[THREADS];
    for (unsigned i = 0; i < THREADS; i++) {
        workers[i] = (worker){tokenizers[i % 2], .seed = i};
        assert_int_equal(
            pthread_create(&threads[i], NULL, compare_with_fresh_encoders, &workers[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
    for (int i = 0; i < THREADS; i++) assert_int_equal(workers[i].agreements, TEXTS);
    tg_tokenizer_free(tokenizers[0]);
    tg_tokenizer_free(tokenizers[1]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        SCOPED_TEST(spans_lie_in_the_text_as_it_was_given),
        SCOPED_TEST(special_tokens_are_known_by_their_roles),
        SCOPED_TEST(threads_share_a_tokenizer_and_their_caches_change_nothing),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}
