/* Writing metrics.jsonl, and finding the best evaluation in it. */
#ifndef TG_TRAIN_RUN_METRICS_H
#define TG_TRAIN_RUN_METRICS_H

#include "nn/checkpoint/folder.h"
#include "train/evaluate.h"

enum { TG_METRICS_VERSION = 1 };

typedef struct {
    int64_t step, samples;
    double loss, lr;
    double gradient_norm; /* before any clipping */
    double seconds;       /* since the step before */
} tg_step_metrics;

/* Lines wait in `pending` for up to a fifth of a second of steps, and leave it whole. So the
 * fastest steps make no system call, and a reader or a kill does not meet half a line. */
typedef struct {
    char *path;
    FILE *stream; /* on rank 0 alone */
    char pending[1 << 15];
    size_t pending_size;
    double pending_seconds;
} tg_metrics;

bool tg_has_metrics(const char *folder);

/* Zeroed, there is none. */
typedef struct {
    int64_t step;
    double loss;
} tg_best_evaluation;

/* Takes this evaluation in the place of `best` if its loss is lower, and tells whether it did. */
bool tg_metrics_improve(tg_best_evaluation *best, int64_t step, double loss);

/* The best of the steps from `first` to `last` that are in `among`, which may be NULL for all. */
tg_status tg_metrics_best(const char *folder, int64_t first, int64_t last,
                          const tg_checkpoint_list *among, tg_best_evaluation *best);

/* Makes the file, or cuts it after the lines of `step`. That step's evaluation is cut as well
 * unless
 * `*has_evaluation`, which then tells whether it is there. Close the file after an error too. */
tg_status tg_metrics_open(const char *folder, int64_t step, bool *has_evaluation,
                          tg_metrics *metrics);
tg_status tg_metrics_add_step(tg_metrics *metrics, const tg_step_metrics *step);
tg_status tg_metrics_add_evaluation(tg_metrics *metrics, int64_t step, const tg_evaluation *result);

/* Waits until all lines are on the disk, as they must be before a checkpoint is. */
tg_status tg_metrics_sync(tg_metrics *metrics);
tg_status tg_metrics_close(tg_metrics *metrics);

#endif
