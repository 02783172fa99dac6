/* The data of a language model: token files, text, or folders of either. */
#ifndef TG_TRAIN_DATA_CORPUS_H
#define TG_TRAIN_DATA_CORPUS_H

#include "train/data/dataset.h"

/* Opens one part of a corpus. Sample i is tokens i * seq to i * seq + seq, both included: the
 * inputs, and one more as the last label. `name` is a file, a folder or "synthetic".
 * tg_choose_corpus_files picks the files, and leaves out those of `validation`. Free the result
 * after an error too. */
tg_status tg_corpus_open(const char *name, tg_data_part part, const char *validation,
                         const tg_opened_model *model, int64_t seq, uint64_t seed,
                         tg_dataset *dataset);

#endif
