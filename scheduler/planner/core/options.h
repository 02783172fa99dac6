/* What the planner is told besides the graph. They are fixed from tg_init on. */
#ifndef TG_SCHEDULER_PLANNER_CORE_OPTIONS_H
#define TG_SCHEDULER_PLANNER_CORE_OPTIONS_H

#include "runtime/ir/plan.h"
#include "scheduler/planner/core/placement.h"

typedef struct {
    const tg_machine *machine;
    const tg_insertable_ops *insertable; /* the copies and sums that the planner may add */
    int split;                           /* --split; 0 leaves the count of tiles to the planner */
    bool fusion;                         /* false under --no-fusion */
    int64_t micro_batch_size;            /* --micro-batch; 0 leaves it to the planner */
    /* --placement, for some of the plans. They may move tasks to unlike devices only if placement
     * is free. */
    const tg_placement *placements;
    int placement_count;
    bool free_placement;

    /* Switches for tests, which runtime/base/testing.h explains. */
    int64_t max_tile;
    uint64_t tiling_seed;
    int tp_groups;
    bool releases_all;
    bool updates_on_host;
    bool slices_any_graph;
    bool spreads_all;
} tg_planner_options;

/* Whether a test has asked for a tiling of its own, in place of the planner's. */
static inline bool tg_cuts_for_tests(const tg_planner_options *options) {
    return options->max_tile > 0 || options->tiling_seed != 0;
}

#endif
