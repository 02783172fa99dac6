/* A *layout* says where a value's elements lie. It cuts the value into a grid of boxes, called
 * *cells*, each of which is a strided part of some buffer. A view op only derives one layout from
 * another, which is why it costs no task. */
#ifndef TG_SCHEDULER_PLANNER_CORE_LAYOUT_H
#define TG_SCHEDULER_PLANNER_CORE_LAYOUT_H

#include "runtime/base/arena.h"
#include "runtime/ir/axis_rule.h"
#include "runtime/ir/tiling.h"

/* Where one dimension is cut: `count` + 1 ascending positions from 0 to its extent, with `count`
 * spans between them. */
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
/* Cuts wherever either of the two does. */
tg_bounds tg_bounds_union(tg_arena *arena, tg_bounds a, tg_bounds b);
/* Whether `all` cuts everywhere that `some` does. */
bool tg_bounds_include(tg_bounds all, tg_bounds some);

/* The span that holds a position. */
int64_t tg_span_of(tg_bounds bounds, int64_t position);

/* A layout whose cells have no buffers yet. `bounds` has an entry for each dimension. */
tg_layout *tg_layout_new(tg_arena *arena, const tg_shape *shape, const tg_bounds *bounds);
int64_t tg_cell_count(const tg_layout *layout);
tg_box tg_cell_box(const tg_layout *layout, int64_t cell);
/* The number of the cell that holds a position. Cells are numbered row-major. */
int64_t tg_cell_at(const tg_layout *layout, const int64_t *position);

/* A copy of the cell that holds a position, whose offset is that of the element there. */
tg_cell tg_locate(const tg_layout *layout, const int64_t *position);

/* The strides of a dense array of `dims`, nested as `order` says; row-major if that is NULL. */
void tg_dense_strides(const int64_t *dims, const int8_t *order, int rank, int64_t *strides);

/* Whether each cell has the strides that an operand asks for. */
bool tg_layout_has_strides(const tg_layout *layout, tg_strides strides, const int8_t *order);

/* A reshape falls into groups of consecutive dimensions that have as many elements before as after:
 * [6, 4, 5] to [2, 3, 20] has the groups 6 to 2 x 3, and 4 x 5 to 20. Each group starts with a
 * dimension longer than 1. An empty shape has no groups. */
typedef struct {
    int from_first, from_end;
    int to_first, to_end;
} tg_dimension_group;
/* Fills in up to TG_MAX_RANK groups, and returns their count. */
int tg_find_dimension_groups(const tg_shape *from, const tg_shape *to, tg_dimension_group *groups);

/* Whether the layout is cut exactly there, along every dimension. */
bool tg_layout_has_bounds(const tg_layout *layout, const tg_bounds *bounds);

#endif
