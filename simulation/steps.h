/* Which of a simulation's steps are measured, and the report on them. */
#ifndef TG_SIMULATION_STEPS_H
#define TG_SIMULATION_STEPS_H

#include "runtime/ir/plan.h"

/* The present step has come to this graph and its plan. */
void tg_note_plan(const tg_graph *graph, const tg_plan *plan);

#endif
