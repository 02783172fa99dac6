/* What a tokenizer is made of, for the files of this folder. Nothing here changes once it is read.
 */
#ifndef TG_IO_TOKENIZER_PIPELINE_H
#define TG_IO_TOKENIZER_PIPELINE_H

#include "io/tokenizer/added_search.h"
#include "io/tokenizer/bpe.h"
#include "io/tokenizer/decoding.h"
#include "io/tokenizer/normalizer.h"
#include "io/tokenizer/tokenizer.h"
#include "io/tokenizer/words.h"

enum { TG_MAX_TEMPLATE_SIZE = 16 };

/* The steps are in the order in which a text meets them. */
struct tg_tokenizer {
    tg_added_search raw_added; /* the added tokens that are sought in the text as it is */
    tg_normalizer normalizer;
    tg_added_search normalized_added;
    tg_word_rules words;
    tg_bpe bpe;
    int32_t template[TG_MAX_TEMPLATE_SIZE]; /* TG_NO_TOKEN stands for the text */
    size_t template_size;

    tg_token_texts texts;
    json_t *named_tokens;
    int32_t end_token;
};

#endif
