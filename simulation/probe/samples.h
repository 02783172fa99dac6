/* Running work on the cores at hand, and timing its kernels and what the runtime adds to them. */
#ifndef TG_SIMULATION_PROBE_SAMPLES_H
#define TG_SIMULATION_PROBE_SAMPLES_H

#include "runtime/base/array.h"
#include "simulation/effort.h"
#include "simulation/probe/exercises.h"

enum { TG_TIMED_STEPS = 5 };

typedef TG_ARRAY(double) tg_times;

/* One timed kernel: the calls that one node made on one tile, as a range of `calls` below. */
typedef struct {
    size_t first_call, end_call;
    double times[TG_TIMED_STEPS];
    double time; /* their median */
} tg_sample;

typedef struct {
    TG_ARRAY(tg_effort) calls;
    TG_ARRAY(tg_sample) kernels;
    const char *reference_ops[TG_REFERENCE_OPS]; /* their names; see tg_record_reference_ops */

    /* The runtime's own seconds. The last two are scaled to a task with the usual number of buffers
     * (tg_buffers_factor). */
    tg_times recording;  /* to record one node */
    tg_times submitting; /* to submit one task */
    tg_times switching;  /* from the end of a worker's task to the start of its next, ready one */
} tg_samples;

/* Makes `samples` empty, but for the reference ops. */
void tg_samples_begin(tg_samples *samples);

/* Trains the exercise on the workers that are running, and adds its timings. `cpu` describes the
 * workers' caches. */
void tg_sample_exercise(const tg_exercise *exercise, const tg_processor *cpu, tg_samples *samples);
void tg_samples_free(tg_samples *samples);

/* Bytes a second that each worker reads and writes, in an array of this size. */
double tg_measure_streaming(int64_t bytes);

/* Sorts the values in place. 0 if there are none. */
double tg_median(double *values, size_t count);

#endif
