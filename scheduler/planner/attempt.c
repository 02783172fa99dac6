/* The planner's pipeline: the passes that turn a graph into a plan, for one given strategy. */
#include "scheduler/planner/attempt.h"

#include "scheduler/planner/lower/lower.h"
#include "scheduler/planner/memory/memory.h"
#include "scheduler/planner/partition/partition.h"
#include "scheduler/planner/rewrite/rewrite.h"
#include "scheduler/planner/schedule/schedule.h"

#include <math.h>

static void note_busiest_devices(tg_draft *draft) {
    tg_plan *plan = draft->plan;
    double *busy = TG_NEW(draft->arena, double, plan->device_count);
    for (const tg_plan_task *task = plan->tasks; task < plan->tasks + plan->task_count; task++) {
        const tg_device *device = &draft->options->machine->devices[task->device];
        busy[task->device] += task->duration + device->task_time;
        plan->busiest[device->kind] = fmax(plan->busiest[device->kind], busy[task->device]);
    }
}

void tg_run_pass(tg_draft *draft, tg_pass pass) {
    switch (pass) {
    case TG_PASS_REWRITE:
        /* Fusion may remove the values that declare the batch, so partition/ marks it first. */
        if (tg_declares_batch(draft)) {
            tg_read_axis_rules(draft);
            tg_mark_batch(draft);
        }
        if (draft->options->fusion) tg_fuse_nodes(draft);
        tg_read_axis_rules(draft);
        if (draft->strategy.recompute != TG_RECOMPUTE_NOTHING) tg_recompute_nodes(draft);
        tg_order_nodes(draft);
        break;
    case TG_PASS_PARTITION: tg_choose_tiling(draft); break;
    case TG_PASS_LOWER: tg_lower_nodes(draft); break;
    case TG_PASS_SCHEDULE:
        tg_merge_tile_ops(draft);
        if (draft->options->fusion) tg_share_launches(draft);
        tg_bundle_buffers(draft);
        tg_schedule_tasks(draft);
        break;
    case TG_PASS_MEMORY:
        tg_assign_slots(draft);
        tg_plan_residency(draft);
        tg_order_moves(draft);
        note_busiest_devices(draft);
        break;
    }
}

/* False after raising an error. If memory runs out, the arenas jump back here, so no pass checks
 * its allocations. `placement` may be NULL. */
static bool run_all_passes(tg_draft *draft, const tg_graph *graph, const tg_placement *placement) {
    jmp_buf out_of_memory;
    draft->arena->out_of_memory = draft->plan->arena.out_of_memory = &out_of_memory;
    if (setjmp(out_of_memory)) {
        tg_raise_out_of_memory();
        return false;
    }
    tg_load_graph(draft, graph);
    for (tg_pass pass = TG_PASS_REWRITE; pass < TG_PASS_MEMORY; pass++) tg_run_pass(draft, pass);
    if (placement && !tg_fix_order(draft, placement)) return false;
    tg_run_pass(draft, TG_PASS_MEMORY);
    return true;
}

/* NULL after raising an error. */
static tg_draft *finished_draft(const tg_graph *graph, const tg_planner_options *options,
                                tg_strategy strategy, bool needs_short_tasks,
                                const tg_placement *placement) {
    tg_draft *draft = tg_draft_new(options, strategy);
    if (!draft) {
        tg_raise_out_of_memory();
        return NULL;
    }
    draft->needs_short_tasks = needs_short_tasks;
    if (run_all_passes(draft, graph, placement)) return draft;
    tg_draft_free(draft);
    return NULL;
}

/* The schedule pass gives a lone GPU very long tasks if it estimates that they fit, but only the
 * memory pass knows the true peak, with the holes in scratch memory. */
static bool has_too_long_tasks(const tg_draft *draft) {
    return draft->has_longest_tasks && draft->plan->task_count > 0 &&
           draft->plan->is_short_of_memory[draft->plan->tasks[0].device];
}

tg_attempt tg_attempt_plan(const tg_graph *graph, const tg_planner_options *options,
                           tg_strategy strategy) {
    tg_draft *draft = finished_draft(graph, options, strategy, false, NULL);
    /* Offloading happens between tasks, so it needs short ones. */
    if (draft && has_too_long_tasks(draft)) {
        tg_draft_free(draft);
        draft = finished_draft(graph, options, strategy, true, NULL);
    }
    if (!draft) return (tg_attempt){0};
    tg_attempt attempt = {draft->plan,
                          draft->needs_retiling,
                          strategy,
                          draft->needs_short_tasks,
                          tg_suits_task_parallelism(draft),
                          draft->homes};
    attempt.plan->references++;
    tg_draft_free(draft);
    return attempt;
}

tg_plan *tg_repeat_attempt(const tg_graph *graph, const tg_planner_options *options,
                           const tg_attempt *attempt, const tg_placement *placement) {
    tg_draft *draft =
        finished_draft(graph, options, attempt->strategy, attempt->needs_short_tasks, placement);
    if (!draft) return NULL;
    tg_plan *plan = draft->plan;
    plan->references++;
    tg_draft_free(draft);
    return plan;
}
