/* A run's identity: the options, config, data and first weights by which a later job tells whether
 * it continues the same run. It is stored in run.json and in each checkpoint's note. Data and
 * weights are identified by their contents, since each job may find them under another path.
 *
 * The tuning options are --lr, --clip, --schedule, --warmup and --min-lr. To retune is to change
 * them within a run. */
#ifndef TG_TRAIN_RUN_IDENTITY_H
#define TG_TRAIN_RUN_IDENTITY_H

#include "train/training.h"

/* The identity of the run that this training would make: an object with "options", "config",
 * "fingerprints", the folder of any "base" that its checkpoints rely on, the "model_dtype" that its
 * first weights came in, and the working "directory". The caller frees it; NULL on an error. */
json_t *tg_describe_run(const tg_training *training);

/* Raises TG_ERROR_ARGUMENT, naming each flag that differs, unless two identities are of one run.
 * `holder` is the folder where the earlier was found. With `may_retune`, the tuning options may
 * differ. */
tg_status tg_check_same_run(const char *holder, const json_t *earlier, const json_t *now,
                            bool may_retune);

/* The part of that check which needs no data and no weights, for the run in training->folder. */
tg_status tg_check_flags_of_run(const tg_training *training, const json_t *earlier);

/* The tuning options that differ: as text for the log, and as an object with each one's "from" and
 * "to", which the caller frees. */
typedef struct {
    char text[768];
} tg_differences;
tg_differences tg_list_retuning(const json_t *earlier, const json_t *now);
json_t *tg_describe_retuning(const json_t *earlier, const json_t *now);

bool tg_has_same_validation(const json_t *earlier, const json_t *now);

/* Raises an error on all ranks if any rank's identity differs from that of rank 0, or if it would
 * make its steps, evaluations, saves or traces at other times. */
tg_status tg_check_same_on_all_ranks(const json_t *own);

/* A JSON string with the data's size and a checksum of a sample of it, which is quick whatever the
 * size. data/checksum.h covers every value. The caller frees it. */
json_t *tg_fingerprint_data(const tg_dataset *data);

#endif
