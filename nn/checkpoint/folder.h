/* Listing, naming and removing the checkpoints in a folder. A checkpoint is called step-N only
 * while it is whole: it gets that name last, and loses it first. */
#ifndef TG_NN_CHECKPOINT_FOLDER_H
#define TG_NN_CHECKPOINT_FOLDER_H

#include <tilegrad/base.h>

/* FOLDER/step-N. The caller frees it. */
char *tg_checkpoint_path(const char *folder, int64_t step);

/* Newest first. The caller frees `steps`. A missing folder has none. */
typedef struct {
    int64_t *steps;
    size_t count;
} tg_checkpoint_list;
tg_status tg_list_checkpoints(const char *folder, tg_checkpoint_list *list);

/* False, with no error, for a folder that cannot be read. */
bool tg_has_checkpoints(const char *folder);

/* Gives every rank the list that rank 0 sees. All ranks call this. The list is empty after an
 * error. */
void tg_list_checkpoints_for_all(const char *folder, tg_checkpoint_list *list);
bool tg_lists_step(const tg_checkpoint_list *list, int64_t step);

/* Renames the folder `partial`, whose files must all be on the disk, to step-N. */
tg_status tg_publish_checkpoint(const char *folder, int64_t step, const char *partial);

/* Removes all but the newest `keep`, and those that are spared. */
tg_status tg_prune_checkpoints(const char *folder, int64_t keep, const tg_checkpoint_list *spared);

/* Renames it to step-N.REASON, so that it is neither loaded, counted nor removed. */
tg_status tg_set_checkpoint_aside(const char *folder, int64_t step, const char *reason);

#endif
