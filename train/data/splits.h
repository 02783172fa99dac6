/* Telling the splits of a corpus by the names of its files and subfolders. */
#ifndef TG_TRAIN_DATA_SPLITS_H
#define TG_TRAIN_DATA_SPLITS_H

#include "train/data/file_list.h"

/* Sets the split of each file that is not left out. A word such as "test" counts only where it
 * plainly names a split, and not in a title. */
tg_status tg_assign_splits(tg_file_list *list);

#endif
