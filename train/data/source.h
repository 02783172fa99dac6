/* A source is what one --data leads to, as rows of `seq` tokens. A stream of text is cut wherever a
 * row ends. Examples are packed whole (packing.h), and any rest of a row is padding. */
#ifndef TG_TRAIN_DATA_SOURCE_H
#define TG_TRAIN_DATA_SOURCE_H

#include "train/data/options.h"
#include "train/data/packing.h"
#include "train/data/tokenizing/tokenize.h"

/* Padding counts as neither. */
typedef struct {
    int64_t tokens, trained;
} tg_token_counts;

typedef struct {
    const char *name;
    tg_file_list list;
    int64_t first_token, token_count; /* its place among the tokens of all sources */
    tg_tokenized documents;           /* zeroed unless its files are text or records */
    int32_t longest;                  /* of its examples */

    /* These are set when it is cut into rows. */
    int64_t rows;
    int64_t first_row; /* of a stream, whose end may be held out */
    tg_packing packing;
    tg_token_counts counts;
    int64_t untrained, too_long; /* examples with no trained token, and those that fit in no row */
    bool cuts_long;              /* or else it leaves those out */
    const tg_example *first_untrained, *first_too_long;
} tg_source;

typedef struct {
    const tg_tokens *tokens; /* of all sources */
    int64_t seq, vocabulary;
} tg_row_format;

/* Takes the share that `options` hold out if `is_held_out`, and otherwise the rest. */
tg_status tg_cut_source(tg_source *source, tg_row_format format, const tg_data_options *options,
                        bool is_held_out);

typedef enum {
    TG_ROW_INPUTS,
    TG_ROW_LABELS,    /* the token after each input, or TG_IGNORED_LABEL if that is not trained */
    TG_ROW_FIRST_KEYS /* for each input, the place where its example starts */
} tg_row_part;

tg_status tg_read_row(const tg_source *source, tg_row_format format, int64_t row, tg_row_part part,
                      int32_t *values);
tg_token_counts tg_count_row(const tg_source *source, tg_row_format format, int64_t row);

/* Fails if a token file that holds any of the row has changed since it was mapped. */
tg_status tg_check_files_of_row(const tg_source *source, tg_row_format format, int64_t row);

tg_status tg_refuse_empty_source(const char *name);

void tg_source_free(tg_source *source);

#endif
