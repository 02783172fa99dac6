/* A checksum of all the training data, by which a resumed run knows that no value has changed.
 * Large data is summed by a thread while the run goes on, and only on rank 0. */
#ifndef TG_TRAIN_DATA_CHECKSUM_H
#define TG_TRAIN_DATA_CHECKSUM_H

#include <jansson.h>

#include "train/data/dataset.h"

/* Sets the data set's `checksum`, but not for synthetic data. All else here accepts its absence. */
tg_status tg_data_checksum_start(tg_dataset *data);
void tg_data_checksum_free(tg_data_checksum *checksum);

/* What is known at the start, for the "fingerprints" of a run. NULL if memory is short. */
json_t *tg_data_checksum_describe(const tg_data_checksum *checksum);

/* Holds the data to what an earlier job has recorded in `holder`, and raises TG_ERROR_ARGUMENT if
 * it differs. For large data the answer may come only later, from the next two calls. All ranks
 * call this. */
tg_status tg_data_checksum_expect(tg_data_checksum *checksum, const char *holder,
                                  const json_t *earlier);

/* Does not wait. */
tg_status tg_data_checksum_poll(const tg_data_checksum *checksum);

/* Comes before each save: waits until the data is known to be the run's, and brings the record in
 * `identity` up to date. All ranks call this. */
tg_status tg_data_checksum_confirm(tg_data_checksum *checksum, json_t *identity);

#endif
