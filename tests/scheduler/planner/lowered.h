/* What a plan is checked against: its calls as lowering left them, in the order of the graph and
 * with a buffer of its own for every tile. All that the later passes may do is to reorder and group
 * these calls, and to let buffers share memory, without changing what any call reads.
 *
 * The program is linked with --wrap=tg_lower_nodes, so that every plan gets such a copy. */
#ifndef TG_TESTS_SCHEDULER_PLANNER_LOWERED_H
#define TG_TESTS_SCHEDULER_PLANNER_LOWERED_H

#include "scheduler/planner/core/draft.h"

typedef struct {
    const tg_plan_operand *operands; /* the plan's own array, which identifies the call */
    int call;
} call_identity;

typedef struct {
    const tg_plan *plan;
    int call_count;
    tg_plan_call *calls;       /* whose operands name buffers */
    call_identity *identities; /* sorted */
    int buffer_count;
    tg_draft_buffer *buffers;
    int **output_buffers; /* for each tile of each of the plan's outputs */
} lowered_plan;

/* It lives as long as the plan, which must be among the last thousand that were attempted. */
const lowered_plan *lowered_plan_of(const tg_plan *plan);

/* The number that one of the plan's calls had after lowering. */
int lowered_number_of(const lowered_plan *lowered, const tg_plan_call *call);

static inline int operand_count(const tg_plan_call *call) {
    return call->input_count + call->output_count;
}

/* The number of the last call that runs at the same time as call `c`, in one launch. */
static inline int last_in_launch(const tg_plan *plan, int c) {
    const tg_plan_call *call = &plan->calls[c];
    return call->calls_in_launch > 0 ? c - call->place_in_launch + call->calls_in_launch - 1 : c;
}

#endif
