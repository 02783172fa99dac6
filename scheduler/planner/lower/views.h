/* A view op computes nothing. Its result only gets a layout over the buffers of its inputs. */
#ifndef TG_SCHEDULER_PLANNER_LOWER_VIEWS_H
#define TG_SCHEDULER_PLANNER_LOWER_VIEWS_H

#include "scheduler/planner/core/layout.h"

/* The result of a view that permutes, expands, slices or joins its inputs. */
tg_layout *tg_layout_of_view(tg_arena *arena, const tg_rule *rule, const tg_shape *shape,
                             tg_layout *const *inputs, int input_count);

/* Those of the layout's bounds that can survive a reshape to `shape`: the ones that fall between
 * two steps along the outermost dimension of a group, both before and after. */
void tg_bounds_to_regroup(tg_arena *arena, const tg_layout *layout, const tg_shape *shape,
                          tg_bounds *bounds);

/* The result of a reshape, or NULL if the layout's cuts or strides do not allow it. A row-major
 * copy with the bounds of tg_bounds_to_regroup always does. */
tg_layout *tg_layout_regrouped(tg_arena *arena, const tg_layout *layout, const tg_shape *shape);

#endif
