/* The cache has an *entry* for each set of files: a folder of parts, whose name is a key of all
 * that decides their tokens. So a part is never stale, but only no longer looked for. */
#ifndef TG_TRAIN_DATA_TOKENIZING_CACHE_H
#define TG_TRAIN_DATA_TOKENIZING_CACHE_H

#include "train/data/tokenizing/part_file.h"

/* Gives the store its key and its folder, which is made if need be, and removes the entries that
 * this one replaces. The store gets no folder if the ranks turn out to have different files. All
 * ranks call this, and all get any error. */
tg_status tg_open_cache_entry(const tg_encoding_rules *rules, tg_part_store *store);

/* Sets a flag for each part that is not in the folder, or is damaged. The ranks share out the
 * reading, and all get all the flags. */
tg_status tg_find_missing_parts(const tg_division *division, tg_part_store *store,
                                bool *is_missing);

/* Maps every part from the folder. */
tg_status tg_map_cached_parts(const tg_division *division, tg_part_store *store);

#endif
