/* The tiles that pass along the edges of a plan, in its report and in its drawing. */
#ifndef TG_SCHEDULER_REPORT_PLAN_EDGES_H
#define TG_SCHEDULER_REPORT_PLAN_EDGES_H

#include "runtime/ir/plan.h"

#include <jansson.h>
#include <stdio.h>

/* Adds `tile_list` to the report, and `after_tiles` and `after_bytes` to each task of its
 * `task_list`. `graph` is the one that the plan was made for. */
void tg_add_edge_tiles(const tg_plan *plan, const tg_graph *graph, json_t *report);

/* Writes the edges that end at one of the report's tasks, for Graphviz. */
void tg_draw_edges(const json_t *report, const json_t *task, FILE *out);

#endif
