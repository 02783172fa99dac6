/* Writing metrics.jsonl, and finding the best evaluation in it. */
#ifndef TG_TRAIN_RUN_METRICS_H
#define TG_TRAIN_RUN_METRICS_H

#include "nn/checkpoint/folder.h"
#include "train/evaluate.h"
#include "train/run/tensorboard.h"

enum { TG_METRICS_VERSION = 1 };

typedef struct {
    int64_t step, samples;
    int64_t tokens;      /* without padding; 0 for a classifier */
    int64_t tokens_seen; /* by this step and all before it */
    double loss, lr;
    double gradient_norm;     /* before any clipping */
    double seconds;           /* since the step before */
    double tokens_per_s, mfu; /* 0 where they do not apply or are not known, and then not written */
} tg_step_metrics;

/* The open file. Lines collect in `pending` until their steps add up to a fifth of a second, and
 * are then written in one call. So a very fast step makes no system call of its own, and neither a
 * reader nor a kill finds half a line. */
typedef struct {
    char *path;
    FILE *stream; /* on rank 0 alone */
    char pending[1 << 15];
    size_t pending_size;
    double pending_seconds;
    tg_event_file events; /* gets each line once it is written */
} tg_metrics;

/* Whether the folder has a metrics.jsonl that is not empty. */
bool tg_has_metrics(const char *folder);

/* The evaluation with the least loss so far. A step of 0 means that there is none. */
typedef struct {
    int64_t step;
    double loss;
} tg_best_evaluation;

/* Takes this evaluation in the place of `best` if its loss is lower, and tells whether it did. */
bool tg_metrics_improve(tg_best_evaluation *best, int64_t step, double loss);

/* Reads the file for the best evaluation from step `first` to `last`. Unless `among` is NULL, only
 * the steps that it lists count. */
tg_status tg_metrics_best(const char *folder, int64_t first, int64_t last,
                          const tg_checkpoint_list *among, tg_best_evaluation *best);

/* Makes the file or, for a resumed run, cuts off the lines after `step`, so that no step appears
 * twice. On entry, *has_evaluation says whether to keep that step's own evaluation; on return,
 * whether the file has it. `started` is as for tg_event_file_open. Close the file after an error
 * too. */
tg_status tg_metrics_open(const char *folder, double started, int64_t step, bool *has_evaluation,
                          tg_metrics *metrics);
tg_status tg_metrics_add_step(tg_metrics *metrics, const tg_step_metrics *step);
tg_status tg_metrics_add_evaluation(tg_metrics *metrics, int64_t step, const tg_evaluation *result);

/* Waits until all lines are on the disk. Call it before saving a checkpoint, or a power cut could
 * leave one whose steps are missing from the metrics. */
tg_status tg_metrics_sync(tg_metrics *metrics);
tg_status tg_metrics_close(tg_metrics *metrics);

#endif
