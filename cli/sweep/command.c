/* A sweep first checks its names and values, then simulates every point, and then reports. Results
 * are kept by their point's number, so the order in which they come makes no difference. */
#include "cli/sweep/command.h"

#include <errno.h>
#include <libgen.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "cli/outputs.h"
#include "cli/sweep/children.h"
#include "cli/sweep/grid.h"
#include "io/file.h"
#include "io/paths.h"
#include "io/support.h"
#include "simulation/sweep/sweep.h"

typedef enum { UNCHECKED, ACCEPTED, REFUSED } verdict;

typedef struct {
    const tg_arguments *arguments;
    tg_grid grid;
    json_t *results;
    int jobs;
    int interruption; /* a signal, or 0 */
    int ended, succeeded;
    bool needs_only_one; /* of the points that are being checked */
    int queue[TG_MOST_POINTS];
    struct {
        verdict verdict;
        tg_status refusal;
    } points[TG_MOST_POINTS];
} sweep;

static void describe(void *context, int point, json_t **flags, json_t **variables) {
    const sweep *self = context;
    *flags = tg_flags_at(&self->grid, self->arguments, point);
    *variables = tg_variables_at(&self->grid, point);
}

static void run_queue(sweep *self, tg_sweep_role role, int count,
                      bool (*ended)(void *, int, const tg_child_outcome *)) {
    tg_children children = {role, self->jobs, self, describe, ended};
    if (!self->interruption && tg_error() == TG_OK)
        self->interruption = tg_run_children(&children, self->queue, count);
}

static bool note_check(void *context, int point, const tg_child_outcome *outcome) {
    sweep *self = context;
    /* That a point does not fit is a result, and no mistake. */
    bool is_accepted = outcome->status == TG_OK || outcome->status == TG_ERROR_MEMORY;
    self->points[point].verdict = is_accepted ? ACCEPTED : REFUSED;
    self->points[point].refusal = outcome->status;
    if (!is_accepted) tg_set_sweep_failure(self->results, point, outcome->status, outcome->message);
    return !(is_accepted && self->needs_only_one);
}

/* Puts in the queue the points that have one value and one verdict, and returns their count. */
static int queue_points(sweep *self, int axis, int place, verdict wanted) {
    int count = 0;
    for (int point = 0; point < self->grid.point_count; point++)
        if (self->points[point].verdict == wanted &&
            tg_value_place(&self->grid, point, axis) == place)
            self->queue[count++] = point;
    return count;
}

/* The grid's diagonal has every value of every axis, so without a mistake nothing else is checked.
 */
static void check_diagonal(sweep *self) {
    int longest = 0;
    for (int a = 0; a < self->grid.axis_count; a++)
        if (tg_value_count(&self->grid, a) > longest) longest = tg_value_count(&self->grid, a);
    for (int d = 0; d < longest; d++) {
        self->queue[d] = 0;
        for (int a = 0; a < self->grid.axis_count; a++) {
            int count = tg_value_count(&self->grid, a);
            self->queue[d] = self->queue[d] * count + d % count;
        }
    }
    run_queue(self, TG_ROLE_CHECK, longest, note_check);
}

/* Only a simulator can tell whether there is such a model or policy, so each value is tried in one.
 * A value is a mistake if it is refused in every combination. If it is refused only in some, as 8
 * GPUs are on the smaller of two machines, those are rows that say so. */
static void check_values(sweep *self) {
    check_diagonal(self);
    self->needs_only_one = true;
    for (int axis = 0; axis < self->grid.axis_count; axis++)
        for (int place = 0; place < tg_value_count(&self->grid, axis); place++) {
            if (queue_points(self, axis, place, ACCEPTED) > 0) continue;
            run_queue(self, TG_ROLE_CHECK, queue_points(self, axis, place, UNCHECKED), note_check);
            if (self->interruption || tg_error() != TG_OK) return;
            if (queue_points(self, axis, place, ACCEPTED) > 0) continue;
            queue_points(self, axis, place, REFUSED);
            tg_raise_sweep_failure(self->results, self->queue[0],
                                   self->points[self->queue[0]].refusal);
            return;
        }
}

