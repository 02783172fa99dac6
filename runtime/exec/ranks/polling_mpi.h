/* MPI only moves data while it is polled, and StarPU-MPI polls without a pause, which would halve
 * the speed of the worker that shares its core. So a poller that finds nothing naps, for an eighth
 * of the time that it has found nothing. */
#ifndef TG_RUNTIME_EXEC_RANKS_POLLING_MPI_H
#define TG_RUNTIME_EXEC_RANKS_POLLING_MPI_H

#include "runtime/platform/imports.h"

#include <mpi.h>

void tg_wait_for_request(MPI_Request *request);

/* They make StarPU-MPI's thread nap too. Without them it would only be wasteful. */
enum { TG_POLLING_IMPORTS = 3 };
extern const tg_import tg_polling_imports[TG_POLLING_IMPORTS];

void tg_polling_start(void);

/* That thread has been given something to do. */
void tg_wake_poller(void);

#endif
