/* What loading and saving share. Each rank writes its own part, and rank 0 does all else that
 * changes the folder. */
#ifndef TG_NN_CHECKPOINT_CHECKPOINTS_H
#define TG_NN_CHECKPOINT_CHECKPOINTS_H

#include <tilegrad/ranks.h>

#include "io/lock.h"
#include "nn/checkpoint/folder.h"
#include "nn/checkpoint/state.h"

typedef struct {
    int64_t step;
    char *partial; /* its folder until it is whole; NULL if no save is under way */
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
    tg_checkpoint_list damaged; /* until a save sets them aside */
};

/* Raises an error for NULL. */
tg_status tg_checkpoints_check(const tg_checkpoints *checkpoints, const char *caller);

#endif
