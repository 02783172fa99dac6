/* What to try against a loss. Each remedy has a condition on the run: its policy, its options and
 * what its trace shows. tests/simulation/test_advice.py plants a case for each, and checks that
 * following it helps. Where no condition holds, there is no advice. */
#include "runtime/base/shape.h"
#include "scheduler/report/document.h"

/* Less than this part of the work off its planned devices, or of the bytes to the host, is noise.
 */
#define LEAST_MOVED 0.1

/* Shorter tasks gain too little from being stolen to pay for moving their data. */
#define WORTH_STEALING_MS 0.5

/* A memory that is fuller than this has no room for twice the batch. */
#define HALF_FULL 0.45

typedef struct {
    const tg_analysis *analysis;
    const json_t *report;
    const json_t *options; /* these two are NULL in a trace without a set-up */
    const json_t *command;
} run;

/* Another program is recorded by its name alone. A trace that says nothing is likely the command's.
 */
static bool is_command(const run *self) {
    return json_array_size(self->command) != 1;
}

static bool is_our_policy(const run *self) {
    return strcmp(tg_string_at(self->report, "scheduler"), "tilegrad") == 0;
}

static int used_devices(const run *self) {
    int count = 0;
    for (int d = 0; d < self->analysis->trace->devices.count; d++)
        count += self->analysis->devices[d].is_used;
    return count;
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

/* Our policy moves tasks only between the workers of one device. */
static bool could_steal(const run *self) {
    return !is_our_policy(self) && used_devices(self) == 1 && self->analysis->used_workers > 1 &&
           tg_number_at(self->report, "mean_task_ms") > WORTH_STEALING_MS;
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

static bool offloads_under_a_limit(const run *self) {
    double offloaded = 0;
    size_t index;
    const json_t *link;
    json_array_foreach(json_object_get(self->report, "transfers"), index, link) {
        if (strstr(tg_string_at(link, "to"), "host")) offloaded += tg_number_at(link, "bytes");
    }
    return tg_number_at(self->options, "gpu_memory") > 0 && fullest_memory(self) > HALF_FULL &&
           offloaded > LEAST_MOVED * tg_number_at(self->report, "transferred_bytes");
}

/* Only the command's own training is known to have a batch. */
static bool has_batch(const run *self) {
    size_t index;
    const json_t *word;
    json_array_foreach(self->command, index, word) {
        if (json_is_string(word) && strstr(json_string_value(word), "--program")) return false;
    }
    return self->command && is_command(self);
}

/* With options that fix how it is cut, or under a policy
 * that may stray from the planned devices, a larger batch may only be more of the same. */
static bool has_room_for_more_samples(const run *self) {
    bool keeps_to_plan = is_our_policy(self) || self->analysis->trace->devices.count == 1 ||
                         strcmp(tg_string_at(self->report, "scheduler"), "pinned") == 0;
    return has_batch(self) && keeps_to_plan &&
           !json_is_string(json_object_get(self->options, "placement")) &&
           tg_number_at(self->options, "micro_batch") == 0 &&
           tg_number_at(self->options, "split") == 0 && fullest_memory(self) < HALF_FULL;
}

#define LOSS(kind) (1U << TG_LOSS_##kind)
#define MOVING (LOSS(TRANSFERS) | LOSS(ALLOCATION))
#define PER_TASK (LOSS(OVERHEAD) | LOSS(SUBMISSION))

/* The first that applies is given. A remedy that has the step planned anew changes much besides the
 * loss, so it needs a larger loss to be sure of a gain. */
static const struct {
    unsigned losses;
    double least_share; /* of the step */
    bool (*applies)(const run *self);
    const char *flag;   /* what a user of the command changes */
    const char *option; /* and a program that uses the library */
    const char *reason;
} remedies[] = {
    {LOSS(IMBALANCE) | MOVING, 0.05, has_left_the_plan, "--sched tilegrad", "the default scheduler",
     "which keeps each task on the device that it was planned for"},
    {LOSS(SCHEDULING), 0.05, could_steal, "--sched tilegrad", "the default scheduler",
     "whose idle workers take the tasks of busy ones"},
    {MOVING, 0.1, offloads_under_a_limit, "a larger --gpu-memory", "a larger gpu_memory",
     "so that fewer tiles have to leave the GPUs"},
    {PER_TASK, 0.1, is_unfused, "leaving out --no-fusion", "turning fusion on",
     "so that a task runs many ops"},
    {PER_TASK, 0.1, is_split_too_finely, "leaving out --split", "a split of 0",
     "so that the planner chooses fewer parts"},
    {PER_TASK, 0.1, has_small_micro_batches, "a larger --micro-batch", "a larger micro_batch",
     "which makes fewer and larger tasks"},
    {LOSS(SERIAL) | LOSS(TRANSFERS) | PER_TASK, 0.15, has_room_for_more_samples, "a larger --batch",
     NULL, "which makes a step longer, but a sample cheaper"},
};

json_t *tg_advise(const tg_analysis *analysis, const json_t *report, tg_loss_kind kind) {
    const json_t *setup = json_object_get(analysis->trace->header, "setup");
    run self = {analysis, report, json_object_get(setup, "options"),
                json_object_get(setup, "command")};
    double share = analysis->losses[kind] / (analysis->window.end - analysis->window.start);
    for (int r = 0; r < TG_COUNT_OF(remedies); r++)
        if (remedies[r].losses & 1U << kind && share >= remedies[r].least_share &&
            remedies[r].applies(&self))
            return json_sprintf("%s, %s.",
                                is_command(&self) ? remedies[r].flag : remedies[r].option,
                                remedies[r].reason);
    return json_string("");
}
