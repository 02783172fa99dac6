/* Simulating a user's program, in place of the command's own training. */
#ifndef TG_SIMULATION_PROGRAM_H
#define TG_SIMULATION_PROGRAM_H

#include "runtime/ir/plan.h"

/* Called, with the graph lock held, for each graph that is realized. */
void tg_note_programs_plan(const tg_graph *graph, tg_plan *plan);

#endif
