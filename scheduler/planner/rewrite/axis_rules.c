/* Asks each node's op for its axis rule, which is all that the later passes know about the op. */
#include "scheduler/planner/rewrite/rewrite.h"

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

void tg_read_axis_rules(tg_draft *draft) {
    for (int n = 0; n < draft->node_count; n++)
        if (draft->nodes[n].op) read_rule(draft, &draft->nodes[n]);
}
