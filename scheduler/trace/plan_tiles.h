/* Names for what a plan's buffers hold. A slot holds one tile after another, and a tile that is
 * updated in place counts as a new one, so each has a single writer. */
#ifndef TG_SCHEDULER_TRACE_PLAN_TILES_H
#define TG_SCHEDULER_TRACE_PLAN_TILES_H

#include "scheduler/trace/descriptions.h"

typedef struct {
    const char *module; /* NULL if it has none */
    tg_role role;       /* of the weight or state that it is, or that it is a copy of */
    /* The call that wrote it last, and which of that call's results it is. NULL for an input of the
     * plan, and for a weight or state that is updated in place. */
    const tg_plan_call *call;
    int result;
    int members; /* above 1 for a bundle of small tiles, which is named after its first */
    tg_kernel_tile box;
    int64_t bytes;
} tg_plan_tile;

typedef struct {
    int count;
    tg_plan_tile *tiles;
    int *of_input;     /* by slot: the tile that an input's slot starts with */
    int *first_access; /* by task: where its accesses start in the next list */
    int *written;      /* for each access that writes, the tile that it leaves */
} tg_plan_tiles;

/* `graph` is the one that the plan was made for. The tiles point into the plan, and must be freed
 * in any case. False if memory has run out; no error is raised. */
bool tg_find_plan_tiles(const tg_plan *plan, const tg_graph *graph, tg_plan_tiles *found);
void tg_plan_tiles_free(tg_plan_tiles *found);

static inline int tg_written_tile(const tg_plan_tiles *found, int task, int access) {
    return found->written[found->first_access[task] + access];
}

/* What the tile is a part of, as in "blocks.0.mlp: parameter" or "head: matmul (backward)". */
tg_short_text tg_value_name(const tg_plan_tile *tile);

#endif
