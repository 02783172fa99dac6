/* A checksum of all the training data, by which a resumed run knows that no value has changed.
 * Small data is summed when it is opened. Large data is summed by a background thread on rank 0
 * while training goes on. (run/identity.c also takes a quick fingerprint of a sample of the data,
 * which is known at once.) */
#ifndef TG_TRAIN_DATA_CHECKSUM_H
#define TG_TRAIN_DATA_CHECKSUM_H

#include <jansson.h>

#include "train/data/dataset.h"

/* Sets data->checksum, and starts summing. Synthetic data gets none, so all the calls below accept
 * NULL. */
tg_status tg_data_checksum_start(tg_dataset *data);
void tg_data_checksum_free(tg_data_checksum *checksum);

/* The "all_data" entry of a run's "fingerprints": the sum of small data, or an empty object for
 * large data. The caller frees it; NULL if memory is short. */
json_t *tg_data_checksum_describe(const tg_data_checksum *checksum);

/* Compares the data with the checksum in `earlier`, an earlier job's description of the run, and
 * raises TG_ERROR_ARGUMENT if they differ. `holder` is the folder to name in that message. For
 * large data the error may come only later, from one of the next two calls. All ranks call this. */
tg_status tg_data_checksum_expect(tg_data_checksum *checksum, const char *holder,
                                  const json_t *earlier);

/* Raises that error if the background thread has found a difference by now. Does not wait. */
tg_status tg_data_checksum_poll(const tg_data_checksum *checksum);

/* Call it before each save, so that no checkpoint comes from other data. It waits until the
 * comparison is decided, and then records in `identity` how far the sum has come. All ranks call
 * this. */
tg_status tg_data_checksum_confirm(tg_data_checksum *checksum, json_t *identity);

#endif
