/* One trace of several ranks, which rank 0 writes. It has the same plans as the others, so of their
 * tasks it needs only the times; their other events come as text. The graph lock is held. */
#ifndef TG_SCHEDULER_TRACE_GATHER_H
#define TG_SCHEDULER_TRACE_GATHER_H

#include "scheduler/trace/events.h"

/* Sets the writer's clock by that of rank 0. The ranks have met. */
void tg_set_trace_clock(tg_event_writer *writer);

/* Keeps a replay that is over here, until it is known to be over everywhere. */
void tg_keep_replay(tg_replay *replay);

/* Writes the kept replays up to this number, which all ranks have by now. The ranks have met. */
void tg_gather_replays(tg_event_writer *writer, int64_t last);

/* Frees those that cannot be gathered any more. */
void tg_drop_kept_replays(void);

#endif
