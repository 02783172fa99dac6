/* The placement in a trace. A policy may place each replay of a plan differently, so the last one
 * is taken, since the policy has by then learnt what it can. */
#include "scheduler/placement/file.h"

typedef struct {
    tg_range replay; /* among the trace's tasks: the last of the plan's replays that is whole */
    int task_count;  /* in all its replays */
} traced_plan;

/* The trace's tasks are sorted by id, so each replay's are together. The next replay begins with
 * another plan, or with a task that this one has had. `seen_in` has, for each index, one more
 * than the place of the last task with it. */
static int end_of_replay(const tg_trace *trace, int first, int *seen_in) {
    const tg_traced_task *tasks = trace->tasks.items;
    int end = first;
    for (; end < trace->tasks.count && tasks[end].plan == tasks[first].plan; end++) {
        /* So high an index is of a replay that was cut short, which the planner will refuse. */
        if (tasks[end].index >= trace->tasks.count) continue;
        if (seen_in[tasks[end].index] > first) break;
        seen_in[tasks[end].index] = end + 1;
    }
    return end;
}

static int by_start(const void *a, const void *b) {
    const tg_traced_task *first = a;
    const tg_traced_task *second = b;
    if (first->span.start != second->span.start)
        return first->span.start < second->span.start ? -1 : 1;
    return (first->id > second->id) - (first->id < second->id);
}

static tg_placement placement_of(tg_placement_file *file, const tg_trace *trace, tg_range replay) {
    tg_traced_task *ran = tg_arena_copy(&file->arena, trace->tasks.items + replay.first,
                                        (size_t)replay.count, sizeof *ran);
    qsort(ran, (size_t)replay.count, sizeof *ran, by_start);
    tg_placement placement = {.path = file->path,
                              .task_count = replay.count,
                              .tasks = TG_NEW(&file->arena, tg_placed_task, replay.count)};
    if (!tg_parse_plan_name(tg_text_at(trace, ran->plan), &placement.identity))
        tg_scan_fail(&trace->scanner, "the trace does not say which plan its tasks are from, as "
                                      "those of release 1.0.0 do not; record it again");
    for (int t = 0; t < replay.count; t++) {
        const char *worker = tg_text_at(trace, trace->workers.items[ran[t].worker].name);
        placement.tasks[t] =
            (tg_placed_task){.number = ran[t].index,
                             .name = tg_keep_text(file, tg_text_at(trace, ran[t].whole.op)),
                             .tile = tg_keep_text(file, tg_text_at(trace, ran[t].tile)),
                             .worker_name = tg_keep_text(file, worker)};
    }
    return placement;
}

/* A placement has no say in where the parts of a spread task run. */
static tg_trace without_parts(tg_placement_file *file, tg_trace trace) {
    const tg_traced_task *all = trace.tasks.items;
    int count = trace.tasks.count;
    trace.tasks.items = TG_NEW(&file->arena, tg_traced_task, count);
    trace.tasks.count = 0;
    for (int t = 0; t < count; t++)
        if (!all[t].is_part) trace.tasks.items[trace.tasks.count++] = all[t];
    return trace;
}

void tg_add_placements_of_trace(tg_placement_file *file, const tg_trace *trace) {
    const tg_trace tasks_only = without_parts(file, *trace);
    trace = &tasks_only;
    traced_plan *plans = TG_NEW(&file->arena, traced_plan, trace->texts.count); /* by identity */
    int *seen_in = TG_NEW(&file->arena, int, trace->tasks.count);
    traced_plan *commonest = plans;
    for (int first = 0, end; first < trace->tasks.count; first = end) {
        end = end_of_replay(trace, first, seen_in);
        traced_plan *plan = &plans[trace->tasks.items[first].plan];
        if (end - first >= plan->replay.count) plan->replay = (tg_range){first, end - first};
        plan->task_count += end - first;
        if (plan->task_count > commonest->task_count) commonest = plan;
    }
    tg_placement placement = placement_of(file, trace, commonest->replay);
    *TG_ADD(&file->arena, file->placements) = placement;
    for (const traced_plan *plan = plans; plan < plans + trace->texts.count; plan++) {
        if (plan->task_count == 0 || plan == commonest) continue;
        placement = placement_of(file, trace, plan->replay);
        *TG_ADD(&file->arena, file->placements) = placement;
    }
}
