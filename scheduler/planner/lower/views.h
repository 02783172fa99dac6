/* A view op computes nothing. Its result only gets a layout over the buffers of its inputs. */
#ifndef TG_SCHEDULER_PLANNER_LOWER_VIEWS_H
#define TG_SCHEDULER_PLANNER_LOWER_VIEWS_H

#include "scheduler/planner/core/layout.h"

/* The result of a view that permutes, expands, slices or joins its inputs. */
tg_layout *tg_layout_of_view(tg_arena *arena, const tg_rule *rule, const tg_shape *shape,
                             tg_layout *const *inputs, int input_count);

/* Those of the layout's bounds that survive a reshape. */
void tg_bounds_to_regroup(tg_arena *arena, const tg_layout *layout, const tg_shape *shape,
                          tg_bounds *bounds);

/* The result of a reshape, or NULL if it needs a copy: a row-major one with the bounds above. */
tg_layout *tg_layout_regrouped(tg_arena *arena, const tg_layout *layout, const tg_shape *shape);

#endif
