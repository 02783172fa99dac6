/* MPI only moves data while it is polled, and StarPU-MPI polls without a pause, which would halve
 * the speed of the worker that shares its core. So a thread whose polls find nothing sleeps between
 * them, each time for an eighth of the time since it last found something. */
#ifndef TG_RUNTIME_EXEC_RANKS_POLLING_MPI_H
#define TG_RUNTIME_EXEC_RANKS_POLLING_MPI_H

#include <mpi.h>

/* MPI_Wait, but sleeping between polls. */
void tg_wait_for_request(MPI_Request *request);

/* Makes StarPU-MPI's thread sleep between its polls too, and is called before that thread starts.
 * Returns NULL, or the reason why it cannot. */
const char *tg_polling_start(void);

/* Ends the sleep of StarPU-MPI's thread, which has just been given a chunk to send or receive. */
void tg_wake_poller(void);

#endif
