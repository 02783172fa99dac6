#include "runtime/exec/ranks/group.h"

#include "runtime/exec/ranks/consistency.h"
#include "runtime/exec/ranks/heartbeat.h"
#include "runtime/exec/ranks/launcher.h"
#include "runtime/exec/ranks/share.h"

#include <dlfcn.h>
#include <stdlib.h>

#ifndef TG_MPI_MODULE
#define TG_MPI_MODULE ""
#endif

const tg_transport *tg_peers;

static int this_rank;
static int rank_count = 1;
static int next_in_turn;

int tg_this_rank(void) {
    return this_rank;
}

int tg_rank_count(void) {
    return rank_count;
}

bool tg_has_mpi(void) {
    return *TG_MPI_MODULE != '\0';
}

int tg_take_turns(int64_t count) {
    int first = next_in_turn;
    if (tg_peers) next_in_turn = (int)((first + count) % rank_count);
    return first;
}

static tg_status refuse(tg_launch launch, const char *reason, const char *detail) {
    return tg_raise(TG_ERROR_STATE,
                    "started as %ld%s tasks, which cannot form one run: %s%s; with --alone, each "
                    "runs by itself",
                    launch.tasks, launch.may_be_more ? " or more" : "", reason, detail);
}

static tg_status check_count(tg_launch launch) {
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
    const char *obstacle = transport->join(&this_rank, &rank_count);
    tg_status status = obstacle ? refuse(launch, obstacle, "") : check_count(launch);
    if (status != TG_OK || rank_count == 1) {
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
    this_rank = next_in_turn = 0;
    rank_count = 1;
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
