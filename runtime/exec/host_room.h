/* Keeping the host within its limit as a job goes from one piece of work to the next. The verdict
 * on a job (tilegrad/rehearsal.h) counts the values that are alive, and one plan's buffers at a
 * time. The pool also keeps idle buffers for later plans, so near the limit those must give way.
 * The graph lock is held, except where it says otherwise. */
#ifndef TG_RUNTIME_EXEC_HOST_ROOM_H
#define TG_RUNTIME_EXEC_HOST_ROOM_H

#include "runtime/graph/capture.h"
#include "runtime/ir/plan.h"

void tg_host_room_start(void);

/* Notes the plan whose buffers have just been taken from the pool. Returns whether they must be
 * taken anew, after tg_clear_host_for. */
bool tg_host_needs_clearing_for(const tg_plan *plan, bool is_step, bool has_pool_grown);

/* The bytes that the host has to spare, both now and when the latest plan or training step is at
 * its peak. It may be negative. Any thread may ask, without the lock. */
int64_t tg_room_on_host(void);

/* Frees the idle buffers, once the tasks that use them have ended. */
void tg_clear_host(void);

/* The same before that plan's buffers are taken anew. If the plan is not the last one, the GPUs
 * that it would crowd are emptied too. */
void tg_clear_host_for(const tg_plan *plan, const tg_capture *capture);

/* Calls tg_clear_host if so many more bytes would not fit beside them. */
void tg_make_room_on_host(int64_t bytes);

#endif
