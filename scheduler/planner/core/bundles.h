/* A copy between two GPUs costs as much for a few bytes as for tens of kilobytes, and a step has
 * hundreds of such copies: the gradients of biases and norms, their new weights, and scalars. So
 * small buffers that go the same way at the same time lie side by side in one *bundle*. */
#ifndef TG_SCHEDULER_PLANNER_CORE_BUNDLES_H
#define TG_SCHEDULER_PLANNER_CORE_BUNDLES_H

#include "scheduler/planner/core/draft.h"

/* The largest buffer that is worth bundling. 0 unless the mesh has several GPUs. */
int64_t tg_small_buffer_bytes(const tg_draft *draft);

/* A stored weight has a tile of its own, which cannot be part of a bundle. So this has the owner of
 * a small one first copy it, for all the tensor-parallel groups to read. It comes before any node
 * is lowered. `is_rounded` says that a bf16 copy serves them instead. */
void tg_copy_small_weight(tg_draft *draft, int value, const tg_layout *layout, bool is_rounded);

#endif
