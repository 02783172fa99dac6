/* One attempt at a plan: the passes of draft.h, in order. */
#include "runtime/memory/blocks.h"
#include "scheduler/planner/core/draft.h"

#include <stdlib.h>

/* What a program computes from the gradients, such as their norm, is part of its update. */
static tg_phase phase_of(const tg_draft *draft, const tg_graph_node *node) {
    for (int i = 0; i < node->input_count && node->phase == TG_PHASE_FORWARD; i++) {
        int producer = draft->values[node->inputs[i]].producer;
        if (producer != TG_NONE && draft->nodes[producer].phase != TG_PHASE_FORWARD)
            return TG_PHASE_OPTIMIZER;
    }
    return node->phase;
}

static void load_graph(tg_draft *draft, const tg_graph *graph) {
    draft->value_count = graph->value_count;
    draft->values = TG_NEW(draft->arena, tg_draft_value, graph->value_count);
    for (int v = 0; v < graph->value_count; v++) {
        const tg_graph_value *value = &graph->values[v];
        draft->values[v] = (tg_draft_value){.type = value->type,
                                            .is_stored = value->is_stored,
                                            .is_kept = value->is_kept,
                                            .is_retired = value->is_retired,
                                            .in_graph = v,
                                            .producer = TG_NONE,
                                            .root = v,
                                            .successor = TG_NONE,
                                            .tiling = &value->tiling};
    }
    draft->node_count = graph->node_count;
    draft->nodes = TG_NEW(draft->arena, tg_draft_node, graph->node_count);
    for (int n = 0; n < graph->node_count; n++) {
        const tg_graph_node *from = &graph->nodes[n];
        tg_draft_node *node = &draft->nodes[n];
        *node = (tg_draft_node){.op = from->op,
                                .attrs = graph->attrs + from->attrs_offset,
                                .label = from->label,
                                .phase = phase_of(draft, from),
                                .input_count = from->input_count,
                                .output_count = from->output_count,
                                .first_output = from->first_output,
                                .arg_count = from->arg_count,
                                .batch_axis = TG_WHOLE};
        for (int i = 0; i < from->input_count; i++) node->inputs[i] = from->inputs[i];
        for (int a = 0; a < from->arg_count; a++) node->args[a] = from->first_arg + a;
        for (int o = 0; o < from->output_count; o++)
            draft->values[from->first_output + o].producer = n;
    }
}

static void read_rule(tg_draft *draft, tg_draft_node *node) {
    tg_signature signature = {.name = node->op->name,
                              .attrs = node->attrs,
                              .is_for_gpu = tg_device_of(&draft->mesh, 0)->kind != TG_DEVICE_CPU,
                              .input_count = node->input_count,
                              .output_count = node->output_count};
    for (int i = 0; i < node->input_count; i++)
        signature.inputs[i] = &draft->values[node->inputs[i]].type;
    for (int o = 0; o < node->output_count; o++)
        signature.outputs[o] = draft->values[node->first_output + o].type;
    node->rule = TG_NEW(draft->arena, tg_rule, 1);
    tg_rule_init(node->rule);
    node->op->axes(&signature, node->rule);
    if (node->op->is_view)
        draft->values[node->first_output].root = draft->values[node->inputs[0]].root;
}

tg_work tg_work_of(const tg_draft *draft, const tg_draft_node *node) {
    if (!node->rule->is_product) return TG_VECTOR_WORK;
    for (int i = 0; i < node->input_count; i++)
        if (draft->values[node->inputs[i]].type.dtype == TG_BF16 ||
            node->rule->inputs[i].is_rounded)
            return TG_BF16_PRODUCT;
    return TG_PRODUCT;
}

double tg_node_time(const tg_draft *draft, const tg_draft_node *node, const tg_device *device) {
    double bytes = 0;
    for (int k = 0; k < tg_operand_count(node); k++)
        bytes += tg_bytes_of(draft, tg_operand_value(node, k));
    return tg_kernel_time(device, tg_work_of(draft, node), node->rule->flops, bytes);
}

/* The arenas are the caller's, since longjmp would leave locals that have changed undefined. */
static bool run_passes(tg_draft *draft, const tg_graph *graph) {
    jmp_buf out_of_memory;
    draft->arena->out_of_memory = draft->plan->arena.out_of_memory = &out_of_memory;
    if (setjmp(out_of_memory)) return false;
    draft->mesh = tg_make_mesh(draft->arena, draft->options, draft->strategy.mesh_shape);
    draft->plan->tp_groups = draft->mesh.tp_group_count;
    draft->plan->tp_group_size = draft->mesh.tp_group_size;
    load_graph(draft, graph);
    if (draft->options->fusion) tg_fuse_nodes(draft);
    for (int n = 0; n < draft->node_count; n++)
        if (draft->nodes[n].op) read_rule(draft, &draft->nodes[n]);
    if (draft->strategy.recompute != TG_RECOMPUTE_NOTHING) tg_recompute_nodes(draft);
    tg_order_nodes(draft);
    tg_choose_tiling(draft);
    tg_lower_nodes(draft);
    tg_merge_tile_ops(draft);
    if (draft->options->fusion) tg_share_launches(draft);
    tg_bundle_buffers(draft);
    tg_schedule_tasks(draft);
    tg_assign_slots(draft);
    tg_plan_residency(draft);
    return true;
}

/* Sets the draft's plan, or leaves it NULL after raising an error. */
static void make_plan(tg_draft *draft, const tg_graph *graph) {
    tg_arena arena = {0};
    draft->arena = &arena;
    draft->plan = malloc(sizeof(tg_plan));
    if (draft->plan) *draft->plan = (tg_plan){.references = 1, .micro_batches = 1};
    bool planned = draft->plan && run_passes(draft, graph);
    tg_arena_free(&arena);
    draft->arena = NULL;
    if (planned) return;
    tg_plan_unref(draft->plan);
    draft->plan = NULL;
    tg_raise_out_of_memory();
}

/* Nothing that a task uses can be evicted, so a long one must also fit beside the loans of blocks.
 */
static bool leaves_room(const tg_draft *draft) {
    int lone = draft->plan->tasks[0].device;
    double memory = (double)draft->options->machine->devices[lone].memory;
    return !draft->plan->is_short_of_memory[lone] &&
           (double)draft->plan->peak_bytes[lone] <= (1 - TG_LOST_TO_LARGER_BLOCKS) * memory;
}

tg_attempt tg_attempt_plan(const tg_graph *graph, const tg_planner_options *options,
                           tg_strategy strategy) {
    tg_draft draft = {.options = options, .strategy = strategy};
    make_plan(&draft, graph);
    /* The holes in scratch memory are known only now. Offloading needs short tasks to hide behind.
     */
    if (draft.plan && draft.has_longest_tasks && draft.plan->task_count > 0 &&
        !leaves_room(&draft)) {
        tg_plan_unref(draft.plan);
        draft = (tg_draft){.options = options, .strategy = strategy, .needs_short_tasks = true};
        make_plan(&draft, graph);
    }
    return (tg_attempt){draft.plan, draft.plan && draft.needs_retiling};
}
