/* Several ranks make one trace, which rank 0 writes. Rank 0 has the same plans as the others, so
 * they send it only the times of their tasks; their other events come as finished text. All
 * these calls need the graph lock. */
#ifndef TG_SCHEDULER_TRACE_GATHER_H
#define TG_SCHEDULER_TRACE_GATHER_H

#include "scheduler/trace/events.h"

/* Synchronizes the writer's clock with rank 0's. Collective; call it after a consistency check. */
void tg_set_trace_clock(tg_event_writer *writer);

/* Keeps a replay that has finished on this rank, until it is known to have finished on all. */
void tg_keep_replay(tg_replay *replay);

/* Writes the kept replays up to this number, which every rank must have finished. Collective;
 * call it after a consistency check. */
void tg_gather_replays(tg_event_writer *writer, int64_t last);

/* Frees the kept replays without writing them, as when another rank has failed. */
void tg_drop_kept_replays(void);

#endif
