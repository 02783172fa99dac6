/* Submitting a plan's moves, which fetch tiles to a GPU ahead of their use and release them after
 * it (see tg_plan_move). Moves assume that each task runs on its planned device, so the codelet
 * confines it there while they are wanted. Without them, a GPU's memory is left to StarPU's
 * eviction. The graph lock is held. */
#ifndef TG_RUNTIME_EXEC_MOVES_H
#define TG_RUNTIME_EXEC_MOVES_H

#include "runtime/exec/replay.h"
#include "runtime/memory/pool.h"

#include <starpu.h>

/* Called just after the workers have started, and just before they stop. */
void tg_moves_start(bool are_wanted);
void tg_moves_stop(void);
bool tg_moves_are_wanted(void);

/* Allocates what tg_submit_moves will need for this plan, so that it cannot fail. False after
 * raising an error. */
bool tg_moves_reserve(const tg_plan *plan);

/* Submits the moves at each position from 0 to the count of tasks, in turn. `task` is the one at
 * that position, about to be submitted, or NULL if this rank has none. `buffers` are by slot. */
void tg_submit_moves(const tg_replay *replay, tg_buffer *const *buffers, int position,
                     struct starpu_task *task);

#endif
