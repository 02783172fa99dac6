/* The start of a trace: its version, the machine, and the names of the workers' tracks. */
#ifndef TG_SCHEDULER_TRACE_HEADER_H
#define TG_SCHEDULER_TRACE_HEADER_H

#include "scheduler/trace/descriptions.h"
#include "scheduler/trace/text_buffer.h"

/* Appends the header, and the start of the list of events with the tracks' names in it. The
 * graph lock must not be held. */
void tg_put_trace_header(tg_text_buffer *text);

/* Appends the event that names a track, with its leading comma. */
void tg_put_track_name(tg_text_buffer *text, int group, int track, const char *name);

/* The name of a StarPU memory node: "host", "cuda 0" and so on. */
tg_short_text tg_memory_name(unsigned node);

/* A trace numbers the workers of rank 0 first, then those of rank 1, and so on. Only rank 0,
 * which writes the trace, may ask for a worker's device by such a number. */
int tg_first_worker_of(int rank);
int tg_device_of_traced_worker(int worker);

#endif
