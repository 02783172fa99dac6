/* What the command line needs to gather a sweep's results and to show them. They are kept as the
 * JSON document that --json prints, whose keys docs/simulation.md lists. */
#ifndef TG_SIMULATION_SWEEP_SWEEP_H
#define TG_SIMULATION_SWEEP_SWEEP_H

#include <jansson.h>
#include <stdio.h>
#include <tilegrad/base.h>

enum { TG_MOST_SWEEPS = 6 };

/* The caller frees it. */
json_t *tg_new_sweep(void);

/* `names` is a list of strings, and `values` a list of lists with a string for each name. */
void tg_add_sweep_axis(json_t *sweep, const json_t *names, const json_t *values);

/* `values` has a string for each name. Points are added in the order of nested loops with the
 * first axis outermost, and count as not run until they are set. */
void tg_add_sweep_point(json_t *sweep, json_t *values);

/* `output` is what `simulate --json` printed. If it has no result, the point is a failure, and this
 * returns false. */
bool tg_set_sweep_result(json_t *sweep, int point, const char *output);
void tg_set_sweep_failure(json_t *sweep, int point, tg_status status, const char *message);

/* Raises the failure of a point as that of the whole sweep. */
void tg_raise_sweep_failure(const json_t *sweep, int point, tg_status status);

/* One line, for a point that was the last of `ended` to end. */
void tg_print_sweep_progress(const json_t *sweep, int point, int ended, FILE *out);

typedef struct {
    bool json;
    const char *csv, *html; /* NULL, or the path of a file to write as well */
} tg_sweep_outputs;

tg_status tg_report_sweep(json_t *sweep, const tg_sweep_outputs *outputs, FILE *out);

/* The cores that the process was given, or 1 after an error. */
int tg_cores_for_sweep(void);

#endif
