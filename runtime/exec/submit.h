/* Submitting a replay of a plan. Each of the plan's slots is bound to a buffer, which is either a
 * tile of a stored input or one from the pool (runtime/memory/pool.h). The tasks then go to StarPU,
 * which infers their dependencies from the buffers that they read and write.
 *
 * The graph lock is held. */
#ifndef TG_RUNTIME_EXEC_SUBMIT_H
#define TG_RUNTIME_EXEC_SUBMIT_H

#include "runtime/graph/capture.h"
#include "runtime/ir/plan.h"

void tg_submission_start(void);
void tg_submission_stop(void);

/* Submits a replay of the plan for this capture, and gives the values that the plan keeps their
 * tiles. The caller took the lock with tg_lock_for_submitting. After a failure, nothing has been
 * submitted. */
tg_status tg_submit(tg_plan *plan, const tg_capture *capture);

/* Since tg_init, counting those of the other ranks too. */
int64_t tg_tasks_submitted(void);

#endif
