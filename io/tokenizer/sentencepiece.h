/* SentencePiece's tokenizer.model: a protocol buffer with the pieces and a few options. */
#ifndef TG_IO_TOKENIZER_SENTENCEPIECE_H
#define TG_IO_TOKENIZER_SENTENCEPIECE_H

#include <jansson.h>

#include "io/tokenizer/buffer.h"

enum { TG_NORMAL_PIECE = 1, TG_CONTROL_PIECE = 3, TG_USER_DEFINED_PIECE = 4 };

typedef struct {
    json_t *text;
    float score;
    int type;
} tg_sentence_piece;

typedef struct {
    tg_sentence_piece *pieces; /* by id */
    size_t count;
    json_t *roles; /* the texts of "bos_token", "eos_token" and "unk_token", where it has them */
    bool falls_back, has_character_map;
    bool adds_prefix, removes_extra_spaces, escapes_spaces;
} tg_sentencepiece;

/* Refuses any kind but BPE. Free the result after an error too. */
tg_status tg_sentencepiece_read(tg_bytes file, tg_sentencepiece *model);
void tg_sentencepiece_free(tg_sentencepiece *model);

#endif
