/* What makes a run the one that it is. Data and weights are known by their contents, since a job
 * may find them under another path each time. */
#ifndef TG_TRAIN_RUN_IDENTITY_H
#define TG_TRAIN_RUN_IDENTITY_H

#include "train/training.h"

/* An object with the job's "options", "config", "fingerprints" and working "directory". The caller
 * frees it. NULL on an error. */
json_t *tg_describe_run(const tg_training *training);

/* Takes two such objects. Raises TG_ERROR_ARGUMENT, with each flag that differs, unless they are of
 * one run. `holder` is where the earlier was found. With `may_retune`, the rate, the clip and the
 * schedule may differ. */
tg_status tg_check_same_run(const char *holder, const json_t *earlier, const json_t *now,
                            bool may_retune);

/* Those of the rate, the clip and the schedule that differ: as text, and as an object with each
 * one's "from" and "to", which the caller frees. */
typedef struct {
    char text[768];
} tg_differences;
tg_differences tg_list_retuning(const json_t *earlier, const json_t *now);
json_t *tg_describe_retuning(const json_t *earlier, const json_t *now);

bool tg_has_same_validation(const json_t *earlier, const json_t *now);

/* The same check of each rank's object against that of rank 0. */
tg_status tg_check_same_on_all_ranks(const json_t *own);

/* A string that differs if the data does. The caller frees it. */
json_t *tg_fingerprint_data(const tg_dataset *data);

#endif
