/* How far a stopped job got with the run's last evaluation, which may take longer than any one job.
 * It lies in evaluation.json until the run is finished. All ranks make these calls. */
#ifndef TG_TRAIN_RUN_PARTIAL_EVALUATION_H
#define TG_TRAIN_RUN_PARTIAL_EVALUATION_H

#include "train/training.h"

tg_status tg_save_partial_evaluation(const tg_training *training, tg_evaluation_sums sums);

/* Zeros if there is none, or if it is of another step, batch size or validation data. */
tg_evaluation_sums tg_load_partial_evaluation(const tg_training *training);

void tg_remove_partial_evaluation(const tg_training *training);

#endif
