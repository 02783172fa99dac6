/* A policy that follows the plan, and writes what it is told of each task to probe.jsonl. */
#include <stdio.h>
#include <tilegrad/policy.h>

/* It stands for the policies that were built with the first release, which must go on loading. */
#undef TG_POLICY_VERSION
#define TG_POLICY_VERSION 1

static FILE *lines;

static void start(unsigned context) {
    (void)context;
    lines = fopen("probe.jsonl", "we");
}

static void stop(unsigned context) {
    (void)context;
    fclose(lines);
}

static int push_task(struct starpu_task *task) {
    int worker = tg_task_worker(task);
    if (!tg_task_is_planned(task)) return starpu_push_local_task(0, task, 0);
    fprintf(lines,
            "{\"index\": %d, \"length\": %d, \"worker\": %d, \"device\": %d, \"start\": %g, "
            "\"duration\": %g, \"estimate\": %g, \"flops\": %.0f, \"bytes\": %.0f, "
            "\"phase\": \"%s\", \"label\": \"%s\", \"name\": \"%s\"}\n",
            tg_task_index(task), tg_task_plan_length(task), worker, tg_task_device(task),
            tg_task_planned_start(task), tg_task_planned_duration(task),
            tg_task_estimate(task, worker), tg_task_flops(task), tg_task_bytes(task),
            tg_task_phase(task), tg_task_label(task), task->name);
    return starpu_push_local_task(worker, task, 0);
}

static const struct starpu_sched_policy policy = {
    .init_sched = start, .deinit_sched = stop, .push_task = push_task, .policy_name = "probe"};
TG_EXPORT_POLICY(policy);
