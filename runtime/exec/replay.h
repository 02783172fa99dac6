/* A replay is one execution of a plan, with its own buffers and args. submit.h gives its tasks to
 * StarPU. This module keeps the replays that are in flight: it numbers them, bounds how far the
 * program may run ahead of the workers, and lets threads wait for them. */
#ifndef TG_RUNTIME_EXEC_REPLAY_H
#define TG_RUNTIME_EXEC_REPLAY_H

#include "runtime/graph/capture.h"
#include "runtime/memory/pool.h"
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

/* Where and when one part of a spread call ran. `end` is 0 if it did not. */
typedef struct {
    int worker;
    double start;
    double end;
} tg_part_run;

/* A trace or a probe, which hears of each replay that was submitted while it was
 * tg_current_observer. `finished` is called with the graph lock held, once that replay is over. */
typedef struct {
    void (*finished)(tg_replay *replay);
    void (*submitted)(void); /* optional; called once the replay has been submitted */
    /* Optional; called before any task is submitted, with each slot's buffer. The replay's tasks
     * then note what they write (tg_content). */
    void (*begun)(const tg_replay *replay, const tg_graph *graph, tg_buffer *const *buffers);
    int64_t step;
} tg_replay_observer;

struct tg_replay {
    int64_t number;
    int64_t first_task; /* the `sequence` of its first task */
    tg_plan *plan;
    tg_outcome *outcome;
    tg_arg *args;
    int64_t *skipped_rows; /* by call (skipped_rows.h); NULL if there is no GPU */
    tg_replay_observer observer;
    bool is_kept; /* by the observer, which must then call tg_replay_free */
    /* These three are NULL unless the replay is observed. The first has the time at which each
     * kernel ended, by the number of its last call. The second tells which buffer each slot had. */
    tg_stamp *call_ends;
    const void **buffers;
    tg_part_run *parts;
    atomic_int unfinished; /* this rank's tasks and messages */
    tg_submitted tasks[];
};

bool tg_replays_start(void);
void tg_replays_stop(void);

/* Whether StarPU may have data to move, so that idle workers must keep polling to make transfers
 * progress. That is so while a task is in flight, or something else waits for a tile, such as a
 * read, a message or a move. Each such wait is counted in with +1 and out with -1. */
bool tg_transfers_are_possible(void);
void tg_note_host_waiting(int change);

/* From any thread: one of the replay's tasks or messages has ended. */
void tg_note_progress(tg_replay *replay);

/* Takes the graph lock, after waiting until fewer than TG_MAX_REPLAYS_IN_FLIGHT are unfinished. */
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

/* Replays are numbered from 1. This waits for those up to `number`, and lets go of the lock while
 * it sleeps. */
void tg_wait_for_replay(int64_t number);

/* The number of the last one that was submitted, or 0. */
int64_t tg_last_replay(void);

void tg_replay_free(tg_replay *replay);

/* Waits for every replay. */
void tg_finish_replays(void);

/* Replays up to this number must be over, because later ones have taken their places in flight.
 * Unlike the number of the last to finish, it does not depend on timing, and is the same on every
 * rank. */
int64_t tg_last_certain_replay(void);

/* Zeroed while nothing observes. */
extern tg_replay_observer tg_current_observer;

#endif
