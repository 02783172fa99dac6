/* From text to tokens. Text is cut at its added tokens, and the rest is normalized and cut at the
 * added tokens that are sought after that. What remains is cut into words, which are merged. */
#include <stdlib.h>

#include "io/support.h"
#include "io/tokenizer/merging.h"
#include "io/tokenizer/pipeline.h"

struct tg_text_encoder {
    const tg_tokenizer *tokenizer;
    tg_normalizer_scratch normalizing;
    tg_word_scratch cutting;
    tg_merger merger; /* which also holds the ids */
    bool keeps_spans, follows_seam;
    tg_buffer spans;
    size_t covered; /* the end of the last span */
};

tg_text_encoder *tg_text_encoder_new(const tg_tokenizer *tokenizer) {
    if (!tokenizer) {
        tg_raise(TG_ERROR_ARGUMENT, "tg_text_encoder_new: the tokenizer is NULL");
        return NULL;
    }
    tg_text_encoder *self = tg_zeroed(1, sizeof *self);
    if (self) self->tokenizer = tokenizer;
    return self;
}

void tg_text_encoder_free(tg_text_encoder *encoder) {
    if (!encoder) return;
    tg_normalizer_scratch_free(&encoder->normalizing);
    tg_word_scratch_free(&encoder->cutting);
    tg_merger_free(&encoder->merger);
    free(encoder->spans.data);
    free(encoder);
}

/* A token can lie in white space that the one before has taken in, and then its span is empty. */
static tg_status add_span(tg_text_encoder *self, const tg_passage *text, size_t from, size_t to) {
    if (!self->keeps_spans) return TG_OK;
    tg_token_span span = {tg_passage_origin(text, from), tg_passage_origin(text, to)};
    if (span.start < self->covered) span.start = self->covered;
    if (span.end < span.start) span.end = span.start;
    self->covered = span.end;
    return tg_buffer_append(&self->spans, &span, sizeof span);
}

static tg_status add_token(tg_text_encoder *self, int32_t id, const tg_passage *text, size_t from,
                           size_t to) {
    tg_status status = tg_buffer_append(&self->merger.ids, &id, sizeof id);
    return status == TG_OK ? add_span(self, text, from, to) : status;
}

static tg_status encode_word(void *context, const tg_passage *word) {
    tg_text_encoder *self = context;
    self->merger.ends.size = 0;
    tg_status status = tg_merge_word(&self->tokenizer->bpe, &self->merger, tg_passage_bytes(*word));
    const size_t *ends = self->merger.ends.data;
    for (size_t i = 0; status == TG_OK && i < self->merger.ends.size / sizeof *ends; i++)
        status = add_span(self, word, i > 0 ? ends[i - 1] : 0, ends[i]);
    return status;
}

typedef tg_status (*passage_encoder)(tg_text_encoder *self, tg_passage text);

static tg_status cut_at_added(tg_text_encoder *self, const tg_added_search *search, tg_passage text,
                              passage_encoder encode_rest) {
    tg_added_match match = {0};
    tg_status status = TG_OK;
    size_t done = 0;
    while (status == TG_OK && tg_next_added_token(search, tg_passage_bytes(text), &match)) {
        if (done < match.start)
            status = encode_rest(self, tg_passage_part(&text, done, match.start));
        if (status == TG_OK) status = add_token(self, match.id, &text, match.start, match.end);
        done = match.end;
    }
    if (status != TG_OK || done == text.size) return status;
    return encode_rest(self, tg_passage_part(&text, done, text.size));
}

static tg_status encode_words(tg_text_encoder *self, tg_passage text) {
    return tg_visit_words(&self->tokenizer->words, &self->cutting, text, encode_word, self);
}

static tg_status normalize_and_encode(tg_text_encoder *self, tg_passage text) {
    self->normalizing.follows_seam = self->follows_seam && text.start == 0;
    tg_status status = tg_normalize(&self->tokenizer->normalizer, &self->normalizing, &text);
    if (status != TG_OK) return status;
    return cut_at_added(self, &self->tokenizer->normalized_added, text, encode_words);
}

