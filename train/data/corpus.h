/* The data of a language model: one or more sources (source.h) of text, records or tokens. It is
 * opened in two steps, since the usual length of a row depends on the longest example. */
#ifndef TG_TRAIN_DATA_CORPUS_H
#define TG_TRAIN_DATA_CORPUS_H

#include "train/data/dataset.h"

typedef struct {
    const tg_data_options *options;
    const tg_opened_model *model;
    tg_data_part part;
    const char *validation; /* NULL, or files that the training part leaves out */
    uint64_t seed;          /* of synthetic data */
    /* NULL, or what makes a folder that all ranks share, for keeping the tokens. All ranks call it.
     * The caller frees the path, which is NULL on an error. */
    char *(*make_cache)(void *context);
    void *context;
} tg_corpus_request;

/* Chooses the files, and reads or tokenizes them. Free the result after an error too. All ranks
 * call this together. */
tg_status tg_corpus_open(const tg_corpus_request *request, tg_dataset *dataset);

/* Cuts the sources into the dataset's samples. It takes the share of --hold-out if `is_held_out`,
 * and otherwise the rest. */
tg_status tg_corpus_cut(tg_dataset *dataset, const tg_data_options *options, int64_t seq,
                        bool is_held_out);

/* The tokens of the longest example; 0 if there is none. */
int64_t tg_longest_example(const tg_dataset *dataset);

/* How a source's text or records become tokens. Errors go to the scope. */
tg_tokenizing tg_tokenizing_of(const tg_opened_model *model, const tg_data_options *options);

/* Whether the files that a list uses are text or records, and not tokens already. */
bool tg_needs_tokenizing(const tg_file_list *list);

#endif
