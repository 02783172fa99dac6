/* Threads that encode chunks. One other thread fills the chunks, and takes them back in the order
 * in which it gave them. There is a fixed number of chunks, which bounds the memory. */
#ifndef TG_TRAIN_DATA_TOKENIZING_THREADS_H
#define TG_TRAIN_DATA_TOKENIZING_THREADS_H

#include "train/data/tokenizing/encoding.h"

typedef struct tg_encoding_threads tg_encoding_threads;

/* Starts one for each of this rank's workers, or fewer if `size` bytes of files are too little work
 * for them. NULL on an error. */
tg_encoding_threads *tg_start_encoding(const tg_encoding_rules *rules, int64_t size);

/* Drops the chunks that are left. Ignores NULL. */
void tg_stop_encoding(tg_encoding_threads *threads);

/* The chunk to fill next; NULL if all are in use. */
tg_chunk *tg_unused_chunk(tg_encoding_threads *threads);
void tg_submit_chunk(tg_encoding_threads *threads);

/* The oldest chunk, which lasts until the next is filled. NULL if it is not encoded within a tenth
 * of a second. */
const tg_chunk *tg_take_encoded_chunk(tg_encoding_threads *threads);

#endif
