/* Jobs of one part that follow each other, with no need of another part in between, become one
 * task.
 *
 * A job's stage counts how often its inputs have had to cross between parts. Sorted by wave, stage
 * and part, the jobs are still in an order that can run, so any stretch of them can be a task
 * without making a cycle. */
#include "scheduler/planner/core/tile_ops.h"

#include <limits.h>
#include <math.h>
#include <stdlib.h>

/* Past this, a longer task saves no overhead worth having and leaves less to balance with. */
#define LONG_ENOUGH 1e-3

/* Work or a wait that is worth less than the task that it saves. */
#define SLIGHT (LONG_ENOUGH / 10)

/* All that a task touches must be on its GPU at once, with the next task's on the way. */
#define LARGEST_SHARE_OF_GPU 0.05

typedef struct {
    int wave;
    int stage;
    int part;
    int job;
} staged;

/* The other readers of a shared copy must not wait until its maker has used it too. */
static int crossing(const tg_draft *draft, const staged *earlier, const staged *later) {
    return earlier->part != later->part || draft->jobs[earlier->job].is_shared;
}

static staged *earliest_stages(const tg_draft *draft) {
    staged *jobs = TG_NEW(draft->arena, staged, draft->job_count);
    for (int j = 0; j < draft->job_count; j++) {
        const tg_draft_job *job = &draft->jobs[j];
        jobs[j] = (staged){job->wave, 0, job->part, j};
        for (int d = 0; d < job->dependency_count; d++) {
            const staged *earlier = &jobs[job->dependencies[d]];
            if (earlier->wave != job->wave) continue;
            jobs[j].stage =
                (int)tg_max64(jobs[j].stage, earlier->stage + crossing(draft, earlier, &jobs[j]));
        }
    }
    return jobs;
}

/* The soonest that a job could start: at all, and as far as the other parts are concerned. */
typedef struct {
    double start;
    double others_done;
} prospect;

static prospect *prospects_of_jobs(const tg_draft *draft) {
    prospect *prospects = TG_NEW(draft->arena, prospect, draft->job_count);
    for (int j = 0; j < draft->job_count; j++) {
        for (int d = 0; d < draft->jobs[j].dependency_count; d++) {
            int earlier = draft->jobs[j].dependencies[d];
            double end = prospects[earlier].start + draft->jobs[earlier].time;
            prospects[j].start = fmax(prospects[j].start, end);
            if (draft->jobs[earlier].part != draft->jobs[j].part)
                prospects[j].others_done = fmax(prospects[j].others_done, end);
        }
    }
    return prospects;
}

/* The first stage in which a job's own part uses it, and when the other parts let that begin. */
typedef struct {
    int stage;
    double others_done;
} first_use;

/* A job moves to a later stage if that lets it join one that uses it, as a weight's gradient joins
 * its update, and delays no other. A long one stays, since it is wanted to fill the gaps. So does
 * one that would then wait for another part's work, which it could have run beside. */
static void sink_to_users(const tg_draft *draft, const prospect *prospects, staged *jobs) {
    int *latest = TG_NEW(draft->arena, int, draft->job_count);
    first_use *uses = TG_NEW(draft->arena, first_use, draft->job_count);
    for (int j = 0; j < draft->job_count; j++) latest[j] = uses[j].stage = INT_MAX;
    for (int j = draft->job_count - 1; j >= 0; j--) {
        const tg_draft_job *job = &draft->jobs[j];
        first_use use = {jobs[j].stage, prospects[j].others_done};
        if (uses[j].stage != INT_MAX && uses[j].stage <= latest[j] && job->time <= LONG_ENOUGH &&
            fmin(uses[j].others_done - prospects[j].start, job->time) <= SLIGHT)
            use = (first_use){uses[j].stage, fmax(uses[j].others_done, use.others_done)};
        jobs[j].stage = use.stage;
        for (int d = 0; d < job->dependency_count; d++) {
            int earlier = job->dependencies[d];
            if (jobs[earlier].wave != jobs[j].wave) continue;
            if (crossing(draft, &jobs[earlier], &jobs[j]))
                latest[earlier] = (int)tg_min64(latest[earlier], use.stage - 1);
            else if (use.stage < uses[earlier].stage)
                uses[earlier] = use;
        }
    }
}

