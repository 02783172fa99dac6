/* Finding out whether a whole job fits in memory, before it loads or computes anything.
 *
 *     static tg_status job(void *context) { build a model, load it, train a few steps, save it }
 *
 *     tg_rehearsal *rehearsal = tg_rehearse(job, context);
 *     tg_status status = tg_rehearsal_check_memory(rehearsal);
 *     tg_rehearsal_free(rehearsal);
 *
 * In a rehearsal, work is recorded and planned as always, but never runs, and tensors have no data.
 * The real job then finds its plans in the cache. */
#ifndef TILEGRAD_REHEARSAL_H
#define TILEGRAD_REHEARSAL_H

#include <tilegrad/tensor.h>

typedef struct tg_rehearsal tg_rehearsal;

/* Makes the calls of a job, or one of each kind: a loop need only go on until its steps repeat.
 *
 * It must make all its tensors itself, free them, and share none with other threads. Every read
 * gives zeros, no filler is called, and a snapshot has layouts but no pieces. The library's calls
 * that save tensors or checkpoints write nothing. Draws from generators are real. */
typedef tg_status (*tg_rehearsed_job)(void *context);

/* Calls `job` in a scope of its own, and notes the most that each memory would hold: the plans'
 * buffers and workspaces, the tensors that are alive meanwhile, and the arrays that are read into.
 * If that does not fit, it calls `job` again under larger limits, until it does. All ranks call
 * this together. The caller frees the result; NULL if the job failed. */
TG_API tg_rehearsal *tg_rehearse(tg_rehearsed_job job, void *context);
TG_API void tg_rehearsal_free(tg_rehearsal *rehearsal);

/* TG_ERROR_MEMORY if the job does not fit. The message names values of the options `memory` and
 * `gpu_memory` under which it did. */
TG_API tg_status tg_rehearsal_check_memory(const tg_rehearsal *rehearsal);

/* Whether this thread is within a rehearsed job. There the array of tg_read may be NULL. */
TG_API bool tg_is_rehearsing(void);

#endif
