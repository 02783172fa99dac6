/* Cutting text into the words that no merge crosses: the "pre_tokenizer" of a tokenizer.json. */
#ifndef TG_IO_TOKENIZER_WORDS_H
#define TG_IO_TOKENIZER_WORDS_H

#include "io/tokenizer/passage.h"
#include "io/tokenizer/pattern.h"
#include "io/tokenizer/seam.h"

enum { TG_MAX_CUTS = 16 };

/* What becomes of a pattern's matches. */
typedef enum {
    TG_CUT_ISOLATED,
    TG_CUT_REMOVED,
    TG_CUT_MERGED_WITH_PREVIOUS,
    TG_CUT_MERGED_WITH_NEXT,
    TG_CUT_CONTIGUOUS
} tg_cut_behavior;

/* Which passages get a space before them, unless they have one. */
typedef enum { TG_PREPEND_NEVER, TG_PREPEND_FIRST, TG_PREPEND_ALWAYS } tg_prepend_scheme;

/* Each cut divides the passages of the one before, at the edges of its pattern's matches. */
typedef struct {
    char space[5]; /* the character to write for a space; "" keeps spaces */
    tg_prepend_scheme scheme;
    tg_pattern pattern; /* with none, a passage stays whole */
    tg_cut_behavior behavior;
    bool inverts; /* whether the gaps between matches are what counts as a match */
} tg_word_cut;

typedef struct {
    tg_word_cut cuts[TG_MAX_CUTS];
    size_t count;
    bool is_byte_level; /* whether merging starts from a word's bytes, and not its characters */
} tg_word_rules;

/* Free the result after an error too. */
tg_status tg_word_rules_read(const json_t *pre_tokenizer, tg_word_rules *rules);
void tg_word_rules_free(tg_word_rules *rules);

/* Reads the options of a Metaspace, which as a decoder has the same ones. */
tg_status tg_read_metaspace(const json_t *part, char space[5], tg_prepend_scheme *scheme);

/* One thread's working memory. Zeroed, it is ready. */
typedef struct {
    tg_rewriter rewriters[TG_MAX_CUTS];
    tg_matcher matcher;
    bool keeps_origins;
} tg_word_scratch;

void tg_word_scratch_free(tg_word_scratch *scratch);

/* Visits the words in order, until a visit fails. None is empty. */
typedef tg_status (*tg_word_visitor)(void *context, const tg_passage *word);
tg_status tg_visit_words(const tg_word_rules *rules, tg_word_scratch *scratch, tg_passage text,
                         tg_word_visitor visit, void *context);

typedef enum {
    TG_SEAM_CHANGES_WORDS, /* or it may */
    TG_SEAM_BETWEEN_WORDS,
    TG_SEAM_MAYBE_IN_A_WORD /* which it cuts in two, and leaves all other words as they are */
} tg_seam_in_words;

tg_seam_in_words tg_words_at_seam(const tg_word_rules *rules, tg_seam *seam);

#endif
