/* Rewriting text before it is cut into words: the "normalizer" of a tokenizer.json. */
#ifndef TG_IO_TOKENIZER_NORMALIZER_H
#define TG_IO_TOKENIZER_NORMALIZER_H

#include "io/tokenizer/passage.h"
#include "io/tokenizer/pattern.h"
#include "io/tokenizer/seam.h"

enum { TG_MAX_NORMALIZERS = 16 };

typedef struct {
    const struct tg_normalizer_kind *kind;
    tg_pattern pattern; /* what Replace seeks */
    char *text;         /* what Replace and Prepend write */
    bool strips_left, strips_right;
} tg_normalizer_step;

typedef struct {
    tg_normalizer_step steps[TG_MAX_NORMALIZERS];
    size_t count;
} tg_normalizer;

/* Fills a zeroed normalizer. Free it after an error too. */
tg_status tg_normalizer_read(const json_t *part, tg_normalizer *normalizer);
void tg_normalizer_free(tg_normalizer *normalizer);

/* One thread's working memory. Zeroed, it is ready. */
typedef struct {
    tg_rewriter rewriters[TG_MAX_NORMALIZERS];
    tg_matcher matcher;
    tg_buffer characters, marks;
    bool keeps_origins;
    bool follows_seam; /* whether the passage is the rest of one that began earlier */
} tg_normalizer_scratch;

/* The new passage lasts until the scratch is used again. */
tg_status tg_normalize(const tg_normalizer *normalizer, tg_normalizer_scratch *scratch,
                       tg_passage *passage);
void tg_normalizer_scratch_free(tg_normalizer_scratch *scratch);

bool tg_normalizer_keeps_seam(const tg_normalizer *normalizer, tg_seam *seam);

/* Whether any normalization form lets it join the character before it, or move past that. */
bool tg_may_cling(int32_t character);

#endif
