/* Where a value's elements lie: a grid of boxes, each a strided part of some buffer. A view op only
 * derives one layout from another, which is why it costs no task. */
#ifndef TG_SCHEDULER_PLANNER_CORE_LAYOUT_H
#define TG_SCHEDULER_PLANNER_CORE_LAYOUT_H

#include "runtime/base/arena.h"
#include "runtime/ir/axis_rule.h"
#include "runtime/ir/tiling.h"

/* Ascending positions along one dimension, from 0 to its extent, with `count` spans between them.
 */
typedef struct {
    int64_t count;
    int64_t *at;
} tg_bounds;

typedef struct {
    int buffer;     /* TG_NO_DATA in an empty value */
    int64_t offset; /* of the box's first element; like the strides, in elements */
    int64_t strides[TG_MAX_RANK];
} tg_cell;

typedef struct {
    tg_shape shape;
    tg_bounds bounds[TG_MAX_RANK];
    tg_cell *cells;
} tg_layout;

typedef struct {
    int64_t origin[TG_MAX_RANK];
    int64_t dims[TG_MAX_RANK];
} tg_box;

tg_bounds tg_bounds_of_cut(tg_arena *arena, tg_cut cut, int64_t extent);
tg_bounds tg_bounds_union(tg_arena *arena, tg_bounds a, tg_bounds b);
bool tg_bounds_include(tg_bounds all, tg_bounds some);

/* The span that holds a position. */
int64_t tg_span_of(tg_bounds bounds, int64_t position);

/* With cells that have no data yet. */
tg_layout *tg_layout_new(tg_arena *arena, const tg_shape *shape, const tg_bounds *bounds);
int64_t tg_cell_count(const tg_layout *layout);
tg_box tg_cell_box(const tg_layout *layout, int64_t cell);
int64_t tg_cell_at(const tg_layout *layout, const int64_t *position);

/* The cell that holds a position, with its offset moved there. */
tg_cell tg_locate(const tg_layout *layout, const int64_t *position);

/* Strides without gaps for `dims`, nested as `order` says; row-major if that is NULL. */
void tg_dense_strides(const int64_t *dims, const int8_t *order, int rank, int64_t *strides);

/* Whether each cell has the strides that an operand asks for. */
bool tg_layout_has_strides(const tg_layout *layout, tg_strides strides, const int8_t *order);

/* A reshape splits into groups of dimensions with equal products. Each starts with a dimension
 * longer than 1. An empty shape has no groups. */
typedef struct {
    int from_first, from_end;
    int to_first, to_end;
} tg_dimension_group;
int tg_find_dimension_groups(const tg_shape *from, const tg_shape *to, tg_dimension_group *groups);

bool tg_layout_has_bounds(const tg_layout *layout, const tg_bounds *bounds);

#endif
