#include "runtime/exec/ranks/polling_mpi.h"

#include <math.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <time.h>

/* A poll that took this long has moved data, and more is likely to follow for as long again. */
#define BUSY_SECONDS 20e-6
#define ROUND_SECONDS 3e-6
#define LONGEST_NAP_SECONDS 400e-6

static sem_t news;

static _Thread_local struct {
    double busy_at;
    double awake_until;
    double nap; /* that is due, or 0 */
    int locks_held;
} poller;

static void note_busy(double now) {
    poller.busy_at = now;
    poller.awake_until = now + BUSY_SECONDS;
    poller.nap = 0;
}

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

static void nap_until_news(void) {
    struct timespec until;
    clock_gettime(CLOCK_MONOTONIC, &until);
    long nanoseconds = until.tv_nsec + (long)(poller.nap * 1e9);
    until = (struct timespec){until.tv_sec + nanoseconds / 1000000000, nanoseconds % 1000000000};
    bool has_news = sem_clockwait(&news, CLOCK_MONOTONIC, &until) == 0;
    end_nap();
    if (has_news) note_busy(MPI_Wtime());
}

/* It polls with a lock that workers need to post a tile, so the nap waits until it has none. */
static int lock_after_nap(pthread_mutex_t *mutex) {
    if (poller.locks_held++ == 0 && poller.nap > 0) nap_until_news();
    return pthread_mutex_lock(mutex);
}

static int unlock(pthread_mutex_t *mutex) {
    poller.locks_held--;
    return pthread_mutex_unlock(mutex);
}

const tg_import tg_polling_imports[] = {{"MPI_Test", (void (*)(void))poll_once},
                                        {"pthread_mutex_lock", (void (*)(void))lock_after_nap},
                                        {"pthread_mutex_unlock", (void (*)(void))unlock}};

void tg_polling_start(void) {
    sem_init(&news, 0, 0);
}

void tg_wake_poller(void) {
    int unheard = 0;
    sem_getvalue(&news, &unheard);
    if (unheard == 0) sem_post(&news);
}
