/* The files that traces, reports and measurements are written to. A slip on the command line must
 * not cost the user a file, so each replaces only an earlier one of its own kind. */
#ifndef TG_SCHEDULER_TRACE_OUTPUT_FILES_H
#define TG_SCHEDULER_TRACE_OUTPUT_FILES_H

#include <tilegrad/base.h>

typedef enum {
    TG_OUTPUT_TRACE,
    TG_OUTPUT_PAJE,
    TG_OUTPUT_PAGE,
    TG_OUTPUT_GRAPH,
    TG_OUTPUT_MACHINE,
    TG_OUTPUT_SWEEP_TABLE,
    TG_OUTPUT_SWEEP_PAGE,
    TG_OUTPUT_RUNS_PAGE,
    TG_OUTPUT_PLACEMENT
} tg_output_kind;

/* Raises TG_ERROR_IO if `path` leads to a file that holds anything else. An empty file, a pipe and
 * a device have nothing to lose. */
tg_status tg_check_output(const char *path, tg_output_kind kind);

/* The same for a table of a trace, which is known by the names of its first columns. */
tg_status tg_check_table(const char *path, const char *first_columns);

#endif
