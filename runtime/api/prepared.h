/* A prepared plan is a graph without data, and the tensors at its two ends. To execute it is to
 * make that graph's nodes on the inputs' values and realize them. So it finds its tasks in the plan
 * cache, and updates in place whenever ordinary code would. */
#ifndef TG_RUNTIME_API_PREPARED_H
#define TG_RUNTIME_API_PREPARED_H

#include "runtime/graph/capture.h"
#include "runtime/ir/plan.h"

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
};

#endif
