/* A run's place for tokens. It is written to before the job is known to belong to the run, since
 * only the tokens tell whether the data is the same. */
#ifndef TG_TRAIN_RUN_TOKEN_CACHE_H
#define TG_TRAIN_RUN_TOKEN_CACHE_H

#include "train/training.h"

/* Makes the run's folder early, and gives the place in it for tokens. A job whose flags already
 * show that it is not of that run is refused here, before it spends hours on tokens that would
 * replace the run's. All ranks call this together. The caller frees the path; NULL on an error. */
char *tg_token_cache_open(tg_training *training);

/* After a refusal, removes the entries that this job has added to an existing run's cache.
 * It is for a fault in the flags or the data. A job that only lacks memory or disk may have made
 * the right tokens, and leaves them for the next. */
void tg_token_cache_take_back(tg_training *training);

#endif
