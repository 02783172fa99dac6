/* Checks of a whole plan. Each works its answer out from the plan's calls and moves, and uses none
 * of the dependencies, lifetimes or occupancies that the planner has kept. A check returns NULL, or
 * else describes the first fault that it finds, in text that lasts until the next check. */
#ifndef TG_TESTS_SCHEDULER_PLANNER_CHECKER_H
#define TG_TESTS_SCHEDULER_PLANNER_CHECKER_H

#include "runtime/ir/plan.h"

/* Every byte that a call reads, and every byte of an output, comes from the write that it came from
 * after lowering. Every operand lies within its slot or its task's scratch memory. */
const char *check_reads(const tg_plan *plan);

/* No two buffers share a byte between the first and the last use of either. */
const char *check_overlaps(const tg_plan *plan);

/* No task is predicted to start before its inputs are written, or while all its device's workers
 * are busy, or to end after the plan does. */
const char *check_times(const tg_plan *plan, const tg_machine *machine);

/* When the plan is replayed again and again, the moves bring each GPU what its tasks read and never
 * lose a content that is still needed, and no memory holds more than the plan states. */
const char *check_memories(const tg_plan *plan, const tg_machine *machine);

/* All of them. */
const char *check_plan(const tg_plan *plan, const tg_machine *machine);

/* For the checks themselves. */
const char *fault(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
