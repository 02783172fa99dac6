/* The calls of <tilegrad/policy.h>: what a user's policy may ask about a task or a worker. */
#include "runtime/exec/codelet.h"
#include "runtime/exec/estimate.h"
#include "runtime/platform/this_machine.h"
#include "scheduler/planner/core/cost.h"
#include "scheduler/policy/policy.h"
#include "scheduler/trace/descriptions.h"

#include <tilegrad/policy.h>

double tg_task_time(const tg_plan *plan, const tg_plan_task *task, const tg_device *device) {
    const tg_plan_call *calls = plan->calls + task->first_call;
    double time = 0;
    for (const tg_plan_call *call = calls; call < calls + task->call_count; call++) {
        tg_account account;
        tg_account_of(call, device, false, &account);
        time += tg_call_time(device, call, &account);
    }
    return time;
}

static bool exists(int worker) {
    return worker >= 0 && worker < (int)starpu_worker_get_count();
}

/* A task that is not from a plan is described as one with no work and no device. */
static const tg_plan_task *planned(const struct starpu_task *task) {
    static const tg_plan_task none = {.device = -1};
    return tg_task_is_planned(task) ? tg_submitted_of(task)->task : &none;
}

static const tg_plan *plan_of(const struct starpu_task *task) {
    return tg_submitted_of(task)->replay->plan;
}

bool tg_task_is_planned(const struct starpu_task *task) {
    return task && tg_submitted_of(task);
}

int tg_task_index(const struct starpu_task *task) {
    return tg_task_is_planned(task) ? (int)(planned(task) - plan_of(task)->tasks) : 0;
}

int tg_task_plan_length(const struct starpu_task *task) {
    return tg_task_is_planned(task) ? plan_of(task)->task_count : 0;
}

int tg_task_device(const struct starpu_task *task) {
    return planned(task)->device;
}

int tg_task_worker(const struct starpu_task *task) {
    const tg_plan_task *own = planned(task);
    for (int first = 0; exists(first); first++)
        if (tg_device_of_worker(first) == own->device)
            return first + (own->worker < 0 ? 0 : own->worker);
    return -1;
}

double tg_task_planned_start(const struct starpu_task *task) {
    return planned(task)->start;
}

double tg_task_planned_duration(const struct starpu_task *task) {
    return planned(task)->duration;
}

double tg_task_estimate(const struct starpu_task *task, int worker) {
    if (!tg_task_is_planned(task) || !exists(worker)) return 0;
    return tg_estimate(tg_submitted_of(task), tg_device_of_worker(worker));
}

double tg_task_flops(const struct starpu_task *task) {
    const tg_plan_task *own = planned(task);
    double flops = 0;
    for (int c = 0; c < own->call_count; c++)
        flops += plan_of(task)->calls[own->first_call + c].flops;
    return flops;
}

double tg_task_bytes(const struct starpu_task *task) {
    const tg_plan_task *own = planned(task);
    double bytes = 0;
    for (int c = 0; c < own->call_count; c++)
        bytes += plan_of(task)->calls[own->first_call + c].bytes;
    return bytes;
}

const char *tg_task_phase(const struct starpu_task *task) {
    return tg_task_is_planned(task) ? tg_phase_name(planned(task)->phase) : "";
}

const char *tg_task_label(const struct starpu_task *task) {
    if (planned(task)->call_count == 0) return "";
    const char *label = tg_main_kernel(plan_of(task), planned(task)).first->label;
    return label ? label : "";
}

int tg_worker_device(int worker) {
    return exists(worker) ? tg_device_of_worker(worker) : -1;
}

int tg_worker_distance(int worker, int other) {
    return exists(worker) && exists(other) ? tg_distance_between_workers(worker, other) : -1;
}
