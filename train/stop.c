#include "train/stop.h"

#include <math.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "io/support.h"

static const struct {
    int number;
    const char *name;
} signals[] = {{SIGTERM, "SIGTERM"}, {SIGUSR1, "SIGUSR1"}, {SIGINT, "SIGINT"}};

static atomic_int caught;
static void (*_Atomic quit_at_once)(int signal);
static double started_at;

static sigset_t stop_signals(void) {
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < TG_LENGTH(signals); i++) sigaddset(&set, signals[i].number);
    return set;
}

void tg_hold_stop_signals(bool holds) {
    sigset_t set = stop_signals();
    sigprocmask(holds ? SIG_BLOCK : SIG_UNBLOCK, &set, NULL);
}

/* A second signal hurries nothing, since launchers often send one twice. */
static void note_signal(int number) {
    atomic_compare_exchange_strong(&caught, &(int){0}, number);
    /* Whatever reads our output has likely had the signal too. */
    signal(SIGPIPE, SIG_IGN);
    void (*quit)(int) = quit_at_once;
    if (quit) quit(number);
}

void tg_catch_stop_signals(void) {
    started_at = tg_seconds_now();
    struct sigaction action = {
        .sa_handler = note_signal, .sa_mask = stop_signals(), .sa_flags = SA_RESTART};
    for (size_t i = 0; i < TG_LENGTH(signals); i++) sigaction(signals[i].number, &action, NULL);
    /* A file past `ulimit -f` is then an error that names it. */
    signal(SIGXFSZ, SIG_IGN);
}

void tg_quit_on_stop_signal(void (*quit)(int signal)) {
    quit_at_once = quit;
    if (quit && caught) quit(caught);
}

int tg_stop_signal(void) {
    return caught;
}

const char *tg_signal_name(int signal) {
    for (size_t i = 0; i < TG_LENGTH(signals); i++)
        if (signals[i].number == signal) return signals[i].name;
    return "a signal";
}

double tg_job_deadline(int64_t limit) {
    double now = tg_seconds_now();
    double deadline = limit > 0 ? (started_at > 0 ? started_at : now) + (double)limit : INFINITY;
    const char *text = getenv("SLURM_JOB_END_TIME");
    long long end = text ? strtoll(text, NULL, 10) : 0;
    if (end <= 0) return deadline;
    struct timespec date;
    clock_gettime(CLOCK_REALTIME, &date);
    return fmin(deadline, now + (double)(end - date.tv_sec) - 1e-9 * (double)date.tv_nsec);
}
