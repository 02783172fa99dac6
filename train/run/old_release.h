/* Explaining why a run of release 1.0.0 cannot be resumed. That release chose and joined the files
 * of a folder by other rules, so the same --data can now give other tokens. */
#ifndef TG_TRAIN_RUN_OLD_RELEASE_H
#define TG_TRAIN_RUN_OLD_RELEASE_H

#include "train/training.h"

/* `earlier` and `now` come from tg_describe_run. If the earlier is of 1.0.0, and the data differs
 * from it because of the new rules, raises TG_ERROR_ARGUMENT with that cause. */
tg_status tg_check_old_data(const tg_training *training, const json_t *earlier, const json_t *now);

/* tg_scope_pass for a scope that has opened the training data. If that was refused, and `folder`
 * holds a run of 1.0.0, the error also says how to use that run's weights. */
tg_status tg_scope_pass_with_old_run(tg_scope scope, const char *folder);

#endif
