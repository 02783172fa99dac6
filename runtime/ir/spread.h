/* Beside GPUs, a rank's cores act as one wide worker. A call that is planned for that worker is
 * *spread*: it is cut into *parts*, along one or two axes of its op's rule, and each core runs one.
 * The call's buffers stay whole, so nothing else in a plan has to know of the parts. The plan fixes
 * the cut, so the bits do not depend on which core runs a part. */
#ifndef TG_RUNTIME_IR_SPREAD_H
#define TG_RUNTIME_IR_SPREAD_H

#include "runtime/ir/plan.h"

enum { TG_SPREAD_AXES = 2, TG_MAX_OPERANDS = TG_MAX_INPUTS + TG_MAX_OUTPUTS };

/* An axis in `count` stretches of nearly equal length, which start at multiples of the grain. */
typedef struct {
    int count;
    int64_t extent;
    int64_t grain;
    /* For each operand, its dimension that has the axis, or TG_WHOLE. A result that lacks the axis
     * has a partial result for each stretch, and those lie `steps` bytes apart. */
    int8_t dimensions[TG_MAX_OPERANDS];
    int64_t steps[TG_MAX_OPERANDS];
} tg_spread_axis;

typedef struct tg_spread {
    tg_spread_axis axes[TG_SPREAD_AXES];
    int first_part;        /* among all the parts of the plan */
    double fork_join_time; /* what the call's predicted time has beyond that of its largest part */
} tg_spread;

/* A part as a call of its own. It points into itself, so it must not be copied. */
typedef struct {
    tg_plan_call call;
    tg_plan_operand operands[TG_MAX_OPERANDS];
    int64_t dims[TG_MAX_OPERANDS][TG_MAX_RANK];
    int64_t origins[TG_MAX_OPERANDS][TG_MAX_RANK];
} tg_call_part;

/* 1 for a call that is not spread. */
static inline int tg_part_count(const tg_plan_call *call) {
    return call->spread ? call->spread->axes[0].count * call->spread->axes[1].count : 1;
}

/* Where a stretch begins. The first is among the longest. */
int64_t tg_start_of_stretch(const tg_spread_axis *axis, int stretch);

/* One part of the call, which is built in `room`. A call that is not spread is its own only part.
 */
const tg_plan_call *tg_part_of_call(const tg_plan_call *call, int part, tg_call_part *room);

/* Whether any of the task's calls is spread. Only cores can run such a task. */
bool tg_is_spread(const tg_plan *plan, const tg_plan_task *task);

#endif