static int by_stage(const void *a, const void *b) {
    const staged *first = a;
    const staged *second = b;
    if (first->wave != second->wave) return first->wave - second->wave;
    if (first->stage != second->stage) return first->stage - second->stage;
    return first->part != second->part ? first->part - second->part : first->job - second->job;
}

static bool follows_on(const tg_draft_job *job, const tg_draft_task *task) {
    for (int d = 0; d < job->dependency_count; d++)
        if (job->dependencies[d] == task->jobs[task->job_count - 1]) return true;
    return false;
}

/* Beyond the usual length, a task still takes the light work on what it has just computed, and a
 * task of light work takes the product that it prepares for. But a long task must not be held back
 * for the sake of its last job, as half of a product would be by the sum of both halves. */
static bool joins(const tg_draft *draft, int j, const tg_draft_task *task,
                  const prospect *prospects) {
    const tg_draft_job *job = &draft->jobs[j];
    if (task->duration + job->time <= LONG_ENOUGH) return true;
    double held_back = prospects[j].others_done - prospects[task->jobs[0]].start;
    if (!follows_on(job, task) || fmin(held_back, task->duration) > SLIGHT) return false;
    return job->work != TG_VECTOR_WORK ? task->duration < SLIGHT : task->job_count < 8;
}

/* Roughly when each job will run, from the start of its wave. */
static double *times_of_jobs(const tg_draft *draft) {
    double *times = TG_NEW(draft->arena, double, draft->job_count);
    double sharers =
        (double)draft->plan->micro_batches * draft->crew.team_count * draft->crew.team_size;
    for (int j = 1; j < draft->job_count; j++)
        times[j] = times[j - 1] + draft->jobs[j - 1].time / sharers;
    return times;
}

/* Where memories are apart, a task's first jobs must not wait for data that comes much later. */
static bool suits_memory(const tg_draft *draft, const tg_draft_task *task, int job, double bytes,
                         const double *times) {
    const tg_device *device = &draft->crew.machine->devices[task->device];
    if (device->kind != TG_DEVICE_CPU &&
        bytes + draft->jobs[job].bytes > LARGEST_SHARE_OF_GPU * (double)device->memory)
        return false;
    return !draft->crew.spans_devices ||
           times[job] - times[task->jobs[0]] <= 2 * fmax(LONG_ENOUGH, task->duration);
}

static bool starts_stretch(const staged *jobs, int s) {
    return s == 0 || jobs[s].wave != jobs[s - 1].wave || jobs[s].stage != jobs[s - 1].stage ||
           jobs[s].part != jobs[s - 1].part;
}

/* The first and the last of the sorted jobs to use a buffer. */
typedef struct {
    bool is_used;
    int first, last;
} use_span;

static use_span *spans_of_buffers(const tg_draft *draft, const staged *jobs) {
    use_span *spans = TG_NEW(draft->arena, use_span, draft->buffer_count);
    for (int s = 0; s < draft->job_count; s++) {
        const tg_draft_job *job = &draft->jobs[jobs[s].job];
        const tg_plan_call *calls = &draft->calls[job->first_call];
        for (const tg_plan_call *call = calls; call < calls + job->call_count; call++)
            for (int k = 0; k < call->input_count + call->output_count; k++) {
                if (call->operands[k].access == TG_NO_DATA) continue;
                use_span *span = &spans[call->operands[k].access];
                *span = (use_span){true, span->is_used ? span->first : s, s};
            }
    }
    return spans;
}

/* About this much is needed if each stretch of one wave, stage and part is one task: all the
 * buffers that outlive a task, and the most of the others that are alive at once. */
