/* The decoders that are read are those that treat each token alone, apart from the start of a text,
 * so that text can be written while it is generated. */
#include "io/tokenizer/decoding.h"

#include <stdlib.h>

#include "io/support.h"
#include "io/tokenizer/bpe.h"
#include "io/tokenizer/words.h"

/* The decoders in the only order in which they may come. */
enum { BYTE_LEVEL, METASPACE, REPLACE, BYTE_FALLBACK, FUSE, STRIP, DECODERS };
static const char *const decoders[] = {"ByteLevel",    "Metaspace", "Replace",
                                       "ByteFallback", "Fuse",      "Strip"};

typedef struct {
    tg_token_texts *texts;
    bool has[DECODERS];
    int next;     /* the first decoder that may still come */
    char mark[5]; /* the character that stands for a space; "" if there is none */
    bool puts_spaces_between;
} reader;

static tg_status read_replace(reader *self, const json_t *part) {
    const char *mark = tg_part_text(json_object_get(part, "pattern"), "String");
    const char *content = tg_part_text(part, "content");
    if (!mark || !*mark || strlen(mark) >= sizeof self->mark || !content ||
        strcmp(content, " ") != 0)
        return tg_raise(TG_ERROR_FORMAT,
                        "the decoder Replace is supported only from one character to a space");
    memcpy(self->mark, mark, strlen(mark) + 1);
    return TG_OK;
}

static tg_status read_strip(reader *self, const json_t *part) {
    const char *content = tg_part_text(part, "content");
    json_int_t start = json_integer_value(json_object_get(part, "start"));
    if (!self->has[FUSE] || !content || strcmp(content, " ") != 0 || start < 0 ||
        json_integer_value(json_object_get(part, "stop")) != 0)
        return tg_raise(TG_ERROR_FORMAT,
                        "the decoder Strip is supported only after Fuse, for spaces at the start");
    self->texts->stripped_spaces = (size_t)start;
    return TG_OK;
}

static tg_status read_decoder(reader *self, const json_t *part) {
    if (tg_part_is(part, "Sequence")) {
        const json_t *parts = json_object_get(part, "decoders");
        tg_status status = TG_OK;
        for (size_t i = 0; status == TG_OK && i < json_array_size(parts); i++)
            status = read_decoder(self, json_array_get(parts, i));
        return status;
    }
    int kind = self->next;
    while (kind < DECODERS && !tg_part_is(part, decoders[kind])) kind++;
    if (kind == DECODERS)
        return tg_raise(TG_ERROR_FORMAT,
                        "the decoder %s is not supported here, only ByteLevel, or Metaspace or "
                        "Replace and then ByteFallback, Fuse and Strip",
                        tg_part_type(part));
    self->has[kind] = true;
    self->next = kind == BYTE_LEVEL ? FUSE : kind == METASPACE ? BYTE_FALLBACK : kind + 1;
    if (kind == REPLACE) return read_replace(self, part);
    if (kind == STRIP) return read_strip(self, part);
    if (kind != METASPACE) return TG_OK;
    tg_prepend_scheme scheme = TG_PREPEND_NEVER;
    tg_status status = tg_read_metaspace(part, self->mark, &scheme);
    self->texts->strips_first_token = scheme != TG_PREPEND_NEVER;
    return status;
}

static bool is_fallback_token(const char *spelling) {
    return strncmp(spelling, "<0x", 3) == 0 &&
           strspn(spelling + 3, "0123456789ABCDEFabcdef") == 2 && strcmp(spelling + 5, ">") == 0;
}

static size_t write_with_spaces(const reader *self, const char *spelling, unsigned char *text) {
    size_t size = 0, mark_size = strlen(self->mark);
    if (self->puts_spaces_between) text[size++] = ' ';
    while (*spelling) {
        bool is_mark = mark_size > 0 && strncmp(spelling, self->mark, mark_size) == 0;
        text[size++] = is_mark ? ' ' : (unsigned char)*spelling;
        spelling += is_mark ? mark_size : 1;
    }
    return size;
}

static tg_status note_text(const reader *self, const char *spelling, const json_t *id,
                           bool is_special) {
    tg_buffer *store = &self->texts->store;
    tg_token_text token = {store->size,
                           1,
                           .is_known = true,
                           .is_special = is_special,
                           .is_byte = self->has[BYTE_FALLBACK] && is_fallback_token(spelling),
                           .has_own_spaces = strchr(spelling, ' ') != NULL};
    unsigned char *text = tg_buffer_extend(store, strlen(spelling) + 1);
    if (!text) return TG_ERROR_MEMORY;
    if (token.is_byte)
        *text = (unsigned char)strtol(spelling + 3, NULL, 16);
    else if (self->has[BYTE_LEVEL])
        token.size = tg_unspell(spelling, text);
    else
        token.size = write_with_spaces(self, spelling, text);
    store->size = token.start + token.size;
    self->texts->tokens[json_integer_value(id)] = token;
    return TG_OK;
}

static void make_room(tg_token_texts *texts, const json_t *id) {
    size_t count = (size_t)json_integer_value(id) + 1;
    if (count > texts->count) texts->count = count;
}

static tg_status note_texts(const reader *self, json_t *vocabulary, const json_t *added) {
    tg_token_texts *texts = self->texts;
    const char *spelling;
    json_t *value;
    size_t index;
    json_object_foreach(vocabulary, spelling, value) {
        make_room(texts, value);
    }
    json_array_foreach(added, index, value) {
        make_room(texts, json_object_get(value, "id"));
    }
    texts->tokens = tg_zeroed(texts->count, sizeof *texts->tokens);
    if (!texts->tokens) return TG_ERROR_MEMORY;
    json_object_foreach(vocabulary, spelling, value) {
        if (note_text(self, spelling, value, false) != TG_OK) return TG_ERROR_MEMORY;
    }
    json_array_foreach(added, index, value) {
        if (note_text(self, tg_part_text(value, "content"), json_object_get(value, "id"),
                      tg_part_flag(value, "special")) != TG_OK)
            return TG_ERROR_MEMORY;
    }
    return TG_OK;
}

tg_status tg_token_texts_read(const json_t *description, const json_t *added, bool is_byte_level,
                              tg_token_texts *texts) {
    const json_t *decoder = json_object_get(description, "decoder");
    reader self = {.texts = texts};
    if (json_is_object(decoder)) {
        if (read_decoder(&self, decoder) != TG_OK) return TG_ERROR_FORMAT;
    } else if (is_byte_level) {
        self.has[BYTE_LEVEL] = true;
    } else {
        self.puts_spaces_between = true;
        texts->stripped_spaces = 1;
    }
    return note_texts(&self, json_object_get(json_object_get(description, "model"), "vocab"),
                      added);
}

void tg_token_texts_free(tg_token_texts *texts) {
    free(texts->tokens);
    free(texts->store.data);
}
