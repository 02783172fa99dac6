/* A trace in version 1.3 of the Paje format, for ViTE and pajeng. docs/traces.md lists what it
 * has. */
#ifndef TG_SCHEDULER_REPORT_EXPORT_PAJE_H
#define TG_SCHEDULER_REPORT_EXPORT_PAJE_H

#include "scheduler/report/reader/trace.h"

#include <stdio.h>

/* Allocates from the trace's arena. */
void tg_write_paje(tg_trace *trace, FILE *out);

#endif
