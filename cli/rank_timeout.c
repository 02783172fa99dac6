/* MPI waits for ever for a rank that has died or never started, which would hold the job's nodes
 * until its time limit. This watcher gives up first. TILEGRAD_RANK_TIMEOUT sets its limit. */
#include "cli/rank_timeout.h"

#include <math.h>
#include <stdlib.h>
#include <tilegrad/ranks.h>
#include <unistd.h>

#include "cli/commands.h"
#include "io/support.h"
#include "train/job/stop.h"

static const double usual_timeout = 300, seconds_before_telling = 10;

/* A rank that still answers may be tokenizing, or saving to a slow disk, so it gets far longer. */
static const double busy_factor = 24;

/* The seconds to wait for a silent rank once the job has been told to stop, or its time is up. */
static const double timeout_at_the_end = 15;

typedef struct {
    const char *name;
    int64_t time_limit;
    double timeout;
    tg_rank_wait last;
    bool has_told;
} rank_watch;

static double limit_of(const rank_watch *self, const tg_rank_wait *wait) {
    if (wait->cause == TG_RANK_IS_BUSY) return busy_factor * self->timeout;
    bool is_ending = tg_stop_signal() || tg_seconds_now() >= tg_job_deadline(self->time_limit);
    return is_ending ? fmin(self->timeout, timeout_at_the_end) : self->timeout;
}

static void describe(const tg_rank_wait *wait, char *text, size_t size) {
    if (wait->cause == TG_RANK_HAS_NOT_JOINED)
        snprintf(text, size,
                 "the launcher's other tasks to join (if only this one runs the command, give "
                 "--alone)");
    else
        snprintf(text, size, "rank %d%s%s, which %s", wait->rank, *wait->host ? " on " : "",
                 wait->host,
                 wait->cause == TG_RANK_IS_SILENT ? "does not answer" : "answers but is busy");
}

/* Called on a thread of the library. Giving up saves nothing, since the missing rank holds a part
 * of the state. It uses dprintf and _exit because the main thread is stuck in its wait, and may
 * hold the lock of stderr's stream. */
static void on_wait(const tg_rank_wait *wait, void *context) {
    rank_watch *self = context;
    if (wait->cause != self->last.cause || wait->seconds <= self->last.seconds)
        self->has_told = false;
    self->last = *wait;
    char whom[256];
    describe(wait, whom, sizeof whom);
    double limit = limit_of(self, wait);
    if (wait->seconds >= limit) {
        dprintf(STDERR_FILENO, "%s: gave up after %.0f seconds of waiting for %s\n", self->name,
                wait->seconds, whom);
        _exit(TG_EXIT_FAILED);
    }
    double quiet = wait->cause == TG_RANK_IS_BUSY ? self->timeout
                                                  : fmin(seconds_before_telling, self->timeout / 2);
    if (self->has_told || wait->seconds < quiet) return;
    self->has_told = true;
    dprintf(STDERR_FILENO, "%s: waiting for %s; giving up after %.0f seconds\n", self->name, whom,
            limit);
}

tg_status tg_limit_waits_for_ranks(const char *name, int64_t time_limit) {
    static rank_watch self;
    self = (rank_watch){.name = name, .time_limit = time_limit, .timeout = usual_timeout};
    const char *text = getenv("TILEGRAD_RANK_TIMEOUT");
    char *end = NULL;
    if (text && *text) self.timeout = strtod(text, &end);
    if ((end && *end) || !(self.timeout >= 1))
        return tg_raise(TG_ERROR_ARGUMENT,
                        "TILEGRAD_RANK_TIMEOUT is \"%s\"; it takes seconds, from 1 up", text);
    tg_watch_ranks(on_wait, &self);
    return TG_OK;
}
