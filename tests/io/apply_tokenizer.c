/* Applies the tokenizer of a folder for the parity tests, which need more than the command shows.
 *
 *   apply_tokenizer FOLDER < REQUEST > RESULT
 *
 * Both are JSON. The request has "texts" to encode, and lists of "ids" to decode. */
#include <stdlib.h>
#include <time.h>

#include "io/tokenizer/tokenizer.h"

/* For each text, its ids or, if the options ask for spans, [id, start, end] for each token. Adds
 * the processor time of the encoding alone to `seconds`. */
static json_t *encode(const tg_tokenizer *tokenizer, const json_t *texts,
                      tg_encoding_options options, double *seconds) {
    tg_text_encoder *encoder = tg_text_encoder_new(tokenizer);
    json_t *results = json_array(), *text;
    size_t index;
    json_array_foreach(texts, index, text) {
        tg_encoded_text found;
        clock_t start = clock();
        tg_encode_text(encoder, json_string_value(text), json_string_length(text), options, &found);
        *seconds += (double)(clock() - start) / CLOCKS_PER_SEC;
        json_t *tokens = json_array();
        for (size_t i = 0; i < found.count; i++)
            json_array_append_new(tokens, found.spans ? json_pack("[iII]", found.ids[i],
                                                                  (json_int_t)found.spans[i].start,
                                                                  (json_int_t)found.spans[i].end)
                                                      : json_integer(found.ids[i]));
        json_array_append_new(results, tokens);
    }
    tg_text_encoder_free(encoder);
    return results;
}

static json_t *decode(const tg_tokenizer *tokenizer, const json_t *lists) {
    json_t *results = json_array(), *ids;
    size_t index;
    json_array_foreach(lists, index, ids) {
        char *text;
        size_t size;
        FILE *out = open_memstream(&text, &size);
        tg_detokenizer detokenizer = tg_detokenizer_after(tokenizer, NULL, 0);
        for (size_t i = 0; i < json_array_size(ids); i++)
            tg_detokenizer_write(&detokenizer, (int32_t)json_integer_value(json_array_get(ids, i)),
                                 out);
        tg_detokenizer_end(&detokenizer, out);
        fclose(out);
        json_array_append_new(results, json_stringn(text, size));
        free(text);
    }
    return results;
}

static json_t *list_special_ids(const tg_tokenizer *tokenizer) {
    json_t *ids = json_array();
    for (int32_t id = 0; id < tg_tokenizer_size(tokenizer); id++)
        if (tg_token_is_special(tokenizer, id)) json_array_append_new(ids, json_integer(id));
    return ids;
}

static json_t *answer(const tg_tokenizer *tokenizer, const json_t *request) {
    const json_t *texts = json_object_get(request, "texts");
    double seconds = 0, seconds_with_spans = 0;
    json_t *ids = encode(tokenizer, texts, (tg_encoding_options){0}, &seconds);
    json_t *spans = encode(tokenizer, texts,
                           (tg_encoding_options){.without_template = true, .with_spans = true},
                           &seconds_with_spans);
    return json_pack("{so so sf sf so sI so sO}", "ids", ids, "spans", spans, "seconds", seconds,
                     "seconds_with_spans", seconds_with_spans, "decoded",
                     decode(tokenizer, json_object_get(request, "ids")), "size",
                     (json_int_t)tg_tokenizer_size(tokenizer), "special_ids",
                     list_special_ids(tokenizer), "named_tokens",
                     tg_tokenizer_named_tokens(tokenizer));
}

int main(int count, char **arguments) {
    if (count != 2) return 2;
    tg_scope scope = tg_scope_begin();
    json_t *request = json_loadf(stdin, JSON_ALLOW_NUL, NULL);
    tg_tokenizer *tokenizer = tg_tokenizer_load(arguments[1]);
    json_t *result = tokenizer ? answer(tokenizer, request) : NULL;
    bool has_failed = tg_scope_end(scope) != TG_OK || json_dumpf(result, stdout, JSON_COMPACT) != 0;
    if (has_failed) fprintf(stderr, "%s\n", tg_error_message());
    json_decref(result);
    json_decref(request);
    tg_tokenizer_free(tokenizer);
    return has_failed;
}
