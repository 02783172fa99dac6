/* A replay is one replay of a plan: its slots bound to buffers, and its tasks given to StarPU. */
#ifndef TG_RUNTIME_EXEC_REPLAY_H
#define TG_RUNTIME_EXEC_REPLAY_H

#include "runtime/graph/capture.h"
#include "runtime/platform/gpu/clock.h"
#include "runtime/platform/outcome.h"

typedef struct tg_replay tg_replay;

/* The argument of each StarPU task that we submit. Times are tg_now's, and only taken if the replay
 * is observed. */
typedef struct {
    tg_replay *replay;
    const tg_plan_task *task;
    int64_t sequence; /* counts all tasks in the order of submission */
    int worker;       /* StarPU's id of the one that ran it */
    double launched;  /* when its codelet began; this one is always taken */
    double submitted;
    double ready;
    tg_stamp started;
    double ended; /* when the host knew of it */
} tg_submitted;

/* Hears of each replay that was submitted while it was set, once that replay is over. */
typedef struct {
    void (*finished)(tg_replay *replay);
    void (*submitted)(void); /* optional; the ranks have just met */
    int64_t step;
} tg_replay_observer;

struct tg_replay {
    int64_t number;
    tg_plan *plan;
    tg_outcome *outcome;
    tg_arg *args;
    tg_replay_observer observer;
    bool is_kept; /* by the observer, which must then call tg_replay_free */
    /* If it is observed: when each kernel ended, by the number of its last call... */
    tg_stamp *call_ends;
    const void **buffers;  /* ...and the identity of each slot's buffer */
    atomic_int unfinished; /* this rank's tasks and messages */
    tg_submitted tasks[];
};

bool tg_replays_start(void);
void tg_replays_stop(void);

/* Whether StarPU may have data to move: for a task, or for a thread that waits to touch a tile. */
bool tg_transfers_are_possible(void);
void tg_note_host_waiting(int change);

/* From any thread: one of the replay's tasks or messages has ended. */
void tg_note_progress(tg_replay *replay);

/* Takes the graph lock at a moment when another replay may be submitted. */
void tg_lock_for_submitting(void);

/* The rest need the graph lock. */

/* The next replay of this plan, with the args of the graph's nodes. It is then either begun or
 * abandoned, before another is made. NULL after raising an error. */
tg_replay *tg_replay_new(tg_plan *plan, const tg_arg *graph_args);
void tg_replay_begin(tg_replay *replay);
void tg_replay_abandon(tg_replay *replay);

/* Count the tasks that StarPU holds. The first is called before a task is submitted, and sleeps,
 * with the lock, while there are too many. Any thread may call the second, without the lock. */
void tg_count_task_in(void);
void tg_count_task_out(void);

/* Replays are numbered from 1. The first lets go of the lock while it sleeps. */
void tg_wait_for_replay(int64_t number);
int64_t tg_last_replay(void);

void tg_replay_free(tg_replay *replay);

/* Waits for every replay. */
void tg_finish_replays(void);

/* Replays up to this number are over, whatever the timing. */
int64_t tg_last_certain_replay(void);

extern tg_replay_observer tg_current_observer;

#endif
