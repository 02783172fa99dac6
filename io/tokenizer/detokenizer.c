/* From tokens to text, one token at a time. */
#include "io/tokenizer/pipeline.h"
#include "io/tokenizer/unicode.h"

static tg_token_text text_of(const tg_tokenizer *tokenizer, int32_t id) {
    const tg_token_texts *texts = &tokenizer->texts;
    return id >= 0 && (size_t)id < texts->count ? texts->tokens[id] : (tg_token_text){0};
}

tg_bytes tg_token_bytes(const tg_tokenizer *tokenizer, int32_t id) {
    tg_token_text text = text_of(tokenizer, id);
    return (tg_bytes){(const unsigned char *)tokenizer->texts.store.data + text.start, text.size};
}

bool tg_token_is_special(const tg_tokenizer *tokenizer, int32_t id) {
    return text_of(tokenizer, id).is_special;
}

tg_detokenizer tg_detokenizer_after(const tg_tokenizer *tokenizer, const int32_t *ids,
                                    size_t count) {
    for (size_t i = 0; i < count; i++)
        if (!tg_token_is_special(tokenizer, ids[i]))
            return (tg_detokenizer){.tokenizer = tokenizer};
    return (tg_detokenizer){tokenizer, .spaces_to_strip = tokenizer->texts.stripped_spaces,
                            .strips_token = tokenizer->texts.strips_first_token};
}

static void write_bytes(tg_detokenizer *self, tg_bytes bytes, FILE *out) {
    for (; self->spaces_to_strip > 0 && bytes.size > 0 && *bytes.data == ' '; bytes.size--) {
        bytes.data++;
        self->spaces_to_strip--;
    }
    if (bytes.size > 0) self->spaces_to_strip = 0;
    tg_utf8_stream_write(&self->characters, bytes, out);
}

/* transformers makes U+FFFD of every byte in a run of fallback tokens, if any of them is wrong. */
static void end_run(tg_detokenizer *self, FILE *out) {
    if (tg_utf8_valid_size((const char *)self->run, self->run_size) == self->run_size)
        write_bytes(self, (tg_bytes){self->run, self->run_size}, out);
    else
        for (size_t i = 0; i < self->run_size; i++)
            write_bytes(self, tg_bytes_of("\xef\xbf\xbd"), out);
    self->run_size = 0;
}

/* A run that fills the room for it is ended before a character starts. */
static void extend_run(tg_detokenizer *self, unsigned char byte, FILE *out) {
    bool starts_character = (byte & 0xc0) != 0x80;
    if (self->run_size + (starts_character ? tg_character_size(byte) : 1) > sizeof self->run)
        end_run(self, out);
    self->run[self->run_size++] = byte;
}

void tg_detokenizer_write(tg_detokenizer *detokenizer, int32_t id, FILE *out) {
    tg_token_text text = text_of(detokenizer->tokenizer, id);
    if (!text.is_known) return;
    tg_bytes bytes = tg_token_bytes(detokenizer->tokenizer, id);
    bool drops_spaces = detokenizer->strips_token && !text.has_own_spaces;
    detokenizer->strips_token = false;
    if (text.is_byte) {
        extend_run(detokenizer, *bytes.data, out);
        return;
    }
    end_run(detokenizer, out);
    for (size_t i = 0; i < bytes.size; i++)
        if (!drops_spaces || bytes.data[i] != ' ')
            write_bytes(detokenizer, (tg_bytes){bytes.data + i, 1}, out);
}

void tg_detokenizer_end(tg_detokenizer *detokenizer, FILE *out) {
    end_run(detokenizer, out);
    tg_utf8_stream_end(&detokenizer->characters, out);
}
