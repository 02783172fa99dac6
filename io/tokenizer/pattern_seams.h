/* What a pattern can do at a seam, in any text. */
#ifndef TG_IO_TOKENIZER_PATTERN_SEAMS_H
#define TG_IO_TOKENIZER_PATTERN_SEAMS_H

#include "io/tokenizer/pattern.h"
#include "io/tokenizer/seam.h"

typedef struct {
    /* If false, the matches in a text are those in its two parts. It is true of any pattern that
     * has syntax beyond this analysis, such as a look-behind. */
    bool may_cross;
    bool may_take_before, may_take_after; /* whether a match can hold that character */
    bool surely_starts;                   /* whether a match starts at the seam in every text */
} tg_pattern_reach;

tg_pattern_reach tg_pattern_reach_at(const tg_pattern *pattern, tg_seam seam);

#endif
