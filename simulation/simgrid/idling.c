/* A real worker with nothing to do polls, and a simulated one that did so would take most of the
 * simulation's time. StarPU puts it to sleep instead, when a policy gives it no task. The functions
 * here replace the runtime's waits, so that a worker wakes whenever polling would have found a
 * task. */
#include "runtime/platform/wait.h"
#include "simulation/simgrid/redirect.h"

#include <math.h>
#include <simgrid/cond.h>
#include <simgrid/semaphore.h>

/* How often an idle CPU worker looks for a task that it was not told of, such as one to steal. */
#define POLL_SECONDS 25e-6
#define LONGEST_SLEEP_SECONDS 10.0

REDIRECT(tg_yield);
REDIRECT(tg_stir);
REDIRECT(tg_monitor_wait_for);

static struct {
    sg_sem_t stirred;
    bool is_spinning;
    double sleep; /* the length of its last sleep if that timed out, or else 0 */
} idlers[STARPU_NMAXWORKERS];

static bool is_core(int worker) {
    return worker >= 0 && starpu_worker_get_type(worker) == STARPU_CPU_WORKER;
}

/* Only a CPU worker has to look again after a while. A GPU's worker steals nothing, and StarPU
 * wakes it when a kernel or a copy ends. */
void INSTEAD_OF(tg_yield)(void) {
    int worker = starpu_worker_get_id();
    if (worker < 0) starpu_sleep((float)POLL_SECONDS);
    if (!is_core(worker)) return;
    if (!idlers[worker].stirred) idlers[worker].stirred = sg_sem_init(0);
    idlers[worker].is_spinning = true;
    sg_sem_acquire_timeout(idlers[worker].stirred, POLL_SECONDS);
    idlers[worker].is_spinning = false;
    starpu_wake_worker_no_relax(worker);
}

void INSTEAD_OF(tg_stir)(int worker) {
    bool was_spinning = idlers[worker].is_spinning;
    idlers[worker].is_spinning = false;
    if (was_spinning)
        sg_sem_release(idlers[worker].stirred);
    else
        starpu_wake_worker_no_relax(worker);
}

/* A CPU worker's wait has a time limit only so that StarPU can give it other duties, such as
 * stopping. Those need not be prompt in a simulation, so each time-out makes the next wait longer.
 */
void INSTEAD_OF(tg_monitor_wait_for)(tg_monitor *monitor, double seconds) {
    int worker = starpu_worker_get_id();
    if (is_core(worker))
        seconds = fmax(seconds, fmin(4 * idlers[worker].sleep, LONGEST_SLEEP_SECONDS));
    bool timed_out = sg_cond_wait_for(monitor->changed, monitor->mutex, seconds);
    if (worker < 0) return;
    idlers[worker].sleep = timed_out ? seconds : 0;
    starpu_wake_worker_no_relax(worker);
}
