/* Opening a training's data, and fitting it and the model to each other. */
#ifndef TG_TRAIN_OPEN_DATA_H
#define TG_TRAIN_OPEN_DATA_H

#include "train/training.h"

/* The model is open, unless it is a classifier's preset, which is built here from the data's sizes.
 * These set training->data and, for a language model, any --seq that was left out. */

/* Sets training->validation too. Tokens are kept in the run's folder, which is made if need be. */
tg_status tg_open_data_for_training(tg_training *training);

/* Reads only as much as gives the shapes of a step. */
tg_status tg_open_data_for_planning(tg_training *training);
tg_status tg_open_data_for_evaluation(tg_training *training);

/* Refuses examples, since a token file cannot say where they end or what is trained. */
tg_status tg_open_data_for_tokenizing(tg_training *training);

/* The --seq for data whose longest example has so many tokens. */
int64_t tg_seq_for_examples(const tg_training *training, int64_t longest);

/* For a language model: refuses a missing --data, and a --seq past its context. */
tg_status tg_check_corpus_flags(const tg_training *training);

#endif
