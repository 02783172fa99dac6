/* Taking turns among sources in proportion to their weights, without any state. */
#ifndef TG_TRAIN_DATA_MIXING_H
#define TG_TRAIN_DATA_MIXING_H

#include "train/data/options.h"

/* A source, and how many turns it has had before. */
typedef struct {
    int source;
    int64_t earlier;
} tg_turn;

/* Turn number `position`, from 0. In any stretch of turns, each source gets its share to within a
 * few. */
tg_turn tg_turn_at(const tg_mix *mix, int64_t position);

#endif
