/* The event file through which TensorBoard shows a run. It is a copy of metrics.jsonl.
 *
 * Each job writes a new one, beginning with the steps that the metrics have kept, and empties those
 * of earlier jobs. So it agrees with the metrics whatever a kill has left, and however far the run
 * has gone back. The old file could not be cut and continued instead, since a TensorBoard that is
 * watching would go on reading it from the old end.
 *
 * A failure here loses nothing that the next job does not restore, so it raises no error. */
#ifndef TG_TRAIN_RUN_TENSORBOARD_H
#define TG_TRAIN_RUN_TENSORBOARD_H

#include <stdio.h>

#include "train/run/metrics_reader.h"

/* Zeroed, it takes lines and writes nothing. */
typedef struct {
    FILE *stream;
    double time; /* of the last line */
    int failure; /* the errno that ended the writing, or 0 */
    char buffer[1 << 16];
} tg_event_file;

/* Whether TensorBoard would read a file of this name as events. */
bool tg_is_event_file_name(const char *name);

/* Starts this job's file with the lines of the folder's metrics. Those of release 1.0.0 have no
 * time, and get one from their durations and from `started`, the run's start in Unix seconds. */
tg_status tg_event_file_open(const char *folder, double started, tg_event_file *events);
void tg_event_file_add(tg_event_file *events, const tg_metrics_line *line);
void tg_event_file_flush(tg_event_file *events);
void tg_event_file_close(tg_event_file *events);

#endif
