/* Telling the splits of a corpus by the names of its files and subfolders. */
#ifndef TG_TRAIN_DATA_SPLITS_H
#define TG_TRAIN_DATA_SPLITS_H

#include "train/data/file_list.h"

/* Sets the split of each file that is not left out. A word such as "test" counts only where it
 * plainly names a split, and not in a title. Leaves out the shards of Hugging Face's further
 * splits, such as train_gen beside train_sft. */
tg_status tg_assign_splits(tg_file_list *list);

/* How much of a file's name is left without the endings that tell its format: web of web.jsonl.gz,
 * and of Megatron's web_text_document.bin. */
size_t tg_stem_size(const tg_listed_file *file);

#endif
