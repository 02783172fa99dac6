/* The object behind <tilegrad/checkpoint.h>, which save.c and load.c share. Each rank writes its
 * own part of a checkpoint, and rank 0 makes every other change to the folder. docs/checkpoints.md
 * describes the format. */
#ifndef TG_NN_CHECKPOINT_CHECKPOINTS_H
#define TG_NN_CHECKPOINT_CHECKPOINTS_H

#include <tilegrad/ranks.h>

#include "io/lock.h"
#include "nn/checkpoint/folder.h"
#include "nn/checkpoint/state.h"

/* The save that is under way. */
typedef struct {
    int64_t step;
    char *partial; /* the temporary folder that it is written to; NULL if there is no save */
    json_t *description;
    tg_part_writer *writer;
} tg_save;

struct tg_checkpoints {
    tg_checkpoint_options options;
    char *folder;
    tg_lock lock;
    int64_t step;
    double seconds;
    tg_save save;

    char *note, *damage;
    bool is_exact;
    tg_checkpoint_list damaged; /* found by the last load; the next save renames them */

    /* Hooks that the public API lacks, for train/run/. */
    int64_t spared[2]; /* steps that `keep` does not remove */
    /* Adds files to each new checkpoint, on rank 0. */
    tg_status (*add_files)(const void *context, const char *folder);
    const void *files_context;
};

/* Raises an error for NULL. */
tg_status tg_checkpoints_check(const tg_checkpoints *checkpoints, const char *caller);

/* As tg_checkpoints_load, but of this step, with no fallback to an older one. No save may be under
 * way. */
tg_status tg_checkpoints_load_step(tg_checkpoints *checkpoints, int64_t step);

/* Removes what is past `keep` and not spared, as each save does once it is whole. */
tg_status tg_checkpoints_prune(tg_checkpoints *checkpoints);

#endif
