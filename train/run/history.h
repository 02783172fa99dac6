/* What a run's folder says of how the run has gone, for `tilegrad report`. docs/runs.md lists the
 * keys. */
#ifndef TG_TRAIN_RUN_HISTORY_H
#define TG_TRAIN_RUN_HISTORY_H

#include <jansson.h>

/* The run's state, options and figures, and its curves with at most that many points each. It only
 * reads, so the run may be training meanwhile. The caller frees it; NULL on an error. */
json_t *tg_read_history(const char *folder, size_t most_points);

#endif
