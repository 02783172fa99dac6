/* Lets small weights travel from their owners to the other GPUs in bundles (core/bundles.h). */
#ifndef TG_SCHEDULER_PLANNER_LOWER_SMALL_WEIGHTS_H
#define TG_SCHEDULER_PLANNER_LOWER_SMALL_WEIGHTS_H

#include "scheduler/planner/core/draft.h"

/* A stored weight has a tile of its own, which cannot be part of a bundle. So the owner of a small
 * weight first copies it into a temporary, which all the groups then read in its place. Call this
 * before any node is lowered. `is_rounded` says that there is a bf16 copy, which serves those
 * readers that can take it. */
void tg_copy_small_weight(tg_draft *draft, int value, const tg_layout *layout, bool is_rounded);

#endif
