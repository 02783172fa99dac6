/* Runs the parts of spread calls (runtime/ir/spread.h) on a rank's cores.
 *
 * A spread task is one StarPU task, which holds all of its buffers, so policies, moves and messages
 * treat it as any other. The core that runs it is its *lead*. The lead invites the other cores with
 * StarPU tasks that have no data and are bound to their workers, so no policy has to place them. A
 * core that accepts stays until the spread task ends.
 *
 * Part k is meant for core k, which then finds the same memory near it in every step. But a core
 * that has done its own part takes any that has not been begun. So the lead waits only for parts
 * that are running, and ends its task even if no other core ever comes. */
#ifndef TG_RUNTIME_EXEC_FORK_JOIN_H
#define TG_RUNTIME_EXEC_FORK_JOIN_H

/* The second needs StarPU's workers to have run all that was submitted to them. */
void tg_fork_join_start(void);
void tg_fork_join_stop(void);

/* For the codelet of a core: calls `run` once for each part, and returns when all have ended. There
 * are no more parts than cores. */
void tg_run_parts(int count, void (*run)(void *context, int part), void *context);

/* At the end of that codelet, lets the invited cores go. It does nothing if there are none. */
void tg_dismiss_cores(void);

#endif
