/* Our policy follows the plan. Each worker has a queue of the ready tasks that were planned for it,
 * in planned order. One that runs dry takes from a busy worker of the same device, which makes up
 * for wrong estimates and cannot change a result. Failing that it spins briefly and then sleeps. */
#include "scheduler/policy.h"

#include "runtime/codelet.h"
#include "runtime/wait.h"
#include "runtime/workers.h"

#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

/* Longer than the gaps within a step, since waking a sleeper takes tens of microseconds. */
#define SPIN_SECONDS 300e-6
/* StarPU has errands of its own for workers, of which a policy hears nothing. */
#define SLEEP_SECONDS 1e-3
/* How long an idle worker has to claim its own task before another may. */
#define GRACE_SECONDS 20e-6

typedef struct {
    _Alignas(64) tg_monitor monitor;
    struct starpu_task_list tasks;
    atomic_int count;
    atomic_int in_progress; /* taken and not yet finished; a GPU has several */
    atomic_bool is_asleep;
    double idle_since; /* 0 while it has work */
    int device;
} queue;

typedef struct {
    int count;
    int *ids;
} crew;

static queue queues[STARPU_NMAXWORKERS];
static int worker_ids[STARPU_NMAXWORKERS];
static crew crews[TG_MAX_DEVICES];

static void start_policy(unsigned context) {
    starpu_sched_ctx_set_min_priority(context, 0);
    starpu_sched_ctx_set_max_priority(context, INT_MAX / 2);
    int listed = 0;
    for (int device = 0; device < tg_this_machine()->device_count; device++) {
        crews[device] = (crew){0, &worker_ids[listed]};
        for (int id = 0; id < (int)starpu_worker_get_count(); id++) {
            if (tg_device_of_worker(id) != device) continue;
            worker_ids[listed++] = id;
            crews[device].count++;
            queues[id] = (queue){.device = device};
            tg_monitor_init(&queues[id].monitor);
            starpu_task_list_init(&queues[id].tasks);
        }
    }
}

static void stop_policy(unsigned context) {
    (void)context;
    for (unsigned id = 0; id < starpu_worker_get_count(); id++)
        tg_monitor_destroy(&queues[id].monitor);
}

static int owner_of(struct starpu_task *task) {
    const tg_submitted *submitted = tg_submitted_of(task);
    if (!submitted) {
        int id = 0;
        while (!starpu_worker_can_execute_task_first_impl((unsigned)id, task, NULL)) id++;
        return id;
    }
    const crew *planned = &crews[submitted->task->device];
    if (submitted->task->worker >= 0) return planned->ids[submitted->task->worker];
    /* The worker that made it ready has its inputs in cache, and is free. */
    int here = starpu_worker_get_id();
    return here >= 0 && queues[here].device == submitted->task->device ? here : planned->ids[0];
}

static void insert_by_priority(struct starpu_task_list *list, struct starpu_task *task) {
    struct starpu_task *before = starpu_task_list_back(list);
    while (before && before->priority < task->priority) before = before->prev;
    if (!before)
        starpu_task_list_push_front(list, task);
    else if (!before->next)
        starpu_task_list_push_back(list, task);
    else {
        task->prev = before;
        task->next = before->next;
        task->next->prev = before->next = task;
    }
}

static void wake_someone_for(queue *owner) {
    queue *sleeper = owner->is_asleep ? owner : NULL;
    const crew *mates = &crews[owner->device];
    for (int m = 0; m < mates->count && !sleeper; m++)
        if (queues[mates->ids[m]].is_asleep) sleeper = &queues[mates->ids[m]];
    if (!sleeper) return;
    tg_monitor_enter(&sleeper->monitor);
    sleeper->is_asleep = false;
    tg_monitor_leave(&sleeper->monitor);
    tg_monitor_wake(&sleeper->monitor);
}

/* StarPU's own call for this takes the outputs too, which a later prefetch can then never evict. */
static void prefetch_inputs(struct starpu_task *task, int worker) {
    if (starpu_memory_nodes_get_count() == 1 || !starpu_get_prefetch_flag() || !task->cl) return;
    unsigned node = starpu_worker_get_memory_node((unsigned)worker);
    for (unsigned b = 0; b < STARPU_TASK_GET_NBUFFERS(task); b++) {
        starpu_data_handle_t handle = STARPU_TASK_GET_HANDLE(task, b);
        if (STARPU_TASK_GET_MODE(task, b) == STARPU_R && !starpu_data_is_on_node(handle, node))
            starpu_data_prefetch_on_node_prio(handle, node, true, task->priority);
    }
}

