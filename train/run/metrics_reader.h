/* Reading metrics.jsonl, which a job may be writing or a kill may have cut short. */
#ifndef TG_TRAIN_RUN_METRICS_READER_H
#define TG_TRAIN_RUN_METRICS_READER_H

#include <tilegrad/base.h>

#define TG_METRICS_FILE "metrics.jsonl"

typedef enum {
    TG_METRIC_LOSS,
    TG_METRIC_LR,
    TG_METRIC_STEP_MS,
    TG_METRIC_GRAD_NORM,
    TG_METRIC_TOKENS_PER_S,
    TG_METRIC_MFU,
    TG_METRIC_TOKENS_SEEN,
    TG_METRIC_VAL_LOSS,
    TG_METRIC_VAL_ACCURACY,
    TG_METRIC_TIME,
    TG_METRIC_COUNT
} tg_metric;

/* The keys in the file, by tg_metric. */
extern const char *const tg_metric_keys[TG_METRIC_COUNT];

/* A step, which has a loss, or an evaluation, which has a validation loss. */
typedef struct {
    int64_t step;
    double values[TG_METRIC_COUNT]; /* NAN for those that the line lacks */
} tg_metrics_line;

/* False for a line that a kill or a full disk has cut short, or that a power cut has left as
 * zeros. */
bool tg_parse_metrics_line(const char *text, tg_metrics_line *line);

/* Calls `visit` for each whole line of the folder's file, in order. */
tg_status tg_read_metrics(const char *folder, void (*visit)(void *context, const tg_metrics_line *),
                          void *context);

#endif
