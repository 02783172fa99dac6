/* The placement that tg_init was given, from then until tg_shutdown. The planner applies it to the
 * plans that it is for (scheduler/planner/placed_plan.h), and the policy `pinned` carries those
 * out. A run has other plans too, such as its first step's, so this module watches them all and
 * refuses a run that the placement would not bear on. */
#ifndef TG_SCHEDULER_PLACEMENT_FOLLOW_H
#define TG_SCHEDULER_PLACEMENT_FOLLOW_H

#include "scheduler/planner/core/options.h"

/* Reads the file, finds its workers in the options' machine, and adds it to the options. With a
 * NULL path it does nothing. */
tg_status tg_placement_start(const char *path, tg_planner_options *options);

/* Also after a start that failed. */
void tg_placement_stop(void);

/* A hash of what was read, by which ranks tell that they have the same. */
uint64_t tg_placement_fingerprint(void);

/* The tg_plan_source while there is a placement: tg_cached_plan, unless it refuses the run. */
tg_plan *tg_watched_plan(const tg_graph *graph);

#endif
