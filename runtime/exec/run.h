/* A run is one replay of a plan: its slots bound to buffers, and its tasks given to StarPU. */
#ifndef TG_RUNTIME_EXEC_RUN_H
#define TG_RUNTIME_EXEC_RUN_H

#include "runtime/graph/capture.h"
#include "runtime/platform/gpu/clock.h"
#include "runtime/platform/outcome.h"

typedef struct tg_run tg_run;

/* The argument of each StarPU task that we submit. Times are tg_now's, and only taken if the run is
 * observed. */
typedef struct {
    tg_run *run;
    const tg_plan_task *task;
    int64_t sequence; /* counts all tasks in the order of submission */
    int worker;       /* StarPU's id of the one that ran it */
    double launched;  /* when its codelet began; this one is always taken */
    double submitted;
    double ready;
    tg_stamp started;
    double ended; /* when the host knew of it */
} tg_submitted;

/* Hears of each run that was submitted while it was set, once that run is over. */
typedef struct {
    void (*finished)(tg_run *run);
    void (*submitted)(void); /* optional; the ranks have just met */
    int64_t step;
} tg_run_observer;

struct tg_run {
    int64_t number;
    tg_plan *plan;
    tg_outcome *outcome;
    tg_arg *args;
    tg_run_observer observer;
    bool is_kept; /* by the observer, which must then call tg_run_free */
    /* If it is observed: when each kernel ended, by the number of its last call... */
    tg_stamp *call_ends;
    const void **buffers;  /* ...and the identity of each slot's buffer */
    atomic_int unfinished; /* this rank's tasks and messages */
    tg_submitted tasks[];
};

bool tg_runs_start(void);
void tg_runs_stop(void);

/* Whether StarPU may have data to move: for a task, or for a thread that waits to touch a tile. */
bool tg_transfers_are_possible(void);
void tg_note_host_waiting(int change);

/* From any thread: one of the run's tasks or messages has ended. */
void tg_note_progress(tg_run *run);

/* Takes the graph lock at a moment when another run may be submitted. */
void tg_lock_for_submitting(void);

/* The rest need the graph lock. */

/* Submits the plan of this capture, and gives the values that it keeps their tiles. */
tg_status tg_submit(tg_plan *plan, const tg_capture *capture);

/* Runs are numbered from 1. The first lets go of the lock while it sleeps. */
void tg_wait_for_run(int64_t number);
int64_t tg_last_run(void);

void tg_run_free(tg_run *run);

/* Waits for every run. */
void tg_finish_runs(void);

/* Runs up to this number are over, whatever the timing. */
int64_t tg_last_certain_run(void);

int64_t tg_tasks_submitted(void);
extern tg_run_observer tg_current_observer;

#endif
