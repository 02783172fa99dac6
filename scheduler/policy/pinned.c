/* The policy `pinned`, which decides nothing: each worker runs the tasks that were planned for it,
 * in planned order, and waits if the next is not ready. It is the baseline of a study, since what
 * another policy gains over it is that policy's doing and not the planner's.
 *
 * It cannot deadlock. Every rank submits its tasks in planned order, and a task waits only for
 * earlier ones. So the earliest unfinished task is always ready, and first in its worker's line. */
#include "runtime/platform/wait.h"
#include "scheduler/policy/policy.h"

#include <tilegrad/policy.h>

/* A worker's tasks in the order of submission. One that is ready has a `sched_data`. */
typedef struct {
    _Alignas(64) tg_monitor monitor;
    struct starpu_task_list tasks;
} line;

static line lines[STARPU_NMAXWORKERS];

static void start_policy(unsigned context) {
    (void)context;
    for (line *own = lines; own < lines + starpu_worker_get_count(); own++) {
        tg_monitor_init(&own->monitor);
        starpu_task_list_init(&own->tasks);
    }
}

static void stop_policy(unsigned context) {
    (void)context;
    for (line *own = lines; own < lines + starpu_worker_get_count(); own++)
        tg_monitor_destroy(&own->monitor);
}

static void join_line(struct starpu_task *task) {
    if (!tg_task_is_planned(task)) return;
    line *own = &lines[tg_task_worker(task)];
    tg_monitor_enter(&own->monitor);
    starpu_task_list_push_back(&own->tasks, task);
    tg_monitor_leave(&own->monitor);
}

/* A task that is not from a plan has no turn to wait for, so it goes to the front of a line. */
static int push_task(struct starpu_task *task) {
    bool is_planned = tg_task_is_planned(task);
    int worker = is_planned ? tg_task_worker(task) : tg_first_worker_for(task);
    starpu_push_task_end(task);
    tg_monitor_enter(&lines[worker].monitor);
    if (!is_planned) starpu_task_list_push_front(&lines[worker].tasks, task);
    task->sched_data = task;
    tg_monitor_leave(&lines[worker].monitor);
    tg_stir(worker);
    return 0;
}

static struct starpu_task *pop_task(unsigned context) {
    (void)context;
    line *own = &lines[starpu_worker_get_id()];
    tg_monitor_enter(&own->monitor);
    const struct starpu_task *next = starpu_task_list_front(&own->tasks);
    struct starpu_task *task =
        next && next->sched_data ? starpu_task_list_pop_front(&own->tasks) : NULL;
    tg_monitor_leave(&own->monitor);
    /* The program's thread may need this core. A simulated worker sleeps until it is stirred. */
    if (!task && !TG_IS_SIMULATED) {
        starpu_worker_relax_on();
        tg_yield();
        starpu_worker_relax_off();
    }
    return task;
}

const struct starpu_sched_policy tg_pinned_policy = {
    .init_sched = start_policy,
    .deinit_sched = stop_policy,
    .submit_hook = join_line,
    .push_task = push_task,
    .pop_task = pop_task,
    .policy_name = "pinned",
    .policy_description = "runs each task on its planned worker, in planned order",
    .worker_type = STARPU_WORKER_LIST,
};
