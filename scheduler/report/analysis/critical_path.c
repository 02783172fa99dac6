/* The steps that a report covers, and the critical path of each. */
#include "scheduler/report/analysis/analysis.h"

#include <stdlib.h>

static void list_steps(tg_analysis *analysis) {
    tg_trace *trace = analysis->trace;
    const tg_traced_task *end = trace->tasks.items + trace->tasks.count;
    double now = INFINITY;
    for (const tg_traced_task *task = trace->tasks.items; task < end; task++)
        now = fmin(now, fmin(task->submit, task->span.start));
    tg_step *step = NULL;
    for (const tg_traced_task *task = trace->tasks.items; task < end; task++) {
        if (!step || task->step != step->number) {
            step = TG_ADD(&trace->arena, analysis->steps);
            *step = (tg_step){.number = task->step,
                              .tasks.first = (int)(task - trace->tasks.items),
                              .first_submit = task->submit,
                              .span = {now, now}};
        }
        step->tasks.count++;
        step->first_submit = fmin(step->first_submit, task->submit);
        if (!task->is_carried) step->span.end = now = fmax(now, task->span.end);
    }
}

/* The first step is always warm-up, since it may share the workers with an earlier step that was
 * not traced. So are the steps right after it that needed a new plan, because they also pay for
 * allocating memory and setting kernels up. At least one step is left. */
static int count_warm_up(const tg_analysis *analysis) {
    const tg_trace *trace = analysis->trace;
    int count = 0;
    int task = 0;
    for (int span = 0; count < analysis->steps.count - 1; count++) {
        double last_submitted = 0;
        for (; trace->tasks.items[task].step == analysis->steps.items[count].number; task++)
            last_submitted = fmax(last_submitted, trace->tasks.items[task].submit);
        bool was_planned = false;
        for (; span < trace->host_spans.count &&
               trace->host_spans.items[span].span.start <= last_submitted;
             span++)
            was_planned |= trace->host_spans.items[span].activity == TG_PLANNING;
        if (count > 0 && !was_planned) break;
    }
    return count;
}

static int by_length(const void *a, const void *b) {
    const tg_span *first = &((const tg_step *)a)->span;
    const tg_span *second = &((const tg_step *)b)->span;
    double difference = (first->end - first->start) - (second->end - second->start);
    return (difference > 0) - (difference < 0);
}

void tg_find_steps(tg_analysis *analysis) {
    list_steps(analysis);
    analysis->first_step = count_warm_up(analysis);
    size_t count = (size_t)tg_steps_analysed(analysis);
    tg_step *steps =
        tg_arena_copy(&analysis->trace->arena, analysis->steps.items + analysis->first_step, count,
                      sizeof *steps);
    analysis->window = (tg_span){steps[0].span.start, steps[count - 1].span.end};
    qsort(steps, count, sizeof *steps, by_length);
    analysis->typical_step = steps[count / 2];
}

static int against_step(const void *task, const void *step) {
    int t = *(const int *)task;
    return tg_step_has_task(step, t) ? 0 : t - ((const tg_step *)step)->tasks.first;
}

static const tg_step *step_of(const tg_analysis *analysis, int t) {
    return bsearch(&t, analysis->steps.items, (size_t)analysis->steps.count, sizeof(tg_step),
                   against_step);
}

/* Each step's path is the longest chain of its own tasks. Dependencies that come only from reusing
 * a buffer are left out, since more memory would remove them. */
void tg_find_critical_path(tg_analysis *analysis) {
    tg_trace *trace = analysis->trace;
    double *lengths = TG_NEW(&trace->arena, double, trace->tasks.count);
    int *previous = TG_NEW(&trace->arena, int, trace->tasks.count);
    for (int i = 0; i < trace->tasks.count; i++) {
        int t = trace->in_order[i];
        const tg_traced_task *task = &trace->tasks.items[t];
        const tg_step *step = step_of(analysis, t);
        previous[t] = -1;
        for (int d = 0; d < task->dependencies.count; d++) {
            tg_traced_dependency earlier = trace->dependencies.items[task->dependencies.first + d];
            if (earlier.is_reuse || !tg_step_has_task(step, earlier.task) ||
                lengths[earlier.task] <= lengths[t])
                continue;
            lengths[t] = lengths[earlier.task];
            previous[t] = (int)earlier.task;
        }
        lengths[t] += task->span.end - task->span.start;
    }
    analysis->is_critical = TG_NEW(&trace->arena, bool, trace->tasks.count);
    for (int s = 0; s < analysis->steps.count; s++) {
        const tg_step *step = &analysis->steps.items[s];
        int last = step->tasks.first;
        for (int t = last; tg_step_has_task(step, t); t++)
            if (lengths[t] > lengths[last] && !trace->tasks.items[t].is_carried) last = t;
        if (s >= analysis->first_step) analysis->critical_time += lengths[last];
        for (int t = last; t >= 0; t = previous[t]) analysis->is_critical[t] = true;
    }
}
