/* A checkpoint of tilegrad train as a model. Its note has the run's identity (identity.h), and so
 * the config, any adapter's options, and the base that holds any weights which it leaves out. */
#ifndef TG_TRAIN_RUN_CHECKPOINT_MODEL_H
#define TG_TRAIN_RUN_CHECKPOINT_MODEL_H

#include "train/model.h"

/* The identity from a checkpoint's note, with the checkpoint's "step" added. The caller frees it;
 * NULL on an error. */
json_t *tg_read_checkpoint_note(const char *checkpoint);

/* Errors go to the scope. Only damage to the checkpoint is TG_ERROR_FORMAT. */
void tg_open_checkpoint(const char *path, tg_model_changes changes, tg_opened_model *model);

/* Reads the base that a run's identity names, if it names one. `moved_to` is --base, and it and
 * `sink` may be NULL. */
tg_status tg_read_base_of_run(const json_t *identity, const char *moved_to,
                              const tg_weight_sink *sink, tg_model *model);

/* The type that the run's first model came in. */
tg_dtype tg_first_dtype_of_run(const json_t *identity);

#endif
