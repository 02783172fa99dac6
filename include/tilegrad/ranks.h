/* Running one program as several processes.
 *
 * When srun or mpirun starts several processes of a program, tg_init joins them through MPI. These
 * *ranks* then share out the tiles of every tensor, as several GPUs do. Each rank must record the
 * same graph with the same numbers, give tg_from_array the same data, and retain and release alike.
 *
 * Realizing, reading, waiting, saving, tracing, tg_init, tg_shutdown and the calls below are
 * *collective*: all ranks make them in the same order, from one thread. Every rank reads the same
 * values, and hears of the same failures in tasks. If the ranks make different calls or plans, as
 * when one has met an error and stops, then that call and all later ones fail on every rank, with
 * the cause.
 *
 * A program may use MPI itself. It must then start it before tg_init, with MPI_THREAD_MULTIPLE, and
 * finalize it after tg_shutdown. Otherwise the library does both, the second as the process exits;
 * MPI then wants tg_init to be called by the thread that will exit, such as the one that runs
 * main. */
#ifndef TILEGRAD_RANKS_H
#define TILEGRAD_RANKS_H

#include <tilegrad/base.h>

/* As the last tg_init found them, even if it failed. A process alone is rank 0 of 1. */
TG_API int tg_this_rank(void);
TG_API int tg_rank_count(void);

/* Why this rank waits for another. */
typedef enum {
    TG_RANK_HAS_NOT_JOINED = 0, /* one of the launcher's processes has not called tg_init */
    TG_RANK_IS_SILENT = 1,      /* its process is frozen, or its node is cut off */
    TG_RANK_IS_BUSY = 2         /* it answers, but has not made the call or sent the tile */
} tg_rank_wait_cause;

typedef struct {
    tg_rank_wait_cause cause;
    int rank;         /* -1 before all have joined */
    const char *host; /* "" if it is not known */
    double seconds;   /* so far, without the time for which this process was suspended */
} tg_rank_wait;

/* Call it before tg_init. Once a wait has lasted a second, a thread of the library calls `watcher`
 * four times a second. MPI cannot take back a wait, so to give up, end the process there with
 * _exit. The watcher must make no other call of the library. NULL removes it. */
typedef void (*tg_rank_watcher)(const tg_rank_wait *wait, void *context);
TG_API void tg_watch_ranks(tg_rank_watcher watcher, void *context);

/* The rest wait for the other ranks' calls, but for no task, so the work in flight goes on.
 * In a process alone they change nothing. */

/* Replaces each of at most 8 values by the greatest that any rank has in its place. */
TG_API tg_status tg_agree_on_max(int64_t *values, size_t count);

/* Replaces every rank's `bytes` bytes by those of rank 0. */
TG_API tg_status tg_broadcast_to_ranks(void *data, size_t bytes);

/* Fills `all` with each rank's `bytes` bytes, of which the most is 1 MiB, in the ranks' order. */
TG_API tg_status tg_gather_from_ranks(const void *own, void *all, size_t bytes);

/* Lets all ranks learn whether something that each did by itself went well. Returns TG_OK if every
 * rank's `own` is TG_OK. Otherwise raises the error of the lowest rank that failed, with its number
 * and host. */
TG_API tg_status tg_share_status(tg_status own);

#endif
