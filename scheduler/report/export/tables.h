/* A trace as tables of comma-separated values, by RFC 4180. docs/traces.md lists their columns. */
#ifndef TG_SCHEDULER_REPORT_EXPORT_TABLES_H
#define TG_SCHEDULER_REPORT_EXPORT_TABLES_H

#include "scheduler/report/reader/trace.h"

#include <stdio.h>

typedef struct {
    const char *file;
    /* The table's first line. The first part tells a file that may be replaced, so a new column
     * goes into the second. */
    const char *first_columns;
    const char *other_columns;
    /* Allocates from the trace's arena. */
    void (*write_rows)(tg_trace *trace, FILE *out);
} tg_trace_table;

/* The last has no `file`. */
extern const tg_trace_table tg_trace_tables[];

#endif
