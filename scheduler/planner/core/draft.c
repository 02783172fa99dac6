/* Making and freeing a draft, and the questions about it that several passes ask. */
#include "scheduler/planner/core/draft.h"

#include <stdlib.h>

tg_draft *tg_draft_new(const tg_planner_options *options, tg_strategy strategy) {
    tg_draft *draft = malloc(sizeof *draft);
    tg_plan *plan = malloc(sizeof *plan);
    if (!draft || !plan) {
        free(draft);
        free(plan);
        return NULL;
    }
    *plan = (tg_plan){.references = 1, .micro_batches = 1};
    *draft = (tg_draft){.options = options, .strategy = strategy, .plan = plan};
    draft->arena = &draft->own_arena;
    return draft;
}

void tg_draft_free(tg_draft *draft) {
    if (!draft) return;
    tg_arena_free(draft->arena);
    tg_plan_unref(draft->plan);
    free(draft);
}

/* A program records what it computes from the gradients, such as their norm, outside any phase, so
 * it is marked as forward. But it cannot run before the backward pass, and belongs to the
 * update. */
static tg_phase phase_of(const tg_draft *draft, const tg_graph_node *node) {
    for (int i = 0; i < node->input_count && node->phase == TG_PHASE_FORWARD; i++) {
        int producer = draft->values[node->inputs[i]].producer;
        if (producer != TG_NONE && draft->nodes[producer].phase != TG_PHASE_FORWARD)
            return TG_PHASE_OPTIMIZER;
    }
    return node->phase;
}

static void allocate_for_devices(tg_draft *draft) {
    tg_plan *plan = draft->plan;
    int count = plan->device_count = draft->options->machine->device_count;
    plan->peak_bytes = TG_NEW(&plan->arena, int64_t, count);
    plan->is_short_of_memory = TG_NEW(&plan->arena, bool, count);
    draft->workspace_bytes =
        tg_arena_alloc(draft->arena, (size_t)count, sizeof *draft->workspace_bytes);
    draft->in_scratch = TG_NEW(draft->arena, tg_memory_use, count);
}

void tg_load_graph(tg_draft *draft, const tg_graph *graph) {
    allocate_for_devices(draft);
    draft->mesh = tg_make_mesh(draft->arena, draft->options, draft->strategy.mesh_shape);
    draft->plan->tp_groups = draft->mesh.tp_group_count;
    draft->plan->tp_group_size = draft->mesh.tp_group_size;
    draft->value_count = graph->value_count;
    draft->values = TG_NEW(draft->arena, tg_draft_value, graph->value_count);
    for (int v = 0; v < graph->value_count; v++) {
        const tg_graph_value *value = &graph->values[v];
        draft->values[v] = (tg_draft_value){.type = value->type,
                                            .is_stored = value->is_stored,
                                            .is_kept = value->is_kept,
                                            .is_retired = value->is_retired,
                                            .declared = value->declared,
                                            .implies_batch = value->implies_batch,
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

tg_work tg_work_of(const tg_draft *draft, const tg_draft_node *node) {
    if (!node->rule->is_product) return TG_VECTOR_WORK;
    if (node->rule->stated_work != TG_VECTOR_WORK) return node->rule->stated_work;
    if (draft->values[node->inputs[0]].type.dtype == TG_F64) return TG_F64_PRODUCT;
    for (int i = 0; i < node->input_count; i++)
        if (draft->values[node->inputs[i]].type.dtype == TG_BF16 ||
            node->rule->inputs[i].is_rounded)
            return TG_BF16_PRODUCT;
    return TG_PRODUCT;
}

double tg_time_of_part(const tg_draft *draft, const tg_draft_node *node, const tg_device *device,
                       double parts, double bytes) {
    const tg_rule *rule = node->rule;
    tg_speed speed = rule->speeds[device->kind];
    speed.seconds /= parts;
    if (rule->passes > 0) bytes *= rule->passes;
    return tg_time_at_speed(
        speed, tg_kernel_time(device, tg_work_of(draft, node), rule->flops / parts, bytes));
}

double tg_node_time(const tg_draft *draft, const tg_draft_node *node, const tg_device *device) {
    double bytes = 0;
    for (int k = 0; k < tg_operand_count(node); k++)
        bytes += tg_bytes_of(draft, tg_operand_value(node, k));
    return tg_time_of_part(draft, node, device, 1, bytes);
}

int *tg_tasks_of_tile_ops(const tg_draft *draft) {
    int *tasks = TG_NEW(draft->arena, int, draft->tile_op_count);
    for (int t = 0; t < draft->task_count; t++)
        for (int j = 0; j < draft->tasks[t].tile_op_count; j++)
            tasks[draft->tasks[t].tile_ops[j]] = t;
    return tasks;
}
