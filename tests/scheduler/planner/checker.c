/* The checks of overlaps and of predicted times. The two longer checks have files of their own. */
#include "tests/scheduler/planner/checker.h"

#include "tests/scheduler/planner/lowered.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

const char *fault(const char *format, ...) {
    static char text[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    return text;
}

/* Where a buffer has ended up, and the calls between which it is alive. */
typedef struct {
    int buffer;
    int memory; /* 1 + a slot, -1 - a task for that task's scratch memory, or 0 if it is unused */
    int64_t start, end;
    int first_call, last_call;
} placement;

static void place_operands(const lowered_plan *lowered, int t, int c, placement *placements) {
    const tg_plan *plan = lowered->plan;
    const tg_plan_call *call = &plan->calls[c];
    const tg_plan_call *original = &lowered->calls[lowered_number_of(lowered, call)];
    for (int k = 0; k < operand_count(call); k++) {
        int b = original->operands[k].access;
        if (b == TG_NO_DATA) continue;
        const tg_draft_buffer *buffer = &lowered->buffers[b];
        int access = call->operands[k].access;
        placement *place = &placements[b];
        if (place->memory == 0)
            place->first_call = buffer->input != TG_NONE ? 0 : c - call->place_in_launch;
        place->buffer = b;
        place->memory = access == TG_IN_SCRATCH ? -1 - t : 1 + plan->tasks[t].accesses[access].slot;
        place->start = call->operands[k].offset - original->operands[k].offset;
        place->end = place->start + buffer->bytes;
        place->last_call = buffer->input != TG_NONE || buffer->is_output ? plan->call_count
                                                                         : last_in_launch(plan, c);
    }
}

static int by_memory_and_first_call(const void *a, const void *b) {
    const placement *first = a;
    const placement *second = b;
    return first->memory != second->memory ? first->memory - second->memory
                                           : first->first_call - second->first_call;
}

const char *check_overlaps(const tg_plan *plan) {
    const lowered_plan *lowered = lowered_plan_of(plan);
    tg_arena arena = {0};
    placement *all = TG_NEW(&arena, placement, lowered->buffer_count);
    for (int t = 0; t < plan->task_count; t++)
        for (int c = 0; c < plan->tasks[t].call_count; c++)
            place_operands(lowered, t, plan->tasks[t].first_call + c, all);
    qsort(all, (size_t)lowered->buffer_count, sizeof *all, by_memory_and_first_call);

    const char *found = NULL;
    const placement *end = all + lowered->buffer_count;
    for (const placement *a = all; a < end && !found; a++)
        for (const placement *b = a + 1;
             b < end && a->memory != 0 && b->memory == a->memory && b->first_call <= a->last_call;
             b++)
            if (a->start < b->end && b->start < a->end)
                found =
                    fault("buffers %d and %d overlap in %s during call %d", a->buffer, b->buffer,
                          a->memory < 0 ? "scratch memory" : "a slot", b->first_call);
    tg_arena_free(&arena);
    return found;
}

static double end_of(const tg_plan_task *task) {
    return task->start + task->duration;
}

static const char *check_start(const tg_plan *plan, const tg_machine *machine, int t,
                               const double *written_at) {
    const tg_plan_task *task = &plan->tasks[t];
    if (t > 0 && task->start < task[-1].start) return fault("task %d is out of order", t);
    if (end_of(task) > (1 + tg_is_carried(plan, task)) * plan->duration)
        return fault("task %d ends after the plan", t);
    for (int a = 0; a < task->access_count; a++)
        if (task->start < written_at[task->accesses[a].slot])
            return fault("task %d starts before slot %d is written", t, task->accesses[a].slot);
    int busy = 0;
    for (const tg_plan_task *earlier = plan->tasks; earlier < task; earlier++)
        busy += earlier->device == task->device && end_of(earlier) > task->start;
    return busy < machine->devices[task->device].workers
               ? NULL
               : fault("task %d starts while every worker is busy", t);
}

const char *check_times(const tg_plan *plan, const tg_machine *machine) {
    tg_arena arena = {0};
    double *written_at = TG_NEW(&arena, double, plan->slot_count);
    const char *found = NULL;
    for (int t = 0; t < plan->task_count && !found; t++) {
        const tg_plan_task *task = &plan->tasks[t];
        found = check_start(plan, machine, t, written_at);
        for (int a = 0; a < task->access_count; a++)
            if (task->accesses[a].mode & TG_WRITE)
                written_at[task->accesses[a].slot] = end_of(task);
    }
    tg_arena_free(&arena);
    return found;
}

const char *check_plan(const tg_plan *plan, const tg_machine *machine) {
    const char *found = check_reads(plan);
    if (!found) found = check_overlaps(plan);
    if (!found) found = check_times(plan, machine);
    return found ? found : check_memories(plan, machine);
}
