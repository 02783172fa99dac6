/* Joining the other processes that a launcher such as mpirun has started, and leaving them. */
#ifndef TG_RUNTIME_EXEC_RANKS_JOIN_H
#define TG_RUNTIME_EXEC_RANKS_JOIN_H

#include <tilegrad/base.h>

/* Whether the library was built with MPI. */
bool tg_has_mpi(void);

/* Loads MPI and fills in the group (runtime/exec/ranks/group.h), unless the process was started
 * alone or `runs_alone` is set. */
tg_status tg_join_ranks(bool runs_alone);
void tg_leave_ranks(void);

#endif
