#include "scheduler/draft.h"

#include <stdlib.h>

static void load_graph(tg_draft *draft, const tg_graph *graph) {
    draft->value_count = graph->value_count;
    draft->values = TG_NEW(draft->arena, tg_draft_value, graph->value_count);
    for (int v = 0; v < graph->value_count; v++) {
        const tg_graph_value *value = &graph->values[v];
        draft->values[v] =
            (tg_draft_value){.type = value->type,
                             .is_stored = value->is_stored,
                             .is_kept = value->is_kept,
                             .is_retired = value->is_retired,
                             .producer = TG_NONE,
                             .root = v,
                             .successor = TG_NONE,
                             .tiling = value->is_stored ? value->tiling : tg_one_tile()};
    }
    draft->node_count = graph->node_count;
    draft->nodes = TG_NEW(draft->arena, tg_draft_node, graph->node_count);
    for (int n = 0; n < graph->node_count; n++) {
        const tg_graph_node *from = &graph->nodes[n];
        tg_draft_node *node = &draft->nodes[n];
        *node = (tg_draft_node){.op = from->op,
                                .attrs = graph->attrs + from->attrs_offset,
                                .phase = from->phase,
                                .input_count = from->input_count,
                                .output_count = from->output_count,
                                .first_output = from->first_output,
                                .arg_count = from->arg_count};
        for (int i = 0; i < from->input_count; i++) node->inputs[i] = from->inputs[i];
        for (int a = 0; a < from->arg_count; a++) node->args[a] = from->first_arg + a;
        for (int o = 0; o < from->output_count; o++)
            draft->values[from->first_output + o].producer = n;
        for (int axis = 0; axis < TG_MAX_AXES; axis++) node->cuts[axis] = TG_UNCUT;
    }
}

/* The arenas are the caller's, since longjmp would leave locals that have changed undefined. */
static bool run_passes(tg_draft *draft, const tg_graph *graph) {
    jmp_buf out_of_memory;
    draft->arena->out_of_memory = draft->plan->arena.out_of_memory = &out_of_memory;
    if (setjmp(out_of_memory)) return false;
    load_graph(draft, graph);
    if (draft->options->fusion) tg_fuse_nodes(draft);
    tg_order_nodes(draft);
    tg_choose_tiling(draft);
    tg_lower_nodes(draft);
    tg_merge_jobs(draft);
    tg_schedule_tasks(draft);
    tg_assign_slots(draft);
    return true;
}

tg_plan *tg_make_plan(const tg_graph *graph, const tg_planner_options *options) {
    tg_arena arena = {0};
    tg_draft draft = {.options = options, .arena = &arena, .plan = calloc(1, sizeof(tg_plan))};
    if (draft.plan) draft.plan->references = 1;
    bool planned = draft.plan && run_passes(&draft, graph);
    tg_arena_free(&arena);
    if (planned) return draft.plan;
    tg_plan_unref(draft.plan);
    tg_raise_out_of_memory();
    return NULL;
}
