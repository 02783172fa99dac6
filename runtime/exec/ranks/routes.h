/* Who sends what. Every rank has the same plan, and so can follow where each buffer's content is:
 * a task that writes leaves it on its own rank alone, and one that reads has it sent there. */
#ifndef TG_RUNTIME_EXEC_RANKS_ROUTES_H
#define TG_RUNTIME_EXEC_RANKS_ROUTES_H

#include "runtime/exec/ranks/messages.h"

int tg_rank_of_task(const tg_plan_task *task);
bool tg_is_own_task(const tg_plan_task *task);

/* Whether this rank is the one that answers for a stored tile, as when each saves its own. */
bool tg_is_own_tile(const tg_buffer *tile);

/* Meets the other ranks, and lists the messages of a replay whose slots have these buffers. `own`
 * is how this rank's preparations went. `messages` is NULL for a process alone. The graph lock is
 * held. */
tg_status tg_route_replay(tg_replay *replay, const tg_capture *capture, tg_buffer *const *buffers,
                          tg_status own, tg_messages **messages);

/* Meets the other ranks, and has each tile of a computed value that is wanted sent to them all. */
tg_status tg_route_read(const tg_value *value,
                        bool (*is_wanted)(const tg_value *value, int64_t tile, const void *context),
                        const void *context);

#endif
