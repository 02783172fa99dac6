/* Which of a simulation's steps are measured, and the report on them. */
#ifndef TG_SIMULATION_STEPS_H
#define TG_SIMULATION_STEPS_H

#include "runtime/ir/plan.h"

/* Called for each graph that the present step realizes, to add its figures to the report. */
void tg_note_plan(const tg_graph *graph, tg_plan *plan);

/* Traces all that is submitted from now on, for tg_report_simulation. */
void tg_begin_simulations_trace(void);

#endif
