/* Gets graphs and plans from ordinary calls of the library, without starting a worker. The calls
 * are only noted, as between tg_plan_begin and tg_plan_end, and their graph goes to tg_make_plan.
 */
#ifndef TG_TESTS_SCHEDULER_PLANNER_PLANNING_H
#define TG_TESTS_SCHEDULER_PLANNER_PLANNING_H

#include "nn/models/model.h"
#include "runtime/api/prepared.h"
#include "scheduler/planner/planner.h"
#include "tests/scheduler/planner/machines.h"
#include "tests/support/suite.h"

/* As tg_init sets them if it is given no options. */
tg_planner_options default_options(const tg_machine *machine);

/* In place of tg_plan_end. The result has the graph in `steady.graph`, and in `plan` what a loop
 * would replay once the weights have the tiling that their updates give them. The caller frees it.
 */
tg_prepared_plan *end_plan(const tg_planner_options *options, tg_tensor *const *results,
                           size_t count);

typedef struct {
    tg_model *model;
    tg_shape samples; /* of one batch; token ids if the model is a language model */
    tg_optimizer_options optimizer;
} training_step;

/* The same for the loss, the gradients and the update of one step. */
tg_prepared_plan *plan_step(const training_step *step, const tg_planner_options *options);

/* Whether the peaks that the plan states are within the machine's limits. */
bool fits(const tg_plan *plan, const tg_machine *machine);

/* Of any one device. */
int64_t highest_peak(const tg_plan *plan);

#endif