static int64_t peak_with_longest_tasks(const tg_draft *draft, const staged *jobs) {
    const use_span *spans = spans_of_buffers(draft, jobs);
    int *stretches = TG_NEW(draft->arena, int, draft->job_count);
    for (int s = 1; s < draft->job_count; s++)
        stretches[s] = stretches[s - 1] + starts_stretch(jobs, s);
    int64_t *changes = TG_NEW(draft->arena, int64_t, draft->job_count + 1);
    int64_t held = 0;
    for (int b = 0; b < draft->buffer_count; b++) {
        const tg_draft_buffer *buffer = &draft->buffers[b];
        if (!spans[b].is_used) continue;
        if (buffer->input != TG_NONE || buffer->is_output ||
            stretches[spans[b].first] != stretches[spans[b].last]) {
            held += tg_size_class(buffer->bytes);
            continue;
        }
        changes[spans[b].first] += buffer->bytes;
        changes[spans[b].last + 1] -= buffer->bytes;
    }
    int64_t most = 0;
    for (int64_t s = 0, alive = 0; s < draft->job_count; s++)
        most = tg_max64(most, alive += changes[s]);
    return held + most;
}

/* A GPU stands idle from the end of a task until the host has seen that and launched the next.
 * Short tasks are worth that only if they let transfers overlap the work, or let other workers
 * start. */
static bool wants_longest_tasks(const tg_draft *draft, const staged *jobs) {
    int lone = draft->crew.places[0].device;
    const tg_device *device = &draft->crew.machine->devices[lone];
    if (device->kind == TG_DEVICE_CPU || draft->options->releases_all || draft->needs_short_tasks)
        return false;
    for (int j = 0; j < draft->job_count; j++)
        if (tg_place_of(&draft->crew, draft->jobs[j].part).device != lone) return false;
    return peak_with_longest_tasks(draft, jobs) + tg_workspaces_of_worker(draft, lone) <=
           device->memory;
}

static int by_first_job(const void *a, const void *b) {
    const tg_draft_task *first = a;
    const tg_draft_task *second = b;
    return first->wave != second->wave ? first->wave - second->wave
                                       : first->jobs[0] - second->jobs[0];
}

void tg_merge_jobs(tg_draft *draft) {
    staged *jobs = earliest_stages(draft);
    const prospect *prospects = prospects_of_jobs(draft);
    /* Between devices, it would make the job wait for the transfers that its user needs. */
    if (!draft->crew.spans_devices) sink_to_users(draft, prospects, jobs);
    qsort(jobs, (size_t)draft->job_count, sizeof *jobs, by_stage);

    int *sequence = TG_NEW(draft->arena, int, draft->job_count);
    draft->tasks = TG_NEW(draft->arena, tg_draft_task, draft->job_count);
    const double *times = times_of_jobs(draft);
    draft->has_longest_tasks = wants_longest_tasks(draft, jobs);
    tg_draft_task *task = NULL;
    double bytes = 0;
    for (int s = 0; s < draft->job_count; s++) {
        const tg_draft_job *job = &draft->jobs[jobs[s].job];
        sequence[s] = jobs[s].job;
        if (!task || !draft->options->fusion || starts_stretch(jobs, s) ||
            (!draft->has_longest_tasks &&
             (!joins(draft, jobs[s].job, task, prospects) ||
              !suits_memory(draft, task, jobs[s].job, bytes, times)))) {
            tg_place place = tg_place_of(&draft->crew, job->part);
            bytes = 0;
            task = &draft->tasks[draft->task_count++];
            *task = (tg_draft_task){.jobs = &sequence[s],
                                    .wave = job->wave,
                                    .device = place.device,
                                    .worker = place.worker};
        }
        task->job_count++;
        task->duration += job->time;
        bytes += job->bytes;
    }
    qsort(draft->tasks, (size_t)draft->task_count, sizeof *draft->tasks, by_first_job);
}
