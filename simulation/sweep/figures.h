/* A simulation's result as one flat object, and the means of those over the seeds. Keys are taken
 * as they come, so a new figure of `simulate --json` reaches the CSV and the page by itself. */
#ifndef TG_SIMULATION_SWEEP_FIGURES_H
#define TG_SIMULATION_SWEEP_FIGURES_H

#include <jansson.h>
#include <stdbool.h>

/* A new list with an object for each point, which is empty without a result. A key is a path, as in
 * "steps.count" or "losses.transfers.ms". A loss that only other points have is 0. */
json_t *tg_flat_results(const json_t *sweep);

/* The axis that has the seed alone, or -1. */
int tg_seed_axis(const json_t *sweep);

/* A new list with a row for each combination of all axes but `averaged`, which may be -1. A row has
 * the `values`, and their `places` on each axis; how many `runs` succeeded; the `status` and
 * `error` of the first that did not; and the `figures`' means, with their standard `deviations`. */
json_t *tg_sweep_rows(const json_t *sweep, int averaged);

#endif
