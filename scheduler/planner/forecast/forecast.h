/* Forecasts the time of a finished plan's steady step, which is the figure that `tilegrad plan`
 * gives.
 *
 * The search ranks its attempts by a quicker estimate, in which each GPU waits for its released
 * data by itself. The forecast plays a few steps in a row through, as the runtime would under our
 * policy: a GPU that waits holds up the others, copies compete for links, and one step's
 * write-backs run into the next. Like the planner, it is a pure function. */
#ifndef TG_SCHEDULER_PLANNER_FORECAST_FORECAST_H
#define TG_SCHEDULER_PLANNER_FORECAST_FORECAST_H

#include "runtime/ir/plan.h"

/* In seconds. */
typedef struct {
    double step;
    /* The part of the step for which even the busiest GPU stands idle, if memory is short. */
    double stall;
    bool is_played;                  /* and not the search's estimate */
    double work[TG_MAX_OWN_DEVICES]; /* if so; see tg_work_in_forecast */
} tg_forecast;

/* A plan that uses no GPU, or several ranks, keeps the search's estimate. So does one that updates
 * no weights, since nothing says that it will be repeated. If memory runs out here, the result is
 * that estimate too, and an error is raised. */
tg_forecast tg_forecast_of(const tg_plan *plan, const tg_machine *machine);

/* The time of the device's tasks, over all its workers. */
double tg_work_in_forecast(const tg_forecast *forecast, const tg_plan *plan,
                           const tg_machine *machine, int device);

#endif
