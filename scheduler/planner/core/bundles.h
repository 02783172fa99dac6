/* A copy between two GPUs costs as much for a few bytes as for tens of kilobytes, and a step has
 * hundreds of such copies: the gradients of biases and norms, their new weights, and scalars. So
 * small buffers that go the same way at the same time lie side by side in one *bundle*. */
#ifndef TG_SCHEDULER_PLANNER_CORE_BUNDLES_H
#define TG_SCHEDULER_PLANNER_CORE_BUNDLES_H

#include "scheduler/planner/core/draft.h"

/* The size of the largest buffer that is worth bundling. It is 0 unless the mesh has several
 * GPUs. */
int64_t tg_small_buffer_bytes(const tg_draft *draft);

#endif
