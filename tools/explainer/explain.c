/* tilegrad-explain is the tilegrad command with a planner that shows its working. For each graph it
 * prints every attempt of the search, and then what each pass made in the attempt that won.
 * docs/planner.md reads such an account line by line.
 *
 * The library never prints, so this is linked in with --wrap. It looks at each draft once the last
 * step of the last pass is done, when all that the passes made is still there. */
#include "scheduler/planner/memory/memory.h"
#include "scheduler/planner/planner.h"
#include "scheduler/report/document.h"
#include "scheduler/trace/descriptions.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_NODES_SHOWN = 40, NAME_SIZE = 32 };

// NOLINTBEGIN(bugprone-reserved-identifier): the linker chooses these names.
tg_plan *__real_tg_make_plan(const tg_graph *graph, const tg_planner_options *options);
tg_plan *__wrap_tg_make_plan(const tg_graph *graph, const tg_planner_options *options);
void __real_tg_plan_residency(tg_draft *draft);
void __wrap_tg_plan_residency(tg_draft *draft);
// NOLINTEND(bugprone-reserved-identifier)

typedef struct attempt {
    struct attempt *earlier;
    int number;
    const tg_plan *plan; /* only to compare, since the search frees the plans that lose */
    char *passes;        /* the text to print if it wins */
} attempt;

static attempt *latest;

/* Why the planner makes a plan for the same choices a second time, if it does. */
static const char *reason_for_repeat(const tg_draft *draft) {
    if (draft->needs_short_tasks) return "  replaces the last, with shorter tasks";
    if (!draft->strategy.assumes_steady_tiling) return "  for a first step, which retiles weights";
    if (draft->strategy.most_task_bytes > 0) return "  the best so far, with shorter tasks";
    if (draft->strategy.mesh_shape.cores_speed > 0) return "  the best so far, with the cores";
    return draft->strategy.segment_halvings > 0 ? "  with shorter segments" : "";
}

static void print_summary(int number, const tg_draft *draft) {
    static const char *const recomputed[] = {[TG_RECOMPUTE_NOTHING] = "-",
                                             [TG_RECOMPUTE_CHEAP] = "cheap",
                                             [TG_RECOMPUTE_SEGMENTS] = "segments"};
    const tg_plan *plan = draft->plan;
    const tg_machine *machine = draft->options->machine;
    int64_t peak = 0;
    bool fits = plan->offloaded_bytes <= machine->host_memory;
    for (int d = 0; d < machine->device_count; d++) {
        if (machine->devices[d].kind == machine->devices[0].kind)
            peak = tg_max64(peak, plan->peak_bytes[d]);
        fits &= tg_demand_on(plan, machine, d) <= machine->devices[d].memory;
    }
    char homes[64] = "";
    if (draft->homes.uses_host)
        snprintf(homes, sizeof homes, "  the cores update %.0f%%",
                 100 - 100 * (double)draft->homes.kept / (double)draft->homes.movable);
    printf("%7d  %2d x %-2d  %13" PRId64 "  %-9s  %-9s  %9s  %9s  %-4s  %7s%s%s\n", number,
           plan->tp_groups, plan->tp_group_size, plan->micro_batches,
           recomputed[draft->strategy.recompute],
           draft->strategy.shards_gradients ? "sharded" : "-",
           tg_format_bytes((double)plan->offloaded_bytes).text, tg_format_bytes((double)peak).text,
           fits ? "yes" : "no", tg_format_ms(plan->duration * 1e3).text, homes,
           reason_for_repeat(draft));
}

/* The counts of tiles are those of the node's three levels of splits, over all its axes. */
static void write_node(FILE *out, const tg_draft *draft, const tg_draft_node *node) {
    tg_split tiles = TG_UNSPLIT;
    bool has_partials = false;
    for (int axis = 0; axis < node->rule->axis_count; axis++) {
        tg_split split = node->splits[axis];
        tiles.micro_batches *= split.micro_batches;
        tiles.tp_groups *= split.tp_groups;
        tiles.members *= split.members;
        has_partials |= split.tp_groups * split.members > 1 &&
                        !tg_operand_has_axis(node, node->input_count, axis);
    }
    char name[NAME_SIZE];
    tg_describe_op(node->op, node->attrs, name, sizeof name);
    fprintf(out, "  %-9s  %-8s  %-22s  %-18s  %d x %d x %d%s\n", tg_phase_name(node->phase),
            node->label && *node->label ? node->label : "-", name,
            tg_format_shape(draft->values[node->first_output].type.shape).text, tiles.micro_batches,
            tiles.tp_groups, tiles.members, has_partials ? ", partial results" : "");
}

