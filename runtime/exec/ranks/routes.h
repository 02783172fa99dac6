/* Working out which buffers each rank must send and receive. Every rank has the same plan, and so
 * can follow where each buffer's content is. A task that writes a buffer leaves the content on its
 * own rank alone, and a task that reads one has the content sent to its rank. */
#ifndef TG_RUNTIME_EXEC_RANKS_ROUTES_H
#define TG_RUNTIME_EXEC_RANKS_ROUTES_H

#include "runtime/exec/ranks/messages.h"

int tg_rank_of_task(const tg_plan_task *task);
bool tg_is_own_task(const tg_plan_task *task);

/* Whether this rank is the one that is responsible for a stored tile, as when each saves its
 * own. */
bool tg_is_own_tile(const tg_buffer *tile);

/* Lists the messages of a replay whose slots have these buffers, and checks that all ranks are
 * about to submit the same. `own` is the status of this rank's preparations. `messages` is set to
 * NULL for a process alone. The graph lock is held. */
tg_status tg_route_replay(tg_replay *replay, const tg_capture *capture, tg_buffer *const *buffers,
                          tg_status own, tg_messages **messages);

/* Has each wanted tile of a stored value sent to every rank, after a consistency check. Takes the
 * graph lock. */
tg_status tg_route_read(const tg_value *value,
                        bool (*is_wanted)(const tg_value *value, int64_t tile, const void *context),
                        const void *context);

#endif