static int push_task(struct starpu_task *task) {
    int id = owner_of(task);
    queue *owner = &queues[id];
    prefetch_inputs(task, id);
    starpu_push_task_end(task);
    tg_monitor_enter(&owner->monitor);
    insert_by_priority(&owner->tasks, task);
    owner->count++;
    tg_monitor_leave(&owner->monitor);
    wake_someone_for(owner);
    return 0;
}

static struct starpu_task *take(queue *from) {
    if (from->count == 0) return NULL;
    tg_monitor_enter(&from->monitor);
    struct starpu_task *task = from->count > 0 ? starpu_task_list_pop_front(&from->tasks) : NULL;
    from->count -= task != NULL;
    tg_monitor_leave(&from->monitor);
    return task;
}

static struct starpu_task *steal(const queue *thief, bool from_idle_too) {
    const crew *mates = &crews[thief->device];
    /* Neighbours first: consecutive workers are bound to cores that are likely to share a cache. */
    int own = (int)(thief - queues) - mates->ids[0];
    for (int m = 1; m < mates->count; m++) {
        queue *victim = &queues[mates->ids[(own + m) % mates->count]];
        struct starpu_task *task = from_idle_too || victim->in_progress > 0 ? take(victim) : NULL;
        if (task) return task;
    }
    return NULL;
}

static void rest(queue *own, double idle_for) {
    starpu_worker_relax_on();
    /* Only a GPU's own worker starts its transfers and sees them end, and nothing wakes it to. */
    bool may_have_transfers = tg_this_machine()->devices[own->device].kind == TG_DEVICE_CUDA &&
                              tg_transfers_are_possible();
    if (idle_for < SPIN_SECONDS || own->in_progress > 0 || may_have_transfers) {
        tg_yield();
    } else {
        tg_monitor_enter(&own->monitor);
        own->is_asleep = true;
        if (own->count == 0) tg_monitor_wait_for(&own->monitor, SLEEP_SECONDS);
        if (!own->is_asleep) own->idle_since = tg_now() - GRACE_SECONDS;
        own->is_asleep = false;
        tg_monitor_leave(&own->monitor);
    }
    starpu_worker_relax_off();
}

static struct starpu_task *pop_task(unsigned context) {
    (void)context;
    queue *own = &queues[starpu_worker_get_id()];
    struct starpu_task *task = take(own);
    if (!task) {
        double now = tg_now();
        if (own->idle_since == 0) own->idle_since = now;
        task = steal(own, now - own->idle_since > GRACE_SECONDS);
        if (!task) rest(own, now - own->idle_since);
    }
    if (task) {
        own->idle_since = 0;
        own->in_progress += tg_submitted_of(task) != NULL;
    }
    return task;
}

static void task_finished(struct starpu_task *task, unsigned context) {
    (void)context;
    if (tg_submitted_of(task)) queues[starpu_worker_get_id()].in_progress--;
}

static struct starpu_sched_policy our_policy = {
    .init_sched = start_policy,
    .deinit_sched = stop_policy,
    .push_task = push_task,
    .pop_task = pop_task,
    .post_exec_hook = task_finished,
    .policy_name = "tilegrad",
    .policy_description = "follows tilegrad's plan, and steals among like workers",
    .worker_type = STARPU_WORKER_LIST,
    .prefetches = 1,
};

static char names[1024];

static void list_names(void) {
    size_t length = (size_t)snprintf(names, sizeof names, "%s", our_policy.policy_name);
    for (struct starpu_sched_policy **policy = starpu_sched_get_predefined_policies();
         *policy && length < sizeof names; policy++)
        length +=
            (size_t)snprintf(names + length, sizeof names - length, " %s", (*policy)->policy_name);
}

const char *tg_policy_names(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, list_names);
    return names;
}

/* Given a name that it does not know, StarPU would quietly use its default. */
struct starpu_sched_policy *tg_find_policy(const char *name) {
    if (!name || strcmp(name, our_policy.policy_name) == 0) return &our_policy;
    for (struct starpu_sched_policy **policy = starpu_sched_get_predefined_policies(); *policy;
         policy++)
        if (strcmp(name, (*policy)->policy_name) == 0) return *policy;
    tg_raise(TG_ERROR_ARGUMENT, "there is no scheduler \"%s\"; the choices are: %s", name,
             tg_policy_names());
    return NULL;
}
