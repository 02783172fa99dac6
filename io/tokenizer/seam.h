/* A seam is a place where a text can be cut so that its two parts, encoded apart, give the ids of
 * the whole. Each step of the tokenizer proves that for itself from the characters on either side,
 * whatever the rest of the text is, and hands those characters on as it would rewrite them. */
#ifndef TG_IO_TOKENIZER_SEAM_H
#define TG_IO_TOKENIZER_SEAM_H

#include <utf8proc.h>

#include "io/file.h"

typedef struct {
    int32_t before, after;
    bool is_after_alone; /* whether no mark or the like can follow `after` and change it */
} tg_seam;

/* The two characters in UTF-8. */
typedef struct {
    unsigned char data[9]; /* with a zero at the end */
    size_t middle, size;
} tg_seam_text;

static inline tg_seam_text tg_text_at_seam(tg_seam seam) {
    tg_seam_text text = {0};
    text.middle = (size_t)utf8proc_encode_char(seam.before, text.data);
    text.size = text.middle + (size_t)utf8proc_encode_char(seam.after, text.data + text.middle);
    return text;
}

#endif
