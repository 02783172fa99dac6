/* A passage is a part of a text on its way through the tokenizer. The steps cut it and rewrite it,
 * and it remembers where in the original text each of its bytes came from. */
#ifndef TG_IO_TOKENIZER_PASSAGE_H
#define TG_IO_TOKENIZER_PASSAGE_H

#include "io/tokenizer/buffer.h"

typedef struct {
    const unsigned char *data; /* valid UTF-8 */
    size_t size;
    size_t leading; /* how many of its bytes came from the original's first character */

    /* The offset in the original of each byte, and of the end. While `origins` is NULL they count
     * up from `start`, which is only right if the passage has not been rewritten. */
    const size_t *origins;
    size_t start;
} tg_passage;

tg_passage tg_whole_passage(tg_bytes text);

static inline tg_bytes tg_passage_bytes(tg_passage passage) {
    return (tg_bytes){passage.data, passage.size};
}

static inline size_t tg_passage_origin(const tg_passage *self, size_t at) {
    return self->origins ? self->origins[at] : self->start + at;
}

static inline tg_passage tg_passage_part(const tg_passage *self, size_t from, size_t to) {
    return (tg_passage){self->data + from, to - from,
                        self->leading > from ? self->leading - from : 0,
                        self->origins ? self->origins + from : NULL, self->start + from};
}

/* Makes a changed copy of a passage, from left to right. Zeroed, it is ready to begin. */
typedef struct {
    tg_passage source;
    size_t done, leading;
    bool keeps_origins, has_changes;
    tg_buffer text, origins;
} tg_rewriter;

void tg_rewrite_begin(tg_rewriter *self, tg_passage source, bool keeps_origins);

/* Puts `text` in the place of the source's bytes `from` to `to`, which lie after all earlier
 * changes. All of the new text has its origin at `from`. */
tg_status tg_rewrite(tg_rewriter *self, size_t from, size_t to, tg_bytes text);

/* The result lasts until the rewriter begins again. With no changes it is the source itself. */
tg_status tg_rewrite_end(tg_rewriter *self, tg_passage *result);
void tg_rewriter_free(tg_rewriter *self);

#endif
