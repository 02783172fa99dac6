/* Running work on the cores at hand, and timing its kernels and what the runtime adds to them. */
#ifndef TG_SIMULATION_PROBE_SAMPLES_H
#define TG_SIMULATION_PROBE_SAMPLES_H

#include "runtime/base/array.h"
#include "simulation/effort.h"
#include "simulation/probe/exercises.h"

enum { TG_TIMED_STEPS = 5 };

typedef TG_ARRAY(double) tg_times;

/* A kernel, which is some of the calls. */
typedef struct {
    size_t first_call, end_call;
    double times[TG_TIMED_STEPS];
    double time; /* their median */
} tg_sample;

typedef struct {
    TG_ARRAY(tg_effort) calls;
    TG_ARRAY(tg_sample) kernels;
    tg_times recording;  /* per node */
    tg_times submitting; /* per task with the usual number of buffers, as is... */
    tg_times switching;  /* ...the time from the end of one to the start of the next */
} tg_samples;

/* Adds the exercise's steps, on the workers that are running. `cpu` gives their caches. */
void tg_sample_exercise(const tg_exercise *exercise, const tg_processor *cpu, tg_samples *samples);
void tg_samples_free(tg_samples *samples);

/* Bytes a second that each worker reads and writes, in an array of this size. */
double tg_measure_streaming(int64_t bytes);

/* It sorts them. 0 for none. */
double tg_median(double *values, size_t count);

#endif
