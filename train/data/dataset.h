/* A data set in host memory, in the type of its files: a classifier's samples and labels, or a
 * language model's tokens. corpus.h opens the second kind, and the calls here the first. */
#ifndef TG_TRAIN_DATA_DATASET_H
#define TG_TRAIN_DATA_DATASET_H

#include <tilegrad/random.h>

#include "io/tokens.h"
#include "train/data/classifier_files.h"
#include "train/data/source.h"
#include "train/model.h"

typedef struct tg_data_checksum tg_data_checksum;

typedef struct {
    /* Every file of a classifier's data that was found, with what became of it. */
    tg_file_list list;
    tg_data_checksum *checksum; /* of a run's training data; see checksum.h */

    tg_data_files files; /* none for synthetic data */
    tg_array samples;    /* [count, ...] */
    tg_array labels;     /* [count] of i32 */
    int64_t count;       /* 0 if an optional part is absent */
    tg_shape sample;     /* as a model takes it: an image is [channels, height, width] */
    bool channels_last;  /* stored as [height, width, channels] */
    bool synthetic;

    /* A corpus has these instead of the arrays. */
    tg_source *sources;
    int source_count;
    tg_tokens tokens;       /* those of all sources, in their order */
    tg_token_counts counts; /* in all samples */
    bool is_packed;         /* some source has examples */
    int64_t seq;            /* tokens per sample; 0 for a classifier's data */
    int64_t vocabulary;
    const tg_tokenizer *tokenizer; /* the model's, if the tokens came from text */
    int32_t end_token;             /* between its texts; negative for none */
    tg_generator_state synthetic_state;
} tg_dataset;

/* Opens a classifier's data. `name` is "synthetic", or as for tg_find_data_files. `sizes` and
 * `seed` matter only for synthetic data. Free the result after an error too. */
tg_status tg_dataset_open(const char *name, tg_data_part part, tg_classifier_sizes sizes,
                          uint64_t seed, tg_dataset *dataset);
void tg_dataset_free(tg_dataset *dataset);

/* Reads every sample, to refuse any that is not finite. */
tg_status tg_dataset_check_samples(const tg_dataset *dataset);

/* The input shape and the count of classes that a preset needs for this data. */
tg_status tg_dataset_sizes(const tg_dataset *dataset, tg_classifier_sizes *sizes);

/* Checks that a model takes these samples and labels, and gives the samples its shape. */
tg_status tg_dataset_fit(tg_dataset *dataset, tg_classifier_sizes sizes);

/* Whether both hold the same samples or tokens, however they are stored on the disk. */
bool tg_dataset_equal(const tg_dataset *a, const tg_dataset *b);

/* The generator's state that synthetic data comes from, which differs from part to part. */
tg_generator_state tg_synthetic_state(uint64_t seed, tg_data_part part);

tg_row_format tg_format_of_rows(const tg_dataset *corpus);

/* Bytes per sample. */
size_t tg_dataset_row_size(const tg_dataset *dataset);

#endif