tg_status tg_encode_text(tg_text_encoder *encoder, const char *text, size_t size,
                         tg_encoding_options options, tg_encoded_text *result) {
    *result = (tg_encoded_text){0};
    size_t valid = tg_utf8_valid_size(text, size);
    if (valid < size)
        return tg_raise(TG_ERROR_FORMAT, "byte %zu of the text is not valid UTF-8", valid + 1);
    tg_merger *merger = &encoder->merger;
    merger->ids.size = merger->dropped = encoder->spans.size = encoder->covered = 0;
    encoder->keeps_spans = merger->keeps_ends = options.with_spans;
    encoder->normalizing.keeps_origins = encoder->cutting.keeps_origins = options.with_spans;

    const tg_tokenizer *tokenizer = encoder->tokenizer;
    tg_passage whole = tg_whole_passage((tg_bytes){(const unsigned char *)text, size});
    encoder->follows_seam = options.follows_seam;
    if (options.follows_seam) whole.leading = 0;
    bool is_at_seam = options.follows_seam;
    /* Extending by nothing gives even an empty text ids that are not NULL. */
    tg_status status = tg_buffer_extend(&merger->ids, 0) ? TG_OK : TG_ERROR_MEMORY;
    for (size_t i = 0, at = 0; status == TG_OK && i < tokenizer->template_size; i++) {
        if (tokenizer->template[i] == TG_NO_TOKEN) {
            status = cut_at_added(encoder, &tokenizer->raw_added, whole, normalize_and_encode);
            at = size;
            is_at_seam = options.ends_at_seam;
        } else if (!options.without_template && !is_at_seam) {
            status = add_token(encoder, tokenizer->template[i], &whole, at, at);
        }
    }
    if (status == TG_OK)
        *result =
            (tg_encoded_text){merger->ids.data, options.with_spans ? encoder->spans.data : NULL,
                              merger->ids.size / sizeof(int32_t), merger->dropped};
    return status;
}

const int32_t *tg_encode_piece(tg_text_encoder *encoder, const char *text, size_t size,
                               bool is_first, bool is_last, size_t *count, size_t *dropped) {
    if (!encoder || !text || !count || !dropped) {
        tg_raise(TG_ERROR_ARGUMENT, "tg_encode_piece: NULL argument");
        return NULL;
    }
    tg_encoding_options options = {.follows_seam = !is_first, .ends_at_seam = !is_last};
    tg_encoded_text result;
    tg_encode_text(encoder, text, size, options, &result);
    *count = result.count;
    *dropped = result.dropped;
    return result.ids;
}

tg_status tg_check_dropped_bytes(size_t dropped, size_t size) {
    enum { STRAY_BYTES = 8 };
    if (dropped <= size / 2 && (dropped <= size / 100 || dropped <= STRAY_BYTES)) return TG_OK;
    return tg_raise(
        TG_ERROR_DATA,
        "the tokenizer has no token for %zu of the text's %zu bytes, and would drop them; give "
        "--tokenizer one that covers this text",
        dropped, size);
}

static int32_t *encode_once(const tg_tokenizer *tokenizer, const char *text, size_t size,
                            size_t *count, size_t *dropped) {
    if (!tokenizer || !text || !count || !dropped) {
        tg_raise(TG_ERROR_ARGUMENT, "tokenizing: NULL argument");
        return NULL;
    }
    tg_text_encoder *encoder = tg_text_encoder_new(tokenizer);
    tg_encoded_text result = {0};
    int32_t *ids = NULL;
    if (encoder &&
        tg_encode_text(encoder, text, size, (tg_encoding_options){0}, &result) == TG_OK) {
        ids = encoder->merger.ids.data;
        encoder->merger.ids.data = NULL;
    }
    tg_text_encoder_free(encoder);
    *count = result.count;
    *dropped = result.dropped;
    return ids;
}

int32_t *tg_tokenize(const tg_tokenizer *tokenizer, const char *text, size_t size, size_t *count) {
    return encode_once(tokenizer, text, size, count, &(size_t){0});
}

int32_t *tg_tokenize_whole(const tg_tokenizer *tokenizer, const char *text, size_t size,
                           size_t *count, size_t *dropped) {
    int32_t *ids = encode_once(tokenizer, text, size, count, dropped);
    if (!ids || tg_check_dropped_bytes(*dropped, size) == TG_OK) return ids;
    free(ids);
    return NULL;
}
