/* The last stage of reading a trace: it turns the ids in dependencies into indices, and sorts
 * the tasks so that each follows those that it waits for. */
#include "scheduler/report/reader/trace.h"

#include <inttypes.h>
#include <stdlib.h>

static int by_id(const void *a, const void *b) {
    int64_t first = ((const tg_traced_task *)a)->id;
    int64_t second = ((const tg_traced_task *)b)->id;
    return (first > second) - (first < second);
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
    for (int t = 0; t < trace->tasks.count; t++) {
        if (t > 0 && tasks[t].id == tasks[t - 1].id)
            tg_scan_fail(&trace->scanner, "two tasks have the id %" PRId64, tasks[t].id);
        resolve_dependencies(trace, &tasks[t]);
    }
    sort_by_dependencies(trace);
    if (trace->tiles.count > 1)
        qsort(trace->tiles.items, (size_t)trace->tiles.count, sizeof(tg_traced_tile), by_tile_id);
}
