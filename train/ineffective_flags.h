/* Warnings about flags that have no effect in this run. */
#ifndef TG_TRAIN_INEFFECTIVE_FLAGS_H
#define TG_TRAIN_INEFFECTIVE_FLAGS_H

#include "train/training.h"

/* Warns of each such flag. None is refused, since one script often serves both a short trial and
 * the long run, or a laptop and a cluster. */
void tg_warn_of_ineffective_flags(const tg_training *training, const tg_observer *observer);

#endif
