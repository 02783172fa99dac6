/* Our policy, which follows the plan. Each worker has a queue of the ready tasks that were
 * planned for it, in planned order. A worker whose queue is empty steals from the other workers
 * of its device. If there is nothing to steal it spins briefly, and then sleeps.
 *
 * Unless placement is free, no task leaves its planned device, because the plan's peak memory is
 * only true of the planned placement. */
#include "scheduler/policy/policy.h"

#include "runtime/exec/codelet.h"
#include "runtime/exec/estimate.h"
#include "runtime/exec/moves.h"
#include "runtime/platform/this_machine.h"
#include "scheduler/policy/queues.h"

#include <math.h>

/* An idle worker spins for longer than the usual pauses within a step, since waking a sleeping
 * thread takes tens of microseconds. */
#define SPIN_SECONDS 300e-6
/* A sleep has a time-out, because StarPU does not tell the policy when it needs a worker for
 * work of its own, such as stopping. */
#define SLEEP_SECONDS 1e-3

typedef struct {
    _Alignas(64) int device;
    tg_queues *mates;  /* the queues of that device */
    int member;        /* among the workers of that device */
    double idle_since; /* 0 while it has work */
} worker;

static worker workers[STARPU_NMAXWORKERS];
static tg_queue queue_storage[STARPU_NMAXWORKERS];
static tg_queues queues[TG_MAX_OWN_DEVICES]; /* by tg_place_among_own */
static bool spans_caches;

static void start_policy(unsigned context) {
    (void)context;
    const tg_topology *topology = tg_this_topology();
    int count = (int)starpu_worker_get_count();
    spans_caches = false;
    for (int device = 0; device < TG_MAX_OWN_DEVICES; device++)
        queues[device] = (tg_queues){.shared_distance = topology->shared_distance};
    /* StarPU numbers the workers of a device consecutively. */
    for (int id = 0; id < count; id++) {
        int device = tg_device_of_worker(id);
        tg_queues *mates = &queues[tg_place_among_own(device)];
        workers[id] = (worker){.device = device, .mates = mates, .member = mates->count++};
        mates->members = &queue_storage[id - workers[id].member];
        queue_storage[id] = (tg_queue){0};
        if (workers[id].member == 0) continue;
        queue_storage[id - 1].distance_to_next = tg_distance_between_workers(id - 1, id);
        spans_caches |= queue_storage[id - 1].distance_to_next > topology->shared_distance;
    }
    for (int device = 0; device < TG_MAX_OWN_DEVICES; device++) tg_queues_start(&queues[device]);
}

static void stop_policy(unsigned context) {
    (void)context;
    for (int device = 0; device < TG_MAX_OWN_DEVICES; device++) tg_queues_stop(&queues[device]);
}

static int planned_owner(const tg_plan_task *task) {
    int first = (int)(queues[tg_place_among_own(task->device)].members - queue_storage);
    if (task->worker >= 0) return first + task->worker;
    if (task->worker == TG_ALL_CORES) return first;
    /* The plan leaves this task to any worker. The best is the one that has just made it ready:
     * that worker is free, and has the inputs in its cache. */
    int here = starpu_worker_get_id();
    return here >= 0 && workers[here].device == task->device ? here : first;
}

static double bytes_accessed(const tg_submitted *submitted, int modes) {
    const tg_plan_task *task = submitted->task;
    int64_t bytes = 0;
    for (int a = 0; a < task->access_count; a++)
        if (task->accesses[a].mode & modes)
            bytes += submitted->replay->plan->slots[task->accesses[a].slot].bytes;
    return (double)bytes;
}

/* Predicts the seconds until this worker would finish the task: the wait for its queue or for
 * the inputs, whichever is longer, and then the task itself. */
static double expected_end(struct starpu_task *task, int id, double now) {
    const worker *runner = &workers[id];
    double fetching = starpu_task_expected_data_transfer_time_for(task, (unsigned)id) * 1e-6;
    return fmax(fetching, tg_queues_backlog(runner->mates, runner->member, now)) +
           tg_estimate(tg_submitted_of(task), runner->device);
}

static int least_loaded_worker(int device, double now) {
    const tg_queues *own = &queues[tg_place_among_own(device)];
    int best = 0;
    for (int m = 1; m < own->count; m++)
        if (tg_queues_backlog(own, m, now) < tg_queues_backlog(own, best, now)) best = m;
    return (int)(own->members - queue_storage) + best;
}

/* Under free placement, a task moves between the CPU and a GPU if that is predicted to get its
 * results back to the planned device sooner than the planned worker would compute them. */
static int freely_chosen_owner(struct starpu_task *task, int planned, double now) {
    const tg_machine *machine = tg_this_machine();
    const tg_device *home = &machine->devices[workers[planned].device];
    double written = bytes_accessed(tg_submitted_of(task), TG_WRITE);
    int best = planned;
    double soonest = expected_end(task, planned, now);
    for (int d = 0; d < machine->device_count; d++) {
        const tg_device *other = &machine->devices[d];
        if (other->kind == home->kind || tg_place_among_own(d) < 0) continue;
        int id = least_loaded_worker(d, now);
        const tg_device *gpu = home->kind == TG_DEVICE_CUDA ? home : other;
        double end = expected_end(task, id, now) + gpu->task_time + written / gpu->host_rate;
        if (end >= soonest) continue;
        soonest = end;
        best = id;
    }
    return best;
}

