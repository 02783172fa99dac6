/* The start of a trace: its version, the machine, and the names of the workers' tracks. */
#ifndef TG_SCHEDULER_TRACE_HEADER_H
#define TG_SCHEDULER_TRACE_HEADER_H

#include "scheduler/trace/descriptions.h"
#include "scheduler/trace/text_buffer.h"

/* Leaves the list of events open, with some in it. */
void tg_put_trace_header(tg_text_buffer *text);

/* An event, with its leading comma. */
void tg_put_track_name(tg_text_buffer *text, int group, int track, const char *name);

/* Of a StarPU memory node: "host", "cuda 0" and so on. */
tg_short_text tg_memory_name(unsigned node);

/* A trace numbers the workers of all ranks in turn. The second is for rank 0, which writes it. */
int tg_first_worker_of(int rank);
int tg_device_of_traced_worker(int worker);

#endif
