/* Writes a trace in the formats of other tools. Errors are raised. */
#ifndef TG_SCHEDULER_REPORT_EXPORT_FILES_H
#define TG_SCHEDULER_REPORT_EXPORT_FILES_H

#include "scheduler/report/reader/trace.h"

/* `folder` is made if need be. */
void tg_export_csv(tg_trace *trace, const char *folder);
void tg_export_paje(tg_trace *trace, const char *path);

#endif
