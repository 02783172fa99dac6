/* The handler of the stop signals, and the deadlines that --time-limit, Slurm and `ulimit -t`
 * set. */
#include "train/job/stop.h"

#include <math.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <time.h>

#include "io/support.h"

/* The stop signals: all that end a process by default, except those that report a fault in it.
 * stop_signals adds the real-time signals, which have no names. */
static const struct {
    int number;
    const char *name;
} signals[] = {{SIGTERM, "SIGTERM"},     {SIGINT, "SIGINT"},   {SIGHUP, "SIGHUP"},
               {SIGQUIT, "SIGQUIT"},     {SIGUSR1, "SIGUSR1"}, {SIGUSR2, "SIGUSR2"},
               {SIGPIPE, "SIGPIPE"},     {SIGXCPU, "SIGXCPU"}, {SIGALRM, "SIGALRM"},
               {SIGVTALRM, "SIGVTALRM"}, {SIGPROF, "SIGPROF"}, {SIGPWR, "SIGPWR"},
               {SIGIO, "SIGIO"}};

/* Slurm kills a job within a minute or so of its end time. So if SLURM_JOB_END_TIME was further in
 * the past than this when the process started, it is ignored: the job has been given more time, or
 * has inherited another job's variable. */
static const double stale_after_seconds = 120;

static atomic_int caught;
static void (*_Atomic quit_at_once)(int signal);
static double started_at;

static sigset_t stop_signals(void) {
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < TG_LENGTH(signals); i++) sigaddset(&set, signals[i].number);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++) sigaddset(&set, number);
    return set;
}

void tg_hold_stop_signals(bool holds) {
    sigset_t set = stop_signals();
    sigprocmask(holds ? SIG_BLOCK : SIG_UNBLOCK, &set, NULL);
}

/* A second signal hurries nothing, since launchers often send one twice. */
static void note_signal(int number) {
    atomic_compare_exchange_strong(&caught, &(int){0}, number);
    void (*quit)(int) = quit_at_once;
    if (quit) quit(number);
}

/* Whether to leave this signal's handling as it is. nohup ignores SIGHUP so that the job outlives
 * its terminal, and a profiler that was loaded into the process needs its timer's signal. */
static bool is_spoken_for(int number) {
    struct sigaction present;
    if (sigaction(number, NULL, &present) != 0) return true;
    if (present.sa_handler == SIG_IGN) return number == SIGHUP;
    return present.sa_handler != SIG_DFL &&
           (number == SIGPROF || number == SIGVTALRM || number >= SIGRTMIN);
}

void tg_catch_stop_signals(void) {
    started_at = tg_seconds_now();
    struct sigaction action = {
        .sa_handler = note_signal, .sa_mask = stop_signals(), .sa_flags = SA_RESTART};
    for (int number = 1; number <= SIGRTMAX; number++)
        if (sigismember(&action.sa_mask, number) == 1 && !is_spoken_for(number))
            sigaction(number, &action, NULL);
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

static double seconds_on(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

double tg_job_deadline(int64_t limit) {
    double now = tg_seconds_now(), start = started_at > 0 ? started_at : now;
    if (limit != 0) return limit > 0 ? start + (double)limit : INFINITY;
    const char *text = getenv("SLURM_JOB_END_TIME");
    long long date = text ? strtoll(text, NULL, 10) : 0;
    double end = now + (double)date - seconds_on(CLOCK_REALTIME);
    return date > 0 && end > start - stale_after_seconds ? end : INFINITY;
}

double tg_processor_deadline(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_CPU, &limit) != 0 || limit.rlim_max == RLIM_INFINITY) return INFINITY;
    cpu_set_t given;
    int threads = sched_getaffinity(0, sizeof given, &given) == 0 ? CPU_COUNT(&given) : CPU_SETSIZE;
    double left = (double)limit.rlim_max - seconds_on(CLOCK_PROCESS_CPUTIME_ID);
    return tg_seconds_now() + left / threads;
}
