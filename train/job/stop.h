/* When a job must stop before its run is finished: on a signal, or as its time runs out. */
#ifndef TG_TRAIN_JOB_STOP_H
#define TG_TRAIN_JOB_STOP_H

#include <tilegrad/base.h>

/* Blocks or unblocks the stop signals: those by which a terminal, a scheduler or a resource limit
 * ends a process. One that comes while they are blocked is delivered afterwards. */
void tg_hold_stop_signals(bool holds);

/* From now on a stop signal does not end the process, but is recorded for tg_stop_signal.
 * --time-limit counts from this call too. */
void tg_catch_stop_signals(void);

/* Start-up may take minutes, and has nothing to save. So until this is called again with NULL, a
 * stop signal calls `quit` from its handler. If one has come already, `quit` is called now. */
void tg_quit_on_stop_signal(void (*quit)(int signal));

/* The first stop signal that came, or 0. */
int tg_stop_signal(void);
const char *tg_signal_name(int signal);

/* When the job's time is up, on the clock of tg_seconds_now. `limit` is in seconds; if it is 0,
 * SLURM_JOB_END_TIME counts. INFINITY if the limit is negative, or if neither gives a time. */
double tg_job_deadline(int64_t limit);

/* The earliest that `ulimit -t` can end the process, which it does with SIGKILL and no warning. The
 * answer moves later while some cores are idle. */
double tg_processor_deadline(void);

#endif
