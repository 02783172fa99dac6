/* One attempt at a plan. planner.c makes several, each with another strategy, and keeps the best.
 * The passes talk to each other only through the draft (core/draft.h). Each has a folder, whose
 * header of the same name says what the pass takes and what it leaves. */
#ifndef TG_SCHEDULER_PLANNER_ATTEMPT_H
#define TG_SCHEDULER_PLANNER_ATTEMPT_H

#include "scheduler/planner/core/draft.h"

/* In the order in which they run. */
typedef enum {
    TG_PASS_REWRITE,   /* graph -> graph: fusion, activation checkpointing, the order of nodes */
    TG_PASS_PARTITION, /* how each axis is cut: micro-batches, data and tensor parallelism */
    TG_PASS_LOWER,     /* nodes -> tile ops over buffers, with the copies and sums that they need */
    TG_PASS_SCHEDULE,  /* tile ops -> tasks, each with a predicted start */
    TG_PASS_MEMORY     /* buffers -> memory; what each GPU releases and fetches */
} tg_pass;

/* The draft has been through tg_load_graph and all the passes before this one. Tests call this to
 * look at a draft between two passes. */
void tg_run_pass(tg_draft *draft, tg_pass pass);

typedef struct {
    tg_plan *plan; /* with one reference; NULL after raising an error */
    /* Some weight is stored with another tiling than its update gives it. If the strategy has
     * `assumes_steady_tiling`, the plan is then only good for comparing, and cannot be replayed. */
    bool needs_retiling;
    /* With these two, the passes would make the same tasks again. */
    tg_strategy strategy;
    bool needs_short_tasks;
    bool suits_task_parallelism; /* of the graph; see partition/partition.h */
    tg_homes homes;
} tg_attempt;

/* Runs all the passes. The plan that comes out need not fit in the devices' memory. */
tg_attempt tg_attempt_plan(const tg_graph *graph, const tg_planner_options *options,
                           tg_strategy strategy);

/* Makes an attempt's tasks again, and gives them a placement's workers and order before their
 * memory is assigned. The plan has one reference, and is NULL after raising an error. */
tg_plan *tg_repeat_attempt(const tg_graph *graph, const tg_planner_options *options,
                           const tg_attempt *attempt, const tg_placement *placement);

#endif
