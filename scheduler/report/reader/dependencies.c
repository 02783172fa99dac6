/* The last stage of reading a trace: it turns the ids in dependencies into indices, and sorts
 * the tasks so that each follows those that it waits for. */
#include "scheduler/report/reader/trace.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

static int by_id(const void *a, const void *b) {
    const tg_traced_task *first = a;
    const tg_traced_task *second = b;
    if (first->id != second->id) return first->id < second->id ? -1 : 1;
    if (!first->is_part || !second->is_part) return first->is_part - second->is_part;
    if (first->span.start != second->span.start)
        return first->span.start < second->span.start ? -1 : 1;
    return first->worker - second->worker;
}

static int by_tile_id(const void *a, const void *b) {
    int64_t first = ((const tg_traced_tile *)a)->id;
    int64_t second = ((const tg_traced_tile *)b)->id;
    return (first > second) - (first < second);
}

const tg_traced_tile *tg_find_tile(const tg_trace *trace, int64_t id) {
    if (trace->tiles.count == 0) return NULL;
    return bsearch(&(tg_traced_tile){.id = id}, trace->tiles.items, (size_t)trace->tiles.count,
                   sizeof(tg_traced_tile), by_tile_id);
}

static void resolve_dependencies(tg_trace *trace, const tg_traced_task *task) {
    for (int d = 0; d < task->dependencies.count; d++) {
        int64_t *id = &trace->dependencies.items[task->dependencies.first + d].task;
        const tg_traced_task *found = bsearch(&(tg_traced_task){.id = *id}, trace->tasks.items,
                                              (size_t)trace->tasks.count, sizeof *task, by_id);
        if (!found)
            tg_scan_fail(&trace->scanner,
                         "task %" PRId64 " waits for task %" PRId64 ", which is not in the trace",
                         task->id, *id);
        *id = found - trace->tasks.items;
    }
}

/* `whole` is the last task before the part, or NULL. */
static void complete_part(tg_trace *trace, tg_traced_task *part, const tg_traced_task *whole) {
    if (!whole || whole->id != part->id)
        tg_scan_fail(&trace->scanner, "a part is of task %" PRId64 ", which is not in the trace",
                     part->id);
    tg_traced_task own = *part;
    *part = *whole;
    part->worker = own.worker;
    part->whole = own.whole;
    part->span = own.span;
    part->ready = own.ready;
    part->kernel_list = -1;
    part->is_part = true;
    part->class_times.first = trace->class_times.count;
    double share = own.whole.predicted / fmax(whole->whole.predicted, TG_TRACE_RESOLUTION);
    for (int c = 0; c < whole->class_times.count; c++) {
        double time = share * trace->class_times.items[whole->class_times.first + c];
        *TG_ADD(&trace->arena, trace->class_times) = fmax(time, TG_TRACE_RESOLUTION);
    }
}

/* Depth first, with a stack of our own, since a chain can be a million tasks long. */
static void sort_by_dependencies(tg_trace *trace) {
    enum { UNSEEN, ON_STACK, PLACED };
    const tg_traced_task *tasks = trace->tasks.items;
    unsigned char *states = TG_NEW(&trace->arena, unsigned char, trace->tasks.count);
    int *followed = TG_NEW(&trace->arena, int, trace->tasks.count);
    int *stack = TG_NEW(&trace->arena, int, trace->tasks.count);
    trace->in_order = TG_NEW(&trace->arena, int, trace->tasks.count);
    for (int root = 0, placed = 0; root < trace->tasks.count; root++) {
        stack[0] = root;
        for (int depth = states[root] == UNSEEN; depth > 0;) {
            int t = stack[depth - 1];
            states[t] = ON_STACK;
            if (followed[t] == tasks[t].dependencies.count) {
                states[t] = PLACED;
                trace->in_order[placed++] = t;
                depth--;
                continue;
            }
            int64_t earlier =
                trace->dependencies.items[tasks[t].dependencies.first + followed[t]++].task;
            if (states[earlier] == ON_STACK)
                tg_scan_fail(&trace->scanner,
                             "the dependencies form a cycle: task %" PRId64
                             " waits for task %" PRId64 ", which leads back to it",
                             tasks[t].id, tasks[earlier].id);
            if (states[earlier] == UNSEEN) stack[depth++] = (int)earlier;
        }
    }
}

void tg_link_tasks(tg_trace *trace) {
    tg_traced_task *tasks = trace->tasks.items;
    qsort(tasks, (size_t)trace->tasks.count, sizeof *tasks, by_id);
    const tg_traced_task *whole = NULL;
    for (int t = 0; t < trace->tasks.count; t++) {
        if (tasks[t].is_part) {
            complete_part(trace, &tasks[t], whole);
            continue;
        }
        whole = &tasks[t];
        if (t > 0 && tasks[t].id == tasks[t - 1].id)
            tg_scan_fail(&trace->scanner, "two tasks have the id %" PRId64, tasks[t].id);
        resolve_dependencies(trace, &tasks[t]);
    }
    sort_by_dependencies(trace);
    if (trace->tiles.count > 1)
        qsort(trace->tiles.items, (size_t)trace->tiles.count, sizeof(tg_traced_tile), by_tile_id);
}
