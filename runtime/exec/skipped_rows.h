/* A library that launches a product on a GPU must be told its size by the host. So where an input
 * says which of a call's rows need no work, as ignored labels do, those are counted as the replay
 * is submitted, and no worker has to wait for its card. See `count_skipped_rows` in tg_op. */
#ifndef TG_RUNTIME_EXEC_SKIPPED_ROWS_H
#define TG_RUNTIME_EXEC_SKIPPED_ROWS_H

#include "runtime/exec/replay.h"

/* Fills in replay->skipped_rows, after tg_fill_rows_for. Needs the graph lock, and waits for no
 * task. */
tg_status tg_count_skipped_rows(tg_replay *replay, const tg_capture *capture);

#endif
