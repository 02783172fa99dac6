/* The ranks that work together, from tg_init to tg_shutdown: which one this process is, and how it
 * reaches the others. join.h sets this up. */
#ifndef TG_RUNTIME_EXEC_RANKS_GROUP_H
#define TG_RUNTIME_EXEC_RANKS_GROUP_H

#include "runtime/exec/ranks/tree.h"

#include <tilegrad/ranks.h>

/* Sets what tg_this_rank and tg_rank_count give. */
void tg_set_group(int rank, int count);

/* This rank's place in the tree of all. */
const tg_tree *tg_own_tree(void);

/* Deals out `count` things to the ranks in turn, going on from where the last call stopped. Returns
 * the rank that gets the first. */
int tg_take_turns(int64_t count);

/* The way to the other ranks. NULL for a process alone, and while the library is not started. */
extern const tg_transport *tg_peers;

#endif
