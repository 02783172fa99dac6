/* A SentencePiece model in the terms of a tokenizer.json, as transformers 5 converts it. */
#ifndef TG_IO_TOKENIZER_FROM_SENTENCEPIECE_H
#define TG_IO_TOKENIZER_FROM_SENTENCEPIECE_H

#include "io/tokenizer/small_files.h"

/* Describes the files' tokenizer.model, and adds its special tokens to the settings. A class with
 * rules of its own needs only the vocabulary and the merges; a general class follows the model's
 * options too. The caller frees the result, also after an error, which it must check for. */
json_t *tg_describe_sentencepiece(const tg_small_files *files, bool is_general, json_t *settings);

#endif
