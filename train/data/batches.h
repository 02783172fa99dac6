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
} tg_batches;

typedef struct {
    tg_tensor *samples; /* f32 [count, sample...], or tokens as i32 [count, seq] */
    tg_tensor *labels;  /* i32 [count], or the token after each one as i32 [count, seq] */
    int64_t count;
} tg_batch;

int64_t tg_batches_per_epoch(const tg_batches *batches);

/* Batch `number` of all epochs, counted from 0, as tensors of the scope. Their rows are read only
 * when the tensors are realized, and each rank reads only the rows that it needs. */
tg_batch tg_batch_at(const tg_batches *batches, int64_t number);

#endif
