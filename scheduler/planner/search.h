/* The state of a search among strategies, which planner.c and memory_search.c share: the best
 * attempt so far, and what is remembered of the others. */
#ifndef TG_SCHEDULER_PLANNER_SEARCH_H
#define TG_SCHEDULER_PLANNER_SEARCH_H

#include "scheduler/planner/attempt.h"

#define TG_MOST_MESH_SHAPES 32

/* A gain of less than this share of a step is not worth another attempt, nor giving up an earlier
 * and simpler plan. */
#define TG_NEGLIGIBLE 0.01

/* What is remembered of an attempt after its plan has been freed. */
typedef struct {
    double fullness;
    double duration;
    double unstalled; /* the duration without the waits for released data */
    double work;      /* the kernels' time, over all workers and without their launches */
    double busiest_gpu, busiest_cores; /* the seconds for which each has tasks */
    int64_t batch;
    bool has_samples;
    int64_t micro_batches;
    int tp_groups;
    int workers;
    tg_homes homes;
    bool has_won; /* it was the best so far */
} tg_verdict;

typedef struct {
    const tg_graph *graph;
    const tg_planner_options *options;
    bool assumes_steady_tiling;
    bool trains;     /* the graph has a backward pass */
    bool has_failed; /* an attempt has raised an error, so no more are made */
    tg_attempt best;
    int mesh_shape_count;
    tg_mesh_shape mesh_shapes[TG_MOST_MESH_SHAPES];
    tg_verdict verdicts[TG_MOST_MESH_SHAPES]; /* of each shape's plain strategy */
    int quickest;                             /* of the mesh shapes, if memory were no limit */
} tg_search;

/* The peak of the fullest memory, as a share of its limit. The plan fits if this is at most 1. */
double tg_fullness(const tg_plan *plan, const tg_machine *machine);

bool tg_best_fits(const tg_search *search);

/* A strategy that gives up no time for memory, beyond the micro-batches that the user asks for. */
tg_strategy tg_plain_strategy(const tg_search *search, tg_mesh_shape mesh_shape);

/* Makes an attempt, which replaces the best one if both fit and it is quicker by `least_gain`, as a
 * share of the step. Unless both fit, the smaller wins. */
tg_verdict tg_try_for_gain(tg_search *search, tg_strategy strategy, double least_gain);

static inline tg_verdict tg_try_strategy(tg_search *search, tg_strategy strategy) {
    return tg_try_for_gain(search, strategy, TG_NEGLIGIBLE);
}

#endif
