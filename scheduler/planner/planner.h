/* The planner: a pure function from a graph, options and a machine's description to a plan. */
#ifndef TG_SCHEDULER_PLANNER_PLANNER_H
#define TG_SCHEDULER_PLANNER_PLANNER_H

#include "runtime/ir/plan.h"

typedef struct {
    const tg_machine *machine;
    const tg_insertable_ops *insertable;
    int split;
    bool fusion;
    int64_t micro_batch_size; /* 0 leaves it to the planner */
    int64_t max_tile;         /* the rest are for tests; see runtime/base/testing.h */
    uint64_t tiling_seed;
    int tp_groups;
    bool releases_all;
} tg_planner_options;

static inline bool tg_cuts_for_tests(const tg_planner_options *options) {
    return options->max_tile > 0 || options->tiling_seed != 0;
}

/* The quickest plan found that fits the devices' memory or, failing that, the smallest. It has one
 * reference. NULL after raising an error. */
tg_plan *tg_make_plan(const tg_graph *graph, const tg_planner_options *options);

#endif