static bool note_result(void *context, int point, const tg_child_outcome *outcome) {
    sweep *self = context;
    if (outcome->status != TG_OK)
        tg_set_sweep_failure(self->results, point, outcome->status, outcome->message);
    else
        self->succeeded += tg_set_sweep_result(self->results, point, outcome->output);
    tg_print_sweep_progress(self->results, point, ++self->ended, stderr);
    return true;
}

static json_t *new_results(const tg_grid *grid) {
    json_t *results = tg_new_sweep();
    for (int a = 0; a < grid->axis_count; a++)
        tg_add_sweep_axis(results, grid->axes[a].names, grid->axes[a].values);
    for (int point = 0; point < grid->point_count; point++) {
        json_t *values = tg_values_at(grid, point);
        tg_add_sweep_point(results, values);
        json_decref(values);
    }
    return results;
}

static void check_and_simulate(sweep *self) {
    const tg_arguments *arguments = self->arguments;
    int count = self->grid.point_count;
    self->jobs = arguments->sweep.jobs > 0 ? arguments->sweep.jobs : tg_cores_for_sweep();
    if (self->jobs > count) self->jobs = count;
    self->results = new_results(&self->grid);
    check_values(self);
    if (self->interruption || tg_error() != TG_OK) return;

    fprintf(stderr, "%d simulation%s, %d at a time\n", count, count == 1 ? "" : "s", self->jobs);
    for (int point = 0; point < count; point++) self->queue[point] = point;
    run_queue(self, TG_ROLE_SIMULATE, count, note_result);
    if (self->interruption) fprintf(stderr, "stopped after %d of %d\n", self->ended, count);
    /* A sweep that was stopped with nothing to show leaves an earlier one's files as they are. */
    if (tg_error() != TG_OK || (self->interruption && self->succeeded == 0)) return;
    tg_sweep_outputs outputs = {arguments->json, arguments->sweep.csv, arguments->report.html};
    if (tg_report_sweep(self->results, &outputs, stdout) == TG_OK && self->succeeded == 0)
        tg_raise(TG_ERROR_DEVICE, "none of the simulations succeeded");
}

/* The files are written only at the end, which may be hours away. */
static void check_can_be_written(const char *path) {
    char *copy = path ? tg_text("%s", path) : NULL;
    if (!copy) return;
    if (tg_is_folder(path))
        tg_raise(TG_ERROR_IO, "%s is a folder; name a file", path);
    else if (access(path, W_OK) != 0 &&
             (errno != ENOENT || access(dirname(copy), W_OK | X_OK) != 0))
        tg_raise_errno("write", path);
    free(copy);
}

static tg_status check_outputs(const tg_arguments *arguments) {
    const char *csv = arguments->sweep.csv, *html = arguments->report.html;
    if (csv && html && (tg_is_same_file(csv, html) || tg_is_within(csv, html)))
        tg_raise(TG_ERROR_ARGUMENT, "--csv and --html both name %s", html);
    check_can_be_written(csv);
    check_can_be_written(html);
    return tg_error() == TG_OK ? tg_check_outputs(arguments) : tg_error();
}

void tg_command_sweep(const tg_arguments *arguments) {
    sweep *self = tg_zeroed(1, sizeof *self);
    if (!self) return;
    self->arguments = arguments;
    if (tg_read_grid(arguments, &self->grid) == TG_OK && check_outputs(arguments) == TG_OK)
        check_and_simulate(self);
    int interruption = self->interruption;
    json_decref(self->results);
    tg_free_grid(&self->grid);
    free(self);
    /* A shell ends its loop only if the command died by the signal. */
    if (interruption && tg_error() == TG_OK) {
        fflush(stdout);
        raise(interruption);
    }
}
