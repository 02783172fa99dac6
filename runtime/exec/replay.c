#include "runtime/exec/replay.h"

#include "runtime/platform/journal.h"
#include "runtime/platform/this_machine.h"
#include "runtime/platform/wait.h"

#include <stdlib.h>
#include <string.h>

/* Enough to keep every worker fed, and few enough that StarPU's lists stay short. */
#define MAX_TASKS_IN_FLIGHT 8192

tg_replay_observer tg_current_observer;

static struct {
    tg_replay *ring[TG_MAX_REPLAYS_IN_FLIGHT]; /* replay n is at n % its length */
    tg_fault (*reports)[STARPU_MAXNODES];      /* each one's faults, by memory node */
    _Atomic int64_t submitted;                 /* snapshots read it without the graph lock */
    int64_t collected;

    tg_monitor monitor;
    atomic_int tasks_in_flight;
    atomic_int hosts_waiting;
    int64_t wakeups;
} replays;

bool tg_replays_start(void) {
    if (starpu_malloc((void **)&replays.reports,
                      TG_MAX_REPLAYS_IN_FLIGHT * sizeof *replays.reports) != 0) {
        tg_raise_out_of_memory();
        return false;
    }
    replays.submitted = replays.collected = 0;
    tg_monitor_init(&replays.monitor);
    return true;
}

void tg_replays_stop(void) {
    tg_monitor_destroy(&replays.monitor);
    starpu_free_noflag(replays.reports, TG_MAX_REPLAYS_IN_FLIGHT * sizeof *replays.reports);
}

bool tg_transfers_are_possible(void) {
    return replays.tasks_in_flight > 0 || replays.hosts_waiting > 0;
}

void tg_note_host_waiting(int change) {
    replays.hosts_waiting += change;
}

int64_t tg_last_replay(void) {
    return replays.submitted;
}

int64_t tg_last_certain_replay(void) {
    return tg_max64(replays.submitted - TG_MAX_REPLAYS_IN_FLIGHT, 0);
}

static void wake_sleepers(void) {
    tg_monitor_enter(&replays.monitor);
    replays.wakeups++;
    tg_monitor_leave(&replays.monitor);
    tg_monitor_wake(&replays.monitor);
}

/* The replay may be freed as soon as its count reaches zero. */
void tg_note_progress(tg_replay *replay) {
    if (--replay->unfinished == 0) wake_sleepers();
}

static int64_t wakeups_so_far(void) {
    tg_monitor_enter(&replays.monitor);
    int64_t wakeups = replays.wakeups;
    tg_monitor_leave(&replays.monitor);
    return wakeups;
}

static void sleep_until_after(int64_t wakeups) {
    tg_activity before = tg_switch_activity(TG_WAITING);
    tg_monitor_enter(&replays.monitor);
    while (replays.wakeups == wakeups) tg_monitor_wait(&replays.monitor);
    tg_monitor_leave(&replays.monitor);
    tg_switch_activity(before);
}

void tg_replay_free(tg_replay *replay) {
    tg_plan_unref(replay->plan);
    free(replay);
}

/* Frees the replays that have finished, in order, after telling their observers. */
static void collect_finished_replays(void) {
    while (replays.collected < replays.submitted) {
        tg_replay *replay = replays.ring[(replays.collected + 1) % TG_MAX_REPLAYS_IN_FLIGHT];
        if (replay->unfinished > 0) return;
        if (replay->observer.finished) replay->observer.finished(replay);
        tg_outcome_finish(replay->outcome);
        tg_outcome_unref(replay->outcome);
        if (!replay->is_kept) tg_replay_free(replay);
        replays.collected++;
    }
}

void tg_wait_for_replay(int64_t number) {
    for (;;) {
        int64_t wakeups = wakeups_so_far();
        collect_finished_replays();
        if (replays.collected >= number) return;
        tg_graph_unlock();
        sleep_until_after(wakeups);
        tg_graph_lock();
    }
}

void tg_lock_for_submitting(void) {
    tg_graph_lock();
    collect_finished_replays();
    while (replays.submitted - replays.collected == TG_MAX_REPLAYS_IN_FLIGHT)
        tg_wait_for_replay(replays.collected + 1);
}

void tg_finish_replays(void) {
    tg_wait_for_replay(replays.submitted);
}

static void wait_for_room(void) {
    if (replays.tasks_in_flight < MAX_TASKS_IN_FLIGHT) return;
    starpu_do_schedule();
    tg_activity before = tg_switch_activity(TG_WAITING);
    tg_monitor_enter(&replays.monitor);
    while (replays.tasks_in_flight > MAX_TASKS_IN_FLIGHT / 2) tg_monitor_wait(&replays.monitor);
    tg_monitor_leave(&replays.monitor);
    tg_switch_activity(before);
}

void tg_count_task_in(void) {
    wait_for_room();
    replays.tasks_in_flight++;
}

void tg_count_task_out(void) {
    if (--replays.tasks_in_flight == MAX_TASKS_IN_FLIGHT / 2) wake_sleepers();
}

tg_replay *tg_replay_new(tg_plan *plan, const tg_arg *graph_args) {
    size_t args_at = sizeof(tg_replay) + (size_t)plan->task_count * sizeof(tg_submitted);
    size_t skipped_at = args_at + (size_t)plan->arg_count * sizeof(tg_arg);
    bool has_gpu = tg_this_machine()->devices->kind == TG_DEVICE_CUDA;
    size_t ends_at = skipped_at + (has_gpu ? (size_t)plan->call_count * sizeof(int64_t) : 0);
    size_t buffers_at = ends_at + (size_t)plan->call_count * sizeof(tg_stamp);
    size_t parts_at = buffers_at + (size_t)plan->slot_count * sizeof(void *);
    tg_replay *replay = tg_current_observer.finished
                            ? calloc(1, parts_at + (size_t)plan->part_count * sizeof(tg_part_run))
                            : malloc(ends_at);
    if (!replay) {
        tg_raise_out_of_memory();
        return NULL;
    }
    replay->number = replays.submitted + 1;
    replay->plan = plan;
    replay->args = (tg_arg *)((char *)replay + args_at);
    for (int a = 0; a < plan->arg_count; a++) replay->args[a] = graph_args[plan->arg_sources[a]];
    replay->skipped_rows =
        has_gpu ? memset((char *)replay + skipped_at, 0, ends_at - skipped_at) : NULL;
    replay->observer = tg_current_observer;
    replay->is_kept = false;
    replay->call_ends =
        tg_current_observer.finished ? (tg_stamp *)((char *)replay + ends_at) : NULL;
    replay->buffers =
        tg_current_observer.finished ? (const void **)((char *)replay + buffers_at) : NULL;
    replay->parts =
        tg_current_observer.finished ? (tg_part_run *)((char *)replay + parts_at) : NULL;
    replay->unfinished = 0;
    replay->outcome = tg_outcome_new(replay->number, plan,
                                     replays.reports[replay->number % TG_MAX_REPLAYS_IN_FLIGHT]);
    if (replay->outcome) return replay;
    free(replay);
    return NULL;
}

void tg_replay_abandon(tg_replay *replay) {
    tg_outcome_unref(replay->outcome);
    free(replay);
}

void tg_replay_begin(tg_replay *replay) {
    replay->plan->references++;
    replays.ring[++replays.submitted % TG_MAX_REPLAYS_IN_FLIGHT] = replay;
}
