/* When a job must stop before its run is finished: on a signal, or as its time runs out. */
#ifndef TG_TRAIN_JOB_STOP_H
#define TG_TRAIN_JOB_STOP_H

#include <tilegrad/base.h>

/* Keeps waiting, or lets through, the signals by which a terminal, a scheduler or a limit ends a
 * process. */
void tg_hold_stop_signals(bool holds);

/* From now on those signals are only noted. The time limit counts from this call too. */
void tg_catch_stop_signals(void);

/* Start-up may take minutes, and has nothing to save. So until this is set to NULL, a signal calls
 * `quit` from its handler; one that has come already calls it now. */
void tg_quit_on_stop_signal(void (*quit)(int signal));

/* The first that came, or 0. */
int tg_stop_signal(void);
const char *tg_signal_name(int signal);

/* When the job ends, as tg_seconds_now counts: by a limit in seconds or, if that is 0, by Slurm's
 * word. INFINITY if the limit is negative, or if neither says. */
double tg_job_deadline(int64_t limit);

/* The earliest that `ulimit -t` can end the process, which it does with SIGKILL and no warning. The
 * answer moves later while some cores are idle. */
double tg_processor_deadline(void);

#endif
