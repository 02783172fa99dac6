/* How the ranks on one host share its cores, memory and GPUs, and the machine that all ranks make
 * together. All ranks must call each of these together. A process that has no other ranks keeps all
 * that it was given. */
#ifndef TG_RUNTIME_EXEC_RANKS_SHARE_H
#define TG_RUNTIME_EXEC_RANKS_SHARE_H

#include "runtime/platform/topology.h"

#include <tilegrad/base.h>

/* Ranks that were given the same cores each bind their calling thread to a stretch of them, until
 * tg_give_back_cores. The topology then has those, and an equal share of the host's memory. */
tg_status tg_read_own_share(tg_topology *topology);
void tg_give_back_cores(void);

typedef struct {
    int usable;
    int first; /* its place among the usable ones; the share may wrap around */
    int count;
    int users; /* the most ranks that share any one card */
} tg_gpu_share;

/* Ranks that see the same GPUs deal them out. `wanted` is TG_AUTO, or at most `usable`. */
tg_status tg_share_gpus(int usable, int wanted, tg_gpu_share *share);

/* The planner needs the same kinds of device on every rank. So this adds a CPU worker where others
 * have one, and refuses to go without a GPU where others have one, giving `reason`. */
tg_status tg_match_other_ranks(int *cpus, int gpus, const char *reason);

/* Replaces this rank's machine by that of all ranks, with the network between them. */
tg_status tg_join_machines(tg_machine *machine);

#endif
