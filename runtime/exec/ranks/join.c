#include "runtime/exec/ranks/join.h"

#include "runtime/exec/ranks/consistency.h"
#include "runtime/exec/ranks/group.h"
#include "runtime/exec/ranks/heartbeat.h"
#include "runtime/exec/ranks/launcher.h"
#include "runtime/exec/ranks/share.h"

#include <dlfcn.h>
#include <stdlib.h>

#ifndef TG_MPI_MODULE
#define TG_MPI_MODULE ""
#endif

bool tg_has_mpi(void) {
    return *TG_MPI_MODULE != '\0';
}

static tg_status refuse(tg_launch launch, const char *reason, const char *detail) {
    return tg_raise(TG_ERROR_STATE,
                    "started as %ld%s tasks, which cannot form one run: %s%s; with --alone, each "
                    "runs by itself",
                    launch.tasks, launch.may_be_more ? " or more" : "", reason, detail);
}

static tg_status check_count(tg_launch launch, int rank_count) {
    if (launch.may_be_more ? rank_count < launch.tasks : rank_count != launch.tasks)
        return refuse(launch, "MPI does not see them all; try srun --mpi=pmix, or the mpirun of ",
                      "the MPI that tilegrad was built with");
    if (rank_count > TG_MAX_RANKS)
        return tg_raise(TG_ERROR_ARGUMENT, "%d ranks were started; the most is %d", rank_count,
                        TG_MAX_RANKS);
    return TG_OK;
}

static tg_status join_through(const tg_transport *transport, tg_launch launch) {
    if (!tg_watch_start()) return refuse(launch, "cannot start a thread", "");
    int rank = 0, count = 1;
    const char *obstacle = transport->join(&rank, &count);
    tg_set_group(rank, count);
    tg_status status = obstacle ? refuse(launch, obstacle, "") : check_count(launch, count);
    if (status != TG_OK || count == 1) {
        if (!obstacle) transport->leave();
        tg_watch_stop();
        return status;
    }
    tg_peers = transport;
    tg_consistency_start();
    tg_watch_over(transport);
    return TG_OK;
}

tg_status tg_join_ranks(bool runs_alone) {
    tg_set_group(0, 1);
    tg_launch launch = tg_read_launch();
    if (runs_alone || (launch.tasks <= 1 && !(launch.may_be_more && tg_has_mpi()))) return TG_OK;
    if (!tg_has_mpi())
        return refuse(launch, "this build has no MPI; start one task, or build with MPI", "");
    /* MPI would abort, with a message about its own build. */
    if (launch.lacks_pmi)
        return refuse(launch, "srun gave them no way to find each other; try srun --mpi=pmix", "");
    /* UCX, which many MPIs load, would otherwise take SIGHUP for its debugging. */
    setenv("UCX_DEBUG_SIGNO", "0", 0);
    /* MPI's own plugins look for its symbols globally. It is never unloaded. */
    void *module = dlopen(TG_MPI_MODULE, RTLD_NOW | RTLD_GLOBAL);
    const tg_transport *transport = module ? dlsym(module, TG_TRANSPORT_SYMBOL) : NULL;
    return transport ? join_through(transport, launch)
                     : refuse(launch, "cannot load MPI: ", dlerror());
}

void tg_leave_ranks(void) {
    if (tg_peers) {
        tg_watch_stop();
        tg_peers->leave();
    }
    tg_peers = NULL;
    tg_give_back_cores();
}