/* The worker whose queue the task joins. */
static int owner_of(struct starpu_task *task, double now) {
    const tg_submitted *submitted = tg_submitted_of(task);
    if (!submitted) return tg_first_worker_for(task);
    int planned = planned_owner(submitted->task);
    return task->where == (STARPU_CPU | STARPU_CUDA) ? freely_chosen_owner(task, planned, now)
                                                     : planned;
}

/* Fills in the two estimates that queues.h asks for. */
static void predict(struct starpu_task *task, int device) {
    const tg_submitted *submitted = tg_submitted_of(task);
    task->predicted = submitted ? tg_estimate(submitted, device) * 1e6 : 0;
    task->predicted_transfer = submitted && spans_caches
                                   ? bytes_accessed(submitted, TG_READ | TG_WRITE) /
                                         tg_this_machine()->devices[device].link_rate * 1e6
                                   : 0;
    /* The first core leads every spread task, so that each has all the cores, in planned order. */
    if (submitted && submitted->task->worker == TG_ALL_CORES && device == submitted->task->device)
        task->predicted_transfer = INFINITY;
}

/* Starts copying a ready task's inputs to its worker's memory, unless the plan's own fetches do
 * that. StarPU's call for prefetching a task would allocate the outputs too, and a later
 * prefetch could then never evict them. */
static void prefetch_inputs(struct starpu_task *task, int id) {
    if (tg_moves_are_wanted() || starpu_memory_nodes_get_count() == 1 ||
        !starpu_get_prefetch_flag() || !task->cl)
        return;
    unsigned node = starpu_worker_get_memory_node((unsigned)id);
    for (unsigned b = 0; b < STARPU_TASK_GET_NBUFFERS(task); b++) {
        starpu_data_handle_t handle = STARPU_TASK_GET_HANDLE(task, b);
        if (STARPU_TASK_GET_MODE(task, b) == STARPU_R && !starpu_data_is_on_node(handle, node))
            starpu_data_prefetch_on_node_prio(handle, node, true, task->priority);
    }
}

static int push_task(struct starpu_task *task) {
    double now = tg_now();
    int id = owner_of(task, now);
    predict(task, workers[id].device);
    prefetch_inputs(task, id);
    starpu_push_task_end(task);
    tg_queues_give(workers[id].mates, workers[id].member, task, now);
    tg_stir(id);
    return 0;
}

/* StarPU gives a task that is bound to a worker straight to that worker. */
static void note_bound_task(struct starpu_task *task, int id, int model_worker, unsigned context) {
    (void)task, (void)model_worker, (void)context;
    tg_queues_rouse(workers[id].mates, workers[id].member);
}

static void rest(worker *own, double now) {
    if (own->idle_since == 0) own->idle_since = now;
    tg_queues *mates = own->mates;
    /* A GPU's worker must keep polling while transfers are possible: it alone starts them and
     * notices their ends, and StarPU would not wake it for either. */
    bool may_have_transfers = tg_this_machine()->devices[own->device].kind == TG_DEVICE_CUDA &&
                              tg_transfers_are_possible();
    bool stays_awake = now - own->idle_since < SPIN_SECONDS || may_have_transfers ||
                       mates->members[own->member].in_progress > 0;
    starpu_worker_relax_on();
    if (stays_awake)
        tg_yield();
    else if (tg_queues_sleep(mates, own->member, SLEEP_SECONDS))
        own->idle_since = 0;
    starpu_worker_relax_off();
}

static struct starpu_task *pop_task(unsigned context) {
    (void)context;
    worker *own = &workers[starpu_worker_get_id()];
    double now = tg_now();
    struct starpu_task *task = tg_queues_take(own->mates, own->member, now);
    if (!task) {
        rest(own, now);
        return NULL;
    }
    own->idle_since = 0;
    /* Only our tasks count as in progress, since StarPU calls no hook when one of its own ends. */
    if (tg_submitted_of(task)) tg_queues_begin(own->mates, own->member, task, now);
    return task;
}

static void task_finished(struct starpu_task *task, unsigned context) {
    (void)context;
    const worker *own = &workers[starpu_worker_get_id()];
    if (tg_submitted_of(task)) tg_queues_finish(own->mates, own->member);
}

const struct starpu_sched_policy tg_our_policy = {
    .init_sched = start_policy,
    .deinit_sched = stop_policy,
    .push_task = push_task,
    .push_task_notify = note_bound_task,
    .pop_task = pop_task,
    .post_exec_hook = task_finished,
    .policy_name = "tilegrad",
    .policy_description = "follows tilegrad's plan, and steals among like workers",
    .worker_type = STARPU_WORKER_LIST,
    .prefetches = 1,
};
