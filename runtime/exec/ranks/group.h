/* The ranks of a job, from tg_init to tg_shutdown. */
#ifndef TG_RUNTIME_EXEC_RANKS_GROUP_H
#define TG_RUNTIME_EXEC_RANKS_GROUP_H

#include "runtime/exec/ranks/transport.h"

#include <tilegrad/ranks.h>

#define TG_ALL_RANKS UINT64_MAX

static inline uint64_t tg_rank_bit(int rank) {
    return (uint64_t)1 << rank;
}

/* Sets what tg_this_rank and tg_rank_count give. */
void tg_set_group(int rank, int count);

/* Deals out `count` things, going on from the last call. Returns the rank that gets the first. */
int tg_take_turns(int64_t count);

/* NULL for a process alone, and outside those two calls. */
extern const tg_transport *tg_peers;

#endif
