/* What to try against a loss. Each remedy has a condition on the run: its policy, its options and
 * what its trace shows. tests/simulation/test_advice.py plants a case for each, and checks that
 * following it helps. Where no condition holds, there is no advice. */
#include "runtime/base/shape.h"
#include "scheduler/report/document.h"

/* A smaller loss is within what any change of flags moves a step by. */
#define LEAST_SHARE 0.03

/* A policy that moves less of the work than this off its planned devices is keeping to the plan. */
#define LEAST_MOVED 0.1

/* A memory that is fuller than this has no room for twice the batch. */
#define HALF_FULL 0.45

typedef struct {
    const tg_analysis *analysis;
    const json_t *report;
    const json_t *options; /* NULL in a trace without a set-up */
    bool is_command;       /* such a trace is taken to be the command's */
} run;

static bool is_our_policy(const run *self) {
    return strcmp(tg_string_at(self->report, "scheduler"), "tilegrad") == 0;
}

static double fullest_memory(const run *self) {
    double fullest = 0;
    size_t index;
    const json_t *memory;
    json_array_foreach(json_object_get(self->report, "memory"), index, memory) {
        fullest = fmax(fullest, tg_number_at(memory, "share"));
    }
    return fullest;
}

/* The plan must also have shared the work no worse, which a placement made by hand may not. */
static bool has_left_the_plan(const run *self) {
    tg_trace *trace = self->analysis->trace;
    if (is_our_policy(self) || tg_has_free_placement(trace)) return false;
    double *planned = TG_NEW(&trace->arena, double, trace->devices.count);
    double moved = 0;
    for (int t = 0; t < trace->tasks.count; t++) {
        const tg_traced_task *task = &trace->tasks.items[t];
        double time = tg_overlap(task->span, self->analysis->window);
        planned[task->planned_device] += time;
        if (task->planned_device != trace->workers.items[task->worker].device) moved += time;
    }
    double work = 0;
    double most = 0;
    double most_planned = 0;
    for (int d = 0; d < trace->devices.count; d++) {
        work += self->analysis->devices[d].work;
        most = fmax(most, self->analysis->devices[d].work);
        most_planned = fmax(most_planned, planned[d]);
    }
    return moved > LEAST_MOVED * work && most_planned < (1 + LEAST_MOVED) * most;
}

static bool could_steal(const run *self) {
    return !is_our_policy(self) && !tg_has_free_placement(self->analysis->trace);
}

static bool is_unfused(const run *self) {
    return json_is_false(json_object_get(self->options, "fusion"));
}

static bool is_split_too_finely(const run *self) {
    return tg_number_at(self->options, "split") > self->analysis->used_workers;
}

static bool has_small_micro_batches(const run *self) {
    return tg_number_at(self->options, "micro_batch") > 0 && fullest_memory(self) < HALF_FULL;
}

static bool has_limited_gpus(const run *self) {
    return tg_number_at(self->options, "gpu_memory") > 0 && fullest_memory(self) > 1 - HALF_FULL;
}

/* Only the command is known to have a batch. With options that fix how it is cut, or under a policy
 * that strays from the plan, a larger one may only be more of the same. */
static bool has_room_for_more_samples(const run *self) {
    return self->options && self->is_command && tg_number_at(self->options, "micro_batch") == 0 &&
           tg_number_at(self->options, "split") == 0 && fullest_memory(self) < HALF_FULL &&
           !has_left_the_plan(self);
}

#define LOSS(kind) (1U << TG_LOSS_##kind)
#define MOVING (LOSS(TRANSFERS) | LOSS(ALLOCATION))
#define PER_TASK (LOSS(OVERHEAD) | LOSS(SUBMISSION))

/* The first that applies is given. */
static const struct {
    unsigned losses;
    bool (*applies)(const run *self);
    const char *flag;   /* what a user of the command changes */
    const char *option; /* and a program that uses the library */
    const char *reason;
} remedies[] = {
    {LOSS(IMBALANCE) | MOVING, has_left_the_plan, "--sched tilegrad", "the default scheduler",
     "which keeps each task on the device that it was planned for"},
    {LOSS(SCHEDULING), could_steal, "--sched tilegrad", "the default scheduler",
     "whose idle workers take the tasks of busy ones"},
    {MOVING, has_limited_gpus, "a larger --gpu-memory", "a larger gpu_memory",
     "so that fewer tiles have to leave the GPUs"},
    {PER_TASK, is_unfused, "leaving out --no-fusion", "turning fusion on",
     "so that a task runs many ops"},
    {PER_TASK, is_split_too_finely, "leaving out --split", "a split of 0",
     "so that the planner chooses fewer parts"},
    {PER_TASK, has_small_micro_batches, "a larger --micro-batch", "a larger micro_batch",
     "which makes fewer and larger tasks"},
    {LOSS(SERIAL) | LOSS(TRANSFERS) | PER_TASK, has_room_for_more_samples, "a larger --batch", NULL,
     "which makes a step longer, but a sample cheaper"},
};

json_t *tg_advise(const tg_analysis *analysis, const json_t *report, tg_loss_kind kind) {
    const json_t *setup = json_object_get(analysis->trace->header, "setup");
    /* Another program is recorded by its name alone. */
    run self = {analysis, report, json_object_get(setup, "options"),
                !setup || json_array_size(json_object_get(setup, "command")) > 1};
    double share = analysis->losses[kind] / (analysis->window.end - analysis->window.start);
    for (int r = 0; r < TG_COUNT_OF(remedies) && share >= LEAST_SHARE; r++)
        if (remedies[r].losses & 1U << kind && remedies[r].applies(&self))
            return json_sprintf("%s, %s.", self.is_command ? remedies[r].flag : remedies[r].option,
                                remedies[r].reason);
    return json_string("");
}
