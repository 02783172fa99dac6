/* Lets small weights travel from their owners to the other GPUs in bundles (core/bundles.h). */
#ifndef TG_SCHEDULER_PLANNER_LOWER_SMALL_WEIGHTS_H
#define TG_SCHEDULER_PLANNER_LOWER_SMALL_WEIGHTS_H

#include "scheduler/planner/core/draft.h"

/* A stored weight has a tile of its own, which cannot be part of a bundle. So this has the owner of
 * a small one first copy it, for all the tensor-parallel groups to read. It comes before any node
 * is lowered. `is_rounded` says that a bf16 copy serves them instead. */
void tg_copy_small_weight(tg_draft *draft, int value, const tg_layout *layout, bool is_rounded);

#endif
