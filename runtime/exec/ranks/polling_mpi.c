/* Sleeping between polls of MPI. Our build of StarPU-MPI has hooks for this. A site's own has none,
 * so its calls to MPI_Test and to its locks are redirected here instead. */
#include "runtime/exec/ranks/polling_mpi.h"

#include "runtime/platform/imports.h"

#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdio.h>
#include <time.h>

/* A poll that took this long has moved data, and more is likely to follow for as long again. */
#define BUSY_SECONDS 20e-6
/* After a nap, the thread polls for at least this long, so that it can try several requests. */
#define ROUND_SECONDS 3e-6
#define LONGEST_NAP_SECONDS 400e-6

typedef int test_function(MPI_Request *request, int *is_done, MPI_Status *status);

/* Added by cmake/starpu/patches/4-mpi-polling-hooks.patch, and so null in a site's own StarPU. */
__attribute__((weak)) void starpu_mpi_set_polling_hooks(test_function *test,
                                                        void (*may_sleep)(void));

/* Posted when StarPU-MPI's thread is given something to do. */
static sem_t news;

/* The calling thread's polling. Times are MPI_Wtime's. */
static _Thread_local struct {
    double busy_at;     /* when a poll last found something */
    double awake_until; /* no nap is due before then */
    double nap;         /* the length of the nap that is due, or 0 */
    int locks_held;     /* of StarPU-MPI's; counted only where its calls are redirected */
} poller;

static void note_busy(double now) {
    poller.busy_at = now;
    poller.awake_until = now + BUSY_SECONDS;
    poller.nap = 0;
}

/* MPI_Test, which also decides whether a nap is due. */
static int poll_once(MPI_Request *request, int *is_done, MPI_Status *status) {
    double start = MPI_Wtime();
    int result = MPI_Test(request, is_done, status);
    double end = MPI_Wtime();
    if (*is_done || end - start > BUSY_SECONDS)
        note_busy(end);
    else if (end > poller.awake_until)
        poller.nap = fmin((end - poller.busy_at) / 8, LONGEST_NAP_SECONDS);
    return result;
}

static void end_nap(void) {
    poller.nap = 0;
    poller.awake_until = MPI_Wtime() + ROUND_SECONDS;
}

void tg_wait_for_request(MPI_Request *request) {
    note_busy(MPI_Wtime());
    for (int is_done = 0; !is_done;) {
        poll_once(request, &is_done, MPI_STATUS_IGNORE);
        if (poller.nap == 0) continue;
        nanosleep(&(struct timespec){.tv_nsec = (long)(poller.nap * 1e9)}, NULL);
        end_nap();
    }
}

/* Takes the nap that is due, if any, but wakes early for news. */
static void nap_if_due(void) {
    if (poller.nap == 0) return;
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    long nanoseconds = until.tv_nsec + (long)(poller.nap * 1e9);
    until = (struct timespec){until.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    bool has_news = sem_clockwait(&news, CLOCK_MONOTONIC, &until) == 0;
    end_nap();
    if (has_news) note_busy(MPI_Wtime());
}

/* StarPU-MPI may poll while it holds a lock that workers need in order to post a chunk. So it
 * cannot nap in MPI_Test, and naps instead when it is about to take a lock and holds none. */
static int lock_after_nap(pthread_mutex_t *mutex) {
    if (poller.locks_held++ == 0) nap_if_due();
    return pthread_mutex_lock(mutex);
}

static int unlock(pthread_mutex_t *mutex) {
    poller.locks_held--;
    return pthread_mutex_unlock(mutex);
}

static const char *redirect_polling(void) {
    static const tg_import imports[] = {{"MPI_Test", (void (*)(void))poll_once},
                                        {"pthread_mutex_lock", (void (*)(void))lock_after_nap},
                                        {"pthread_mutex_unlock", (void (*)(void))unlock}};
    static char obstacle[300];
    char reason[200];
    if (tg_redirect_imports("libstarpumpi", imports, sizeof imports / sizeof *imports, reason,
                            sizeof reason))
        return NULL;
    snprintf(obstacle, sizeof obstacle,
             "this StarPU-MPI cannot be made to sleep between its polls, because %s", reason);
    return obstacle;
}

const char *tg_polling_start(void) {
    sem_init(&news, 0, 0);
    if (!starpu_mpi_set_polling_hooks) return redirect_polling();
    starpu_mpi_set_polling_hooks(poll_once, nap_if_due);
    return NULL;
}

void tg_wake_poller(void) {
    int unheard = 0;
    sem_getvalue(&news, &unheard);
    if (unheard == 0) sem_post(&news);
}
