/* Cutting a data set into batches. A batch depends only on the seed and its number, so a resumed
 * run needs no saved position in the data. */
#ifndef TG_TRAIN_DATA_BATCHES_H
#define TG_TRAIN_DATA_BATCHES_H

#include "train/data/dataset.h"

typedef enum {
    TG_ORDER_AS_STORED, /* an epoch ends with a smaller batch of the samples that are left */
    TG_ORDER_SHUFFLED,  /* the same, in a new order for each epoch */
    TG_ORDER_ENDLESS    /* always full batches, which wrap around from the last sample */
} tg_batch_order;

typedef struct {
    const tg_dataset *dataset;
    int64_t size;
    tg_batch_order order;
    uint64_t seed;
    /* NULL, or the weights by which a corpus's sources take turns. An epoch is then still as many
     * samples as all have together, and each source goes through its own at its own pace. */
    const tg_mix *mix;
} tg_batches;

/* Rows past `count` are *padding*. Their labels are TG_IGNORED_LABEL, so they add nothing to a loss
 * or its gradient, and the batch has the shape, and so the plan, of a full one. */
typedef struct {
    tg_tensor *samples; /* f32 [rows, sample...], or tokens as i32 [rows, seq] */
    tg_tensor *labels;  /* i32 [rows], or the token after each one as i32 [rows, seq] */
    int64_t count;
    tg_tensor *first_keys; /* NULL unless the rows are packed; see tg_model_loss_options */
} tg_batch;

int64_t tg_batches_per_epoch(const tg_batches *batches);
int64_t tg_samples_in_batch(const tg_batches *batches, int64_t number);

/* The tokens of a corpus's batch, and those of all batches before it. */
tg_token_counts tg_tokens_in_batch(const tg_batches *batches, int64_t number);
int64_t tg_tokens_before_batch(const tg_batches *batches, int64_t number);

/* The rows of a full batch: its size, or all the samples if there are fewer. */
int64_t tg_rows_of_batches(const tg_batches *batches);

/* Whether tg_batch_at gives an epoch's last batch fewer rows. It pads a corpus's, but not a
 * classifier's, whose batch norm would take the padding into its statistics. */
bool tg_has_short_batches(const tg_batches *batches);

/* Batch `number` of all epochs, counted from 0, as tensors of the scope. Their rows are read only
 * when the tensors are realized, and each rank reads only the rows that it needs. */
tg_batch tg_batch_at(const tg_batches *batches, int64_t number);

/* So many rows of that batch from sample `first` on, with padding past its end. */
tg_batch tg_slice_of_batch(const tg_batches *batches, int64_t number, int64_t first, int64_t rows);

#endif
