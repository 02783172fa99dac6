#ifndef TG_TRAIN_INEFFECTIVE_FLAGS_H
#define TG_TRAIN_INEFFECTIVE_FLAGS_H

#include "train/training.h"

/* Remarks on each flag that cannot do in this run what it asks for. None is refused, since one
 * script often serves a short trial and the long run, or a laptop and a cluster. */
void tg_warn_of_ineffective_flags(const tg_training *training, const tg_observer *observer);

#endif
