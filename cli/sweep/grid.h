/* The combinations of a sweep. Each --sweep is an axis, and a point has one value of each. Points
 * are numbered as nested loops would meet them, with the first axis outermost. */
#ifndef TG_CLI_SWEEP_GRID_H
#define TG_CLI_SWEEP_GRID_H

#include <jansson.h>

#include "cli/flags.h"

enum { TG_MOST_POINTS = 4096, TG_MOST_TIED_NAMES = 8 };

/* The value that leaves a flag out, a field as the file has it, or a variable unset. */
#define TG_DEFAULT_VALUE "default"

typedef enum { TG_SWEPT_FLAG, TG_SWEPT_SWITCH, TG_SWEPT_FIELD, TG_SWEPT_VARIABLE } tg_swept_kind;

/* Several names may be tied, so that they change together. */
typedef struct {
    json_t *names; /* a list of strings; a flag's has no dashes before it */
    tg_swept_kind kinds[TG_MOST_TIED_NAMES];
    json_t *values; /* for each value, a list with a string for each name */
} tg_axis;

typedef struct {
    int axis_count;
    tg_axis axes[TG_MOST_SWEEPS];
    int point_count;
} tg_grid;

/* Checks the names, and what can be told of the values without a simulator. Free the grid after an
 * error too. */
tg_status tg_read_grid(const tg_arguments *arguments, tg_grid *grid);
void tg_free_grid(tg_grid *grid);

static inline int tg_value_count(const tg_grid *grid, int axis) {
    return (int)json_array_size(grid->axes[axis].values);
}

/* The place, among an axis's values, of the one that a point has. */
int tg_value_place(const tg_grid *grid, int point, int axis);

/* A new object with the point's value of each name. */
json_t *tg_values_at(const tg_grid *grid, int point);

/* New lists of strings for the single simulation of a point: its flags, and its variables as
 * NAME=VALUE, or as NAME alone for one to unset. A swept name replaces the flag that was given. */
json_t *tg_flags_at(const tg_grid *grid, const tg_arguments *arguments, int point);
json_t *tg_variables_at(const tg_grid *grid, int point);

#endif
