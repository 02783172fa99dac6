/* The ranks as a tree, along whose edges they check on each other. A rank has a few neighbours
 * however many ranks there are, and so sends and receives only a few messages for each collective
 * call. MPI's own nonblocking collectives promise no such thing.
 *
 * Rank 0 is the root. The ranks below a rank are those that follow it up to some end, so most edges
 * of a job with several ranks on each node lie within a node. */
#ifndef TG_RUNTIME_EXEC_RANKS_TREE_H
#define TG_RUNTIME_EXEC_RANKS_TREE_H

#include "runtime/exec/ranks/transport.h"

/* One rank's place in the tree. */
typedef struct {
    int rank, rank_count;
    int end; /* the first later rank that is not below this one */
    int child_count;
    int neighbour_count;
    int neighbours[TG_MOST_NEIGHBOURS]; /* its children in order, and then its parent if it has one
                                         */
} tg_tree;

tg_tree tg_tree_for(int rank, int rank_count);

/* All ranks make these calls together. They return when this rank's part is done. */

/* Gives every rank the data of rank 0. */
void tg_tree_broadcast(const tg_tree *tree, const tg_transport *transport, void *data,
                       int64_t bytes);

/* Merges into `earlier`, which is of some consecutive ranks, what is of those that follow them. */
typedef void (*tg_combiner)(void *earlier, const void *later);

/* Replaces `own` by the combination of all ranks'. `spare` is room for as many bytes. */
void tg_tree_reduce(const tg_tree *tree, const tg_transport *transport, void *own, void *spare,
                    int64_t bytes, tg_combiner combine);

/* Fills `all` with each rank's `bytes` bytes. */
void tg_tree_gather(const tg_tree *tree, const tg_transport *transport, const void *own, void *all,
                    int64_t bytes);

#endif
