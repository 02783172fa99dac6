/* A protocol buffer is a series of numbered fields, each a number or a string of bytes, which may
 * be such a series itself. The numbers here are those of sentencepiece_model.proto. */
#include "io/tokenizer/sentencepiece.h"

#include <math.h>
#include <stdlib.h>

#include "io/support.h"
#include "io/text.h"

enum { MAX_FILE_MIB = 32, MAX_PIECE_SIZE = 1024 };

enum { MODEL_PIECE = 1, MODEL_TRAINER = 2, MODEL_NORMALIZER = 3 };
enum { PIECE_TEXT = 1, PIECE_SCORE = 2, PIECE_TYPE = 3 };
enum { TRAINER_KIND = 3, TRAINER_BYTE_FALLBACK = 35 };
enum { TRAINER_UNK_ID = 40, TRAINER_UNK_TEXT = 45 }; /* each followed by those of bos and eos */
enum { CHARACTER_MAP = 2, ADDS_PREFIX = 3, REMOVES_EXTRA_SPACES = 4, ESCAPES_SPACES = 5 };
enum { UNIGRAM = 1, BPE = 2 };

static const char *const roles[][2] = {
    {"unk_token", "<unk>"}, {"bos_token", "<s>"}, {"eos_token", "</s>"}};

typedef struct {
    uint64_t number, value;
    tg_bytes bytes;
} field;

typedef struct {
    tg_sentencepiece *model;
    tg_buffer pieces;
    tg_sentence_piece piece; /* the one being read */
    uint64_t kind;
    bool has_normalizer;
    bool lacks_role[TG_LENGTH(roles)];
    tg_bytes role_texts[TG_LENGTH(roles)];
} reader;

static bool take_bytes(tg_bytes *rest, uint64_t size, tg_bytes *taken) {
    if (size > rest->size) return false;
    *taken = (tg_bytes){rest->data, size};
    *rest = (tg_bytes){rest->data + size, rest->size - size};
    return true;
}

static bool take_varint(tg_bytes *rest, uint64_t *value) {
    *value = 0;
    tg_bytes byte;
    for (int shift = 0; shift < 64 && take_bytes(rest, 1, &byte); shift += 7) {
        *value |= (uint64_t)(*byte.data & 0x7f) << shift;
        if (*byte.data < 0x80) return true;
    }
    return false;
}

static bool take_field(tg_bytes *rest, field *result) {
    enum { VARINT = 0, FIXED_64 = 1, SIZED = 2, FIXED_32 = 5 };
    uint64_t key, size;
    if (!take_varint(rest, &key)) return false;
    *result = (field){.number = key / 8};
    switch (key % 8) {
    case VARINT: return take_varint(rest, &result->value);
    case FIXED_64: return take_bytes(rest, 8, &result->bytes);
    case SIZED: return take_varint(rest, &size) && take_bytes(rest, size, &result->bytes);
    case FIXED_32: return take_bytes(rest, 4, &result->bytes);
    default: return false;
    }
}

static tg_status raise_damaged(void) {
    return tg_raise(TG_ERROR_FORMAT, "it is damaged, or is not a SentencePiece model");
}

static tg_status read_message(reader *self, tg_bytes message, tg_status (*read)(reader *, field)) {
    tg_status status = TG_OK;
    for (field next; status == TG_OK && message.size > 0;)
        status = take_field(&message, &next) ? read(self, next) : raise_damaged();
    return status;
}

/* NULL on an error. */
static json_t *read_text(tg_bytes text) {
    json_t *string = NULL;
    if (text.size == 0 || text.size > MAX_PIECE_SIZE || memchr(text.data, 0, text.size) ||
        tg_utf8_valid_size((const char *)text.data, text.size) < text.size)
        tg_raise(TG_ERROR_FORMAT, "a piece must be 1 to %d bytes of UTF-8", MAX_PIECE_SIZE);
    else if (!(string = json_stringn_nocheck((const char *)text.data, text.size)))
        tg_raise(TG_ERROR_MEMORY, "no memory for the pieces");
    return string;
}

static tg_status read_piece_field(reader *self, field given) {
    tg_sentence_piece *piece = &self->piece;
    if (given.number == PIECE_TYPE) piece->type = (int)(given.value & INT32_MAX);
    if (given.number == PIECE_SCORE && given.bytes.size == sizeof piece->score)
        memcpy(&piece->score, given.bytes.data, sizeof piece->score);
    if (given.number != PIECE_TEXT) return TG_OK;
    json_decref(piece->text);
    piece->text = read_text(given.bytes);
    return piece->text ? TG_OK : TG_ERROR_FORMAT;
}

