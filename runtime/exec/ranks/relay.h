/* What a rank knows of all the others from the heartbeats of its neighbours in the tree. A
 * heartbeat sums up the ranks on the sender's side of an edge. So news of a rank that is silent or
 * behind reaches every rank that is still connected, an edge or so with each beat. */
#ifndef TG_RUNTIME_EXEC_RANKS_RELAY_H
#define TG_RUNTIME_EXEC_RANKS_RELAY_H

#include "runtime/exec/ranks/tree.h"

typedef struct {
    tg_tree tree;
    tg_heartbeat heard[TG_MOST_NEIGHBOURS]; /* the latest from each neighbour */
    int64_t silent_beats[TG_MOST_NEIGHBOURS];
} tg_relay;

tg_relay tg_relay_for(tg_tree tree);

/* Sends and takes heartbeats without waiting. `checks` is this rank's count of them. False once all
 * ranks are stopping, and the neighbours know it. */
bool tg_relay_exchange(tg_relay *relay, const tg_transport *transport, int64_t checks);

/* Counts a beat's time, and sums up all ranks. */
tg_heartbeat tg_relay_beat(tg_relay *relay, int64_t checks);

#endif