static void write_passes(FILE *out, const tg_draft *draft) {
    const tg_plan *plan = draft->plan;
    int views = 0;
    int cut = 0;
    for (const tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count;
         node++) {
        int64_t tiles = 1;
        for (int axis = 0; axis < node->rule->axis_count; axis++)
            tiles *= tg_tiles_of(node->splits[axis]);
        views += node->op->is_view;
        cut += tiles > 1;
    }
    int launches = 0;
    int sharing = 0;
    for (const tg_plan_call *call = plan->calls; call < plan->calls + plan->call_count; call++) {
        sharing += call->calls_in_launch > 0;
        launches += call->calls_in_launch > 0 && call->place_in_launch == 0;
    }
    int fetches = 0;
    for (int m = 0; m < plan->move_count; m++) fetches += plan->moves[m].kind == TG_FETCH;

    fprintf(out, "rewrite    %d nodes, of which %d are views and %d recomputed\n",
            draft->node_count, views, plan->recomputed_nodes);
    fprintf(out, "partition  %d nodes cut; the batch has %" PRId64 " samples\n", cut, plan->batch);
    fprintf(out, "lower      %d tile ops, %d calls, %d buffers, %d transfers\n",
            draft->tile_op_count, draft->call_count, draft->buffer_count, draft->transfer_count);
    fprintf(out, "schedule   %d tasks, in which %d calls share %d launches\n", plan->task_count,
            sharing, launches);
    fprintf(out, "memory     %d slots, %s of scratch, %d fetches, %d releases\n", plan->slot_count,
            tg_format_bytes((double)tg_max64(plan->scratch_bytes[TG_DEVICE_CPU],
                                             plan->scratch_bytes[TG_DEVICE_CUDA]))
                .text,
            fetches, plan->move_count - fetches);

    fprintf(out, "\n  %-9s  %-8s  %-22s  %-18s  %s\n", "phase", "module", "node", "result",
            "micro-batches x groups x members");
    int count = 0;
    for (const tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count; node++)
        if (!node->op->is_view && ++count <= MOST_NODES_SHOWN) write_node(out, draft, node);
    if (count > MOST_NODES_SHOWN) fprintf(out, "  and %d more\n", count - MOST_NODES_SHOWN);
}

void __wrap_tg_plan_residency(tg_draft *draft) {
    __real_tg_plan_residency(draft);
    attempt *made = calloc(1, sizeof *made);
    size_t size = 0;
    FILE *out = made ? open_memstream(&made->passes, &size) : NULL;
    if (!out) {
        perror("tilegrad-explain");
        exit(EXIT_FAILURE);
    }
    write_passes(out, draft);
    fclose(out);
    made->earlier = latest;
    made->number = latest ? latest->number + 1 : 1;
    made->plan = draft->plan;
    latest = made;
    print_summary(made->number, draft);
}

tg_plan *__wrap_tg_make_plan(const tg_graph *graph, const tg_planner_options *options) {
    printf("A graph of %d nodes and %d values\n\n", graph->node_count, graph->value_count);
    puts("attempt   mesh    micro-batches  recompute  gradients  offloaded       peak  fits"
         "     step");
    tg_plan *plan = __real_tg_make_plan(graph, options);
    /* An earlier plan that was freed may have had the same address, so the latest match counts. */
    const attempt *winner = latest;
    while (winner && winner->plan != plan) winner = winner->earlier;
    if (winner) printf("\nAttempt %d wins.\n%s\n", winner->number, winner->passes);
    while (latest) {
        attempt *done = latest;
        latest = done->earlier;
        free(done->passes);
        free(done);
    }
    return plan;
}
