/* Noticing that another rank has stopped. A thread of each rank sends its neighbours a heartbeat
 * (relay.h), so a rank that is frozen or cut off can be told from one that is only slow, as in a
 * long save. */
#ifndef TG_RUNTIME_EXEC_RANKS_HEARTBEAT_H
#define TG_RUNTIME_EXEC_RANKS_HEARTBEAT_H

#include "runtime/exec/ranks/group.h"

/* Starts the thread. Called before MPI starts, since that already waits for the other ranks. False
 * if no thread could be made. */
bool tg_watch_start(void);

/* The ranks have joined, so heartbeats can flow. */
void tg_watch_over(const tg_transport *transport);

/* Gives the name of the next rank's host, from rank 0 on. */
void tg_watch_add_host(const char *host);

/* Stops the thread. After tg_watch_over, it first waits until all ranks have called this. */
void tg_watch_stop(void);

/* Called as this rank enters a consistency check, and as it leaves. */
void tg_watch_check(bool enters);

/* Counts the messages that this rank has under way with `peer`. */
void tg_watch_messages(int peer, int change);

#endif
