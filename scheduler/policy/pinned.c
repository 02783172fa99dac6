/* The policy `pinned`, which decides nothing: each worker runs the tasks that were planned for it,
 * in planned order, and waits if the next is not ready. It is the baseline of a study, since what
 * another policy gains over it is that policy's doing and not the planner's.
 *
 * The plan has the next replay's tasks take their turns among those that it carries into that
 * replay. But no next replay may come, or one of another plan. So such a task goes ahead of carried
 * ones only if it is ready, and the worker never waits for it.
 *
 * It cannot deadlock. Every rank submits its tasks in planned order, and a task waits only for
 * earlier ones. So the earliest unfinished task is always ready, and its worker is free to take it.
 */
#include "runtime/exec/codelet.h"
#include "runtime/platform/wait.h"
#include "scheduler/policy/policy.h"

#include <tilegrad/policy.h>

/* A worker's tasks in the order of submission. One that is ready has a `sched_data`. */
typedef struct {
    _Alignas(64) tg_monitor monitor;
    struct starpu_task_list tasks;
    struct starpu_task_list carried;
} line;

static line lines[STARPU_NMAXWORKERS];

static void start_policy(unsigned context) {
    (void)context;
    for (line *own = lines; own < lines + starpu_worker_get_count(); own++) {
        tg_monitor_init(&own->monitor);
        starpu_task_list_init(&own->tasks);
        starpu_task_list_init(&own->carried);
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
    const tg_submitted *submitted = tg_submitted_of(task);
    bool is_carried = tg_is_carried(submitted->replay->plan, submitted->task);
    tg_monitor_enter(&own->monitor);
    starpu_task_list_push_back(is_carried ? &own->carried : &own->tasks, task);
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

/* The list whose first task the worker is to run next, or else to wait for. */
static struct starpu_task_list *list_in_turn(line *own) {
    struct starpu_task *carried = starpu_task_list_front(&own->carried);
    struct starpu_task *other = starpu_task_list_front(&own->tasks);
    if (!carried || !other) return carried ? &own->carried : &own->tasks;
    bool goes_first = !tg_task_is_planned(other) ||
                      tg_submitted_of(other)->sequence < tg_submitted_of(carried)->sequence ||
                      (other->sched_data && other->priority > carried->priority);
    return goes_first ? &own->tasks : &own->carried;
}

static struct starpu_task *pop_task(unsigned context) {
    (void)context;
    line *own = &lines[starpu_worker_get_id()];
    tg_monitor_enter(&own->monitor);
    struct starpu_task_list *list = list_in_turn(own);
    const struct starpu_task *next = starpu_task_list_front(list);
    struct starpu_task *task = next && next->sched_data ? starpu_task_list_pop_front(list) : NULL;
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