static tg_status read_piece(reader *self, tg_bytes message) {
    self->piece = (tg_sentence_piece){.type = TG_NORMAL_PIECE};
    tg_status status = read_message(self, message, read_piece_field);
    if (status == TG_OK && (!self->piece.text || isnan(self->piece.score)))
        status = raise_damaged();
    if (status == TG_OK) status = tg_buffer_append(&self->pieces, &self->piece, sizeof self->piece);
    if (status != TG_OK) json_decref(self->piece.text);
    return status;
}

static tg_status read_trainer_field(reader *self, field given) {
    if (given.number == TRAINER_KIND) self->kind = given.value;
    if (given.number == TRAINER_BYTE_FALLBACK) self->model->falls_back = given.value != 0;
    for (size_t i = 0; i < TG_LENGTH(roles); i++) {
        if (given.number == TRAINER_UNK_ID + i) self->lacks_role[i] = given.value > INT32_MAX;
        if (given.number == TRAINER_UNK_TEXT + i) self->role_texts[i] = given.bytes;
    }
    return TG_OK;
}

static tg_status read_normalizer_field(reader *self, field given) {
    if (given.number == CHARACTER_MAP) self->model->has_character_map = given.bytes.size > 0;
    if (given.number == ADDS_PREFIX) self->model->adds_prefix = given.value != 0;
    if (given.number == REMOVES_EXTRA_SPACES) self->model->removes_extra_spaces = given.value != 0;
    if (given.number == ESCAPES_SPACES) self->model->escapes_spaces = given.value != 0;
    return TG_OK;
}

static tg_status read_model_field(reader *self, field given) {
    self->has_normalizer |= given.number == MODEL_NORMALIZER;
    switch (given.number) {
    case MODEL_PIECE: return read_piece(self, given.bytes);
    case MODEL_TRAINER: return read_message(self, given.bytes, read_trainer_field);
    case MODEL_NORMALIZER: return read_message(self, given.bytes, read_normalizer_field);
    default: return TG_OK;
    }
}

static tg_status note_roles(const reader *self) {
    self->model->roles = json_object();
    for (size_t i = 0; i < TG_LENGTH(roles); i++) {
        if (self->lacks_role[i]) continue;
        tg_bytes given = self->role_texts[i];
        json_t *text = given.size > 0 ? read_text(given) : json_string(roles[i][1]);
        if (!text && given.size > 0) return TG_ERROR_FORMAT;
        if (json_object_set_new(self->model->roles, roles[i][0], text) != 0)
            return tg_raise(TG_ERROR_MEMORY, "no memory for the pieces");
    }
    return TG_OK;
}

/* Llama 3's file of this name is text, with a token in base 64 and its rank on each line. */
static bool is_tiktoken(tg_bytes file) {
    static const char first_line[] = "IQ== 0";
    return file.size >= strlen(first_line) &&
           memcmp(file.data, first_line, strlen(first_line)) == 0;
}

tg_status tg_sentencepiece_read(tg_bytes file, tg_sentencepiece *model) {
    *model = (tg_sentencepiece){
        .adds_prefix = true, .removes_extra_spaces = true, .escapes_spaces = true};
    if (tg_check_not_lfs_pointer(file) != TG_OK) return TG_ERROR_FORMAT;
    if (file.size > (size_t)MAX_FILE_MIB << 20)
        return tg_raise(TG_ERROR_FORMAT, "%zu bytes are past the limit of %d MiB", file.size,
                        MAX_FILE_MIB);
    if (is_tiktoken(file))
        return tg_raise(TG_ERROR_FORMAT,
                        "it is tiktoken's, which is not supported; use the model's tokenizer.json");
    reader self = {model, .kind = UNIGRAM};
    tg_status status = read_message(&self, file, read_model_field);
    model->pieces = self.pieces.data;
    model->count = self.pieces.size / sizeof *model->pieces;
    if (status != TG_OK) return status;
    /* The normalizer's options come last, so a file that lacks them has been cut short. */
    if (model->count == 0 || !self.has_normalizer) return raise_damaged();
    if (self.kind == BPE) return note_roles(&self);
    return tg_raise(TG_ERROR_FORMAT, "SentencePiece's %s is not supported, only BPE",
                    self.kind == UNIGRAM ? "Unigram" : "model of whole words or characters");
}

void tg_sentencepiece_free(tg_sentencepiece *model) {
    for (size_t i = 0; i < model->count; i++) json_decref(model->pieces[i].text);
    free(model->pieces);
    json_decref(model->roles);
}
