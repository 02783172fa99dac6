/* Tokenizing the parts that a store lacks, on all ranks at once. */
#ifndef TG_TRAIN_DATA_TOKENIZING_WORK_H
#define TG_TRAIN_DATA_TOKENIZING_WORK_H

#include "train/data/tokenizing/part_file.h"

/* The ranks share out the parts if the store has a folder, and otherwise each makes all. They all
 * call this, and all get the first error in the order of the files. */
tg_status tg_make_parts(const tg_encoding_rules *rules, tg_part_store *store,
                        const bool *is_missing);

#endif
