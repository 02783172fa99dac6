/* A scheduling policy of your own. This is the one header that shows StarPU's types, so
 * <tilegrad/tilegrad.h> leaves it out.
 *
 * Fill in a struct starpu_sched_policy as StarPU's manual describes, name it in TG_EXPORT_POLICY,
 * build a shared object, and give its path as the scheduler. The calls below work from the start of
 * init_sched to the end of deinit_sched, on any thread, and never wait. A policy may call nothing
 * else of this library. Workers are StarPU's ids, and times are in seconds. */
#ifndef TILEGRAD_POLICY_H
#define TILEGRAD_POLICY_H

#include <starpu.h>
#include <tilegrad/base.h>

/* Rises when this header gains anything. A release loads policies of its version or older. */
#define TG_POLICY_VERSION 2

/* What a policy was built with. One that does not match the library is refused. */
typedef struct {
    int version;
    int starpu_release;
    int task_size;
    int policy_size;
    int most_workers;
    const struct starpu_sched_policy *policy;
} tg_policy_export;

#define TG_POLICY_EXPORT_OF(address)                                                               \
    {                                                                                              \
        TG_POLICY_VERSION, STARPU_MAJOR_VERSION * 100 + STARPU_MINOR_VERSION,                      \
            sizeof(struct starpu_task), sizeof(struct starpu_sched_policy), STARPU_NMAXWORKERS,    \
            (address)                                                                              \
    }

/* Once in the shared object, at file scope. The policy needs a push_task and a policy_name. */
#define TG_EXPORT_POLICY(policy)                                                                   \
    TG_API const tg_policy_export tg_exported_policy = TG_POLICY_EXPORT_OF(&(policy))

/* Also at file scope, for a policy that wants the plan's fetches and releases whatever its user's
 * options say. As with `planned_moves` in tg_init_options, each task may then run only on the
 * workers of tg_task_device. */
#define TG_WANT_PLANNED_MOVES TG_API const bool tg_policy_wants_planned_moves = true

/* Tasks
 *
 * A task's `priority` follows the planned order, within the range that the policy sets in
 * init_sched, if it does. Its `name` lists its ops. Only a worker that
 * starpu_worker_can_execute_task allows may run it. */

/* False for a task of StarPU's own, or of the program's. For those the calls below give 0, "" or,
 * for a device or a worker, -1. */
TG_API bool tg_task_is_planned(const struct starpu_task *task);

/* The task's place in its plan, from 0, and how many tasks that plan has. A training step replays
 * one plan, so the same index is the same work in every step. */
TG_API int tg_task_index(const struct starpu_task *task);
TG_API int tg_task_plan_length(const struct starpu_task *task);

/* The device and the worker that the plan chose for the task. A device is one GPU, or all the CPU
 * workers together. If the plan leaves a task to any CPU worker, its worker is the first of
 * them. */
TG_API int tg_task_device(const struct starpu_task *task);
TG_API int tg_task_worker(const struct starpu_task *task);

/* When the planner expects the task to start, counted from the start of the plan, and how long it
 * expects it to take. */
TG_API double tg_task_planned_start(const struct starpu_task *task);
TG_API double tg_task_planned_duration(const struct starpu_task *task);

/* How long this worker would take, without any transfers: the planner's cost, refined by the times
 * that were measured for this task in recent steps. StarPU's calls for a task's expected length
 * give the same, in microseconds. */
TG_API double tg_task_estimate(const struct starpu_task *task, int worker);

/* The floating-point operations of its kernels, and the bytes that they read and write. */
TG_API double tg_task_flops(const struct starpu_task *task);
TG_API double tg_task_bytes(const struct starpu_task *task);

/* "forward", "backward" or "optimizer" */
TG_API const char *tg_task_phase(const struct starpu_task *task);

/* The module of its longest kernel, as tg_set_label named it. */
TG_API const char *tg_task_label(const struct starpu_task *task);

/* Workers */

/* The worker's device, as tg_task_device numbers them; -1 for a worker that does not exist. */
TG_API int tg_worker_device(int worker);

/* How far apart two workers run, in levels of hwloc's tree: a shared core is nearer than a shared
 * cache, and that than a shared NUMA node. -1 if either does not exist. */
TG_API int tg_worker_distance(int worker, int other);

#endif
