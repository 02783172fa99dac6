/* A prepared plan is a graph without data, and the tensors at its two ends. To execute it is to
 * make that graph's nodes on the inputs' values and realize them. So it finds its tasks in the plan
 * cache, and updates in place whenever ordinary code would. */
#ifndef TG_RUNTIME_API_PREPARED_H
#define TG_RUNTIME_API_PREPARED_H

#include "runtime/api/memory_verdict.h"
#include "runtime/graph/capture.h"

#include <tilegrad/plan.h>

/* An input or a result of the plan. */
typedef struct {
    tg_tensor *tensor;
    int value;        /* in the graph */
    tg_tiling tiling; /* of an input */
    int result;       /* of an input: the result that is the same tensor, or -1 */
} tg_plan_end_point;

struct tg_prepared_plan {
    tg_capture noted; /* as it was recorded; only its graph and args stay valid */
    TG_ARRAY(tg_plan_end_point) inputs;
    TG_ARRAY(tg_plan_end_point) results;
    const char *unrepeatable; /* as tg_note_unrepeatable was told, or NULL */
    bool has_executed;

    tg_capture steady; /* the graph as an execution hands it to the planner */
    tg_plan *plan;     /* the planner's answer */
    TG_ARRAY(int64_t) buffer_bytes;

    /* The same for the steps that a loop takes before it is steady. They also make the weights, or
     * copy them into the tiles that their updates give them. */
    int early_count;
    tg_capture early[TG_MOST_GRAPHS_OF_JOB - 1];
    tg_plan *early_plans[TG_MOST_GRAPHS_OF_JOB - 1];
};

/* The early steps and the steady one, with their saves. It lasts as long as the prepared plan. */
tg_planned_work tg_work_of_loop(const tg_prepared_plan *prepared);

/* The verdict that tg_plan_check_memory raises. */
tg_memory_verdict tg_judge_loop(const tg_prepared_plan *prepared);

#endif
