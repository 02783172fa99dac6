#include "scheduler/draft.h"

#include <string.h>

/* Adds `change` to the count of nodes that read each of this node's inputs. */
static void count_as_reader(const tg_draft_node *node, int *readers, int change) {
    for (int i = 0; i < node->input_count; i++) {
        bool is_repeat = false;
        for (int j = 0; j < i; j++) is_repeat |= node->inputs[j] == node->inputs[i];
        if (!is_repeat) readers[node->inputs[i]] += change;
    }
}

static void to_fusable(const tg_draft *draft, const tg_draft_node *node, tg_fusable *fusable) {
    fusable->op = node->op;
    memcpy(fusable->attrs, node->attrs, node->op->attrs_size);
    fusable->input_count = node->input_count;
    memcpy(fusable->inputs, node->inputs, sizeof node->inputs);
    fusable->arg_count = node->arg_count;
    memcpy(fusable->args, node->args, sizeof node->args);
    fusable->result = node->first_output;
    fusable->type = &draft->values[node->first_output].type;
}

static void from_fusable(tg_draft *draft, const tg_fusable *fusable, tg_draft_node *node) {
    node->op = fusable->op;
    node->attrs = tg_arena_copy(draft->arena, fusable->attrs, 1, fusable->op->attrs_size);
    node->input_count = fusable->input_count;
    memcpy(node->inputs, fusable->inputs, sizeof node->inputs);
    node->arg_count = fusable->arg_count;
    memcpy(node->args, fusable->args, sizeof node->args);
}

static bool absorb(tg_draft *draft, tg_draft_node *node, int input, int *readers) {
    const tg_draft_value *value = &draft->values[input];
    if (value->producer == TG_NONE) return false;
    tg_draft_node *source = &draft->nodes[value->producer];
    if (source->output_count > 1 || node->output_count > 1 || !(source->op->fuse || node->op->fuse))
        return false;

    tg_fusable producer;
    tg_fusable consumer;
    tg_fusable fused = {0};
    to_fusable(draft, source, &producer);
    to_fusable(draft, node, &consumer);
    bool shared = value->is_kept || readers[input] > 1;
    if (!(node->op->fuse && node->op->fuse(&producer, &consumer, shared, &fused)) &&
        !(source->op->fuse && source->op->fuse(&producer, &consumer, shared, &fused)))
        return false;

    count_as_reader(node, readers, -1);
    if (fused.op != node->op) node->label = source->label;
    from_fusable(draft, &fused, node);
    count_as_reader(node, readers, 1);
    if (readers[input] == 0 && !value->is_kept) {
        count_as_reader(source, readers, -1);
        source->op = NULL;
    }
    return true;
}

void tg_fuse_nodes(tg_draft *draft) {
    int *readers = TG_NEW(draft->arena, int, draft->value_count);
    for (int n = 0; n < draft->node_count; n++) count_as_reader(&draft->nodes[n], readers, 1);
    for (int n = 0; n < draft->node_count; n++) {
        tg_draft_node *node = &draft->nodes[n];
        /* Each success brings new inputs, and may leave an old one with this as its only reader. */
        for (int i = 0; i < node->input_count;)
            i = absorb(draft, node, node->inputs[i], readers) ? 0 : i + 1;
    }
}
