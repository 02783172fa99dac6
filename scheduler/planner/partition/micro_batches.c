/* Micro-batches. The batch's class is cut into micro-batches, and the schedule finishes one
 * micro-batch, forward and backward, before it begins the next. Sums over the batch accumulate from
 * micro-batch to micro-batch. The graph itself is unchanged, and so are dropout and batch
 * statistics. */
#include "scheduler/planner/partition/axis_classes.h"

#include <math.h>

/* The batch leads more bytes of temporaries than any other class that no weight has. */
static int find_batch(const tg_draft *draft, tg_axis_class *classes) {
    double *bytes = TG_NEW(draft->arena, double, (size_t)draft->value_count *TG_MAX_RANK);
    for (int v = 0; v < draft->value_count; v++) {
        const tg_draft_value *value = &draft->values[v];
        for (int d = 0; d < value->type.shape.rank && value->successor != TG_NONE; d++)
            bytes[tg_class_of_dimension(classes, v, d)] = -INFINITY;
    }
    for (const tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count;
         node++) {
        const tg_type *type = &draft->values[node->first_output].type;
        if (type->shape.rank > 0 && !node->op->is_view)
            bytes[tg_class_of_dimension(classes, node->first_output, 0)] +=
                (double)tg_type_bytes(type);
    }
    int batch = TG_NONE;
    for (int class = 0; class < draft->value_count * TG_MAX_RANK; class ++)
        if (classes[class].units > 1 && bytes[class] > (batch == TG_NONE ? 0 : bytes[batch]))
            batch = class;
    return batch;
}

static bool reads_batch(const tg_draft *draft, tg_axis_class *classes, const tg_draft_node *node,
                        int batch) {
    for (int i = 0; i < node->input_count; i++)
        if (tg_value_has_class(draft, classes, node->inputs[i], batch)) return true;
    return false;
}

/* A node that needs a sum over the whole batch must wait for a later round of micro-batches. Each
 * node goes in the last round that it can, so that the forward pass shares one with the backward
 * pass although that needs the count of labels. */
static void assign_last_rounds(tg_draft *draft, tg_axis_class *classes, int batch) {
    int *rounds_after = TG_NEW(draft->arena, int, draft->value_count);
    int most = 0;
    for (int n = draft->node_count - 1; n >= 0; n--) {
        tg_draft_node *node = &draft->nodes[n];
        bool may_sum = reads_batch(draft, classes, node, batch);
        int after = node->batch_axis != TG_WHOLE;
        for (int v = node->first_output; v < node->first_output + node->output_count; v++)
            after = (int)tg_max64(after,
                                  rounds_after[v] +
                                      (may_sum && !tg_value_has_class(draft, classes, v, batch)));
        for (int i = 0; i < node->input_count; i++)
            rounds_after[node->inputs[i]] = (int)tg_max64(rounds_after[node->inputs[i]], after);
        node->round = after;
        most = (int)tg_max64(most, after);
    }
    for (int n = 0; n < draft->node_count; n++)
        draft->nodes[n].round = most - draft->nodes[n].round;
}

/* But the backward pass goes as early as it can, since it is what frees the activations. */
static void advance_backward_pass(tg_draft *draft, tg_axis_class *classes, int batch) {
    int *ready_in = TG_NEW(draft->arena, int, draft->value_count);
    for (tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count; node++) {
        bool may_sum = reads_batch(draft, classes, node, batch);
        if (node->batch_axis == TG_WHOLE ||
            (may_sum && node->phase != TG_PHASE_FORWARD && !node->is_recomputed)) {
            node->round = 0;
            for (int i = 0; i < node->input_count; i++)
                node->round = (int)tg_max64(node->round, ready_in[node->inputs[i]]);
        }
        for (int v = node->first_output; v < node->first_output + node->output_count; v++)
            ready_in[v] = node->round + (may_sum && !tg_value_has_class(draft, classes, v, batch));
    }
}

int tg_cut_micro_batches(tg_draft *draft, tg_axis_class *classes) {
    int batch = find_batch(draft, classes);
    if (batch == TG_NONE) return TG_NONE;
    draft->plan->batch = classes[batch].units;
    if (draft->strategy.micro_batch_size > 0)
        draft->plan->micro_batches =
            tg_min64(tg_ceil_div(classes[batch].units, draft->strategy.micro_batch_size),
                     TG_MOST_MICRO_BATCHES);
    if (draft->plan->micro_batches == 1 && draft->mesh.tp_group_count == 1) return TG_NONE;

    for (tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count; node++)
        for (int axis = node->rule->axis_count - 1; axis >= 0 && !node->op->is_view; axis--)
            if (tg_class_of_axis(classes, node, axis) == batch) node->batch_axis = axis;
    if (draft->plan->micro_batches == 1) return batch;
    assign_last_rounds(draft, classes, batch);
    advance_backward_pass(draft, classes, batch);
    return batch;
}
