/* Training's progress on standard error: a bar for a terminal, and plain lines for a log. */
#ifndef TG_CLI_PROGRESS_H
#define TG_CLI_PROGRESS_H

#include "train/training.h"

typedef struct {
    int64_t steps, samples, tokens;
    double seconds, loss;
} tg_progress_sums;

typedef struct {
    const tg_training *training;
    int64_t first_step; /* of this job */
    bool is_terminal, bar_is_open;
    /* The steps since the last line or bar was drawn. */
    tg_progress_sums unshown;
    tg_progress_sums steady; /* all steps but the first, which also plans */
    double last_loss;        /* NaN before any */
    tg_evaluation last_evaluation;
    bool log_is_stuck;
} tg_progress;

/* Initializes `progress`, which must outlive the observer. */
tg_observer tg_progress_observer(tg_progress *progress);

/* Ends the bar's line, so that a message can follow. */
void tg_progress_end_line(tg_progress *progress);

/* Says which weights --model `name` gave. */
void tg_describe_weights(const char *name, const tg_opened_model *model);

#endif
