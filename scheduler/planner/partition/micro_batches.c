/* Micro-batches, or gradient accumulation. The batch's class is cut into pieces, and the schedule
 * finishes one, forward and backward, before it begins the next. Sums over the batch, such as the
 * weights' gradients, accumulate from one to the next. The graph itself is unchanged, and so are
 * dropout and batch statistics.
 *
 * A node that has the batch axis and reads a sum over the whole batch, as batch norm does, cannot
 * run until every micro-batch has added to that sum. So the step goes over the micro-batches
 * several times, and each such pass is a *round*. */
#include "scheduler/planner/partition/steps.h"

#include <limits.h>

static bool reads_batch(const tg_draft *draft, tg_axis_class *classes, const tg_draft_node *node,
                        int batch) {
    for (int i = 0; i < node->input_count; i++)
        if (tg_value_has_class(draft, classes, node->inputs[i], batch)) return true;
    return false;
}

/* Puts each node in the last round that it can be in. The backward pass of a mean loss needs the
 * count of labels, which is a sum over the batch. If the forward pass ran in that earlier round,
 * the activations of all micro-batches would have to be held until the next. */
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

/* Then moves the backward pass to the first round that it can be in, since it is what frees the
 * activations. Nodes without the batch axis likewise follow their inputs at once. */
static void advance_backward_pass(tg_draft *draft, tg_axis_class *classes, int batch) {
    int *ready_in = TG_NEW(draft->arena, int, draft->value_count);
    for (tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count; node++) {
        bool may_sum = reads_batch(draft, classes, node, batch);
        if (node->batch_axis == TG_WHOLE || node->is_recomputed ||
            (may_sum && node->phase != TG_PHASE_FORWARD)) {
            node->round = 0;
            for (int i = 0; i < node->input_count; i++)
                node->round = (int)tg_max64(node->round, ready_in[node->inputs[i]]);
        }
        for (int v = node->first_output; v < node->first_output + node->output_count; v++)
            ready_in[v] = node->round + (may_sum && !tg_value_has_class(draft, classes, v, batch));
    }
}

/* A recomputed node has been advanced only so that it does not hold the backward pass up. It
 * belongs in the round that first needs it, since its result would otherwise have to be held. */
static void put_off_recomputation(tg_draft *draft, tg_axis_class *classes, int batch) {
    int *needed_in = TG_NEW(draft->arena, int, draft->value_count);
    for (int v = 0; v < draft->value_count; v++) needed_in[v] = INT_MAX;
    for (tg_draft_node *node = draft->nodes + draft->node_count; node-- > draft->nodes;) {
        bool may_sum = reads_batch(draft, classes, node, batch);
        int64_t last = INT_MAX;
        for (int v = node->first_output; v < node->first_output + node->output_count; v++)
            if (needed_in[v] < INT_MAX)
                last = tg_min64(last, needed_in[v] - (may_sum && !tg_value_has_class(draft, classes,
                                                                                     v, batch)));
        if ((node->is_recomputed || node->op->is_view) && last < INT_MAX) node->round = (int)last;
        for (int i = 0; i < node->input_count; i++)
            needed_in[node->inputs[i]] = (int)tg_min64(needed_in[node->inputs[i]], node->round);
    }
}

/* 0 for the whole batch. */
static int64_t micro_batch_size(const tg_draft *draft) {
    const tg_strategy *strategy = &draft->strategy;
    return draft->plan->has_samples && strategy->most_samples > 0 ? strategy->most_samples
                                                                  : strategy->micro_batch_size;
}

int tg_cut_micro_batches(tg_draft *draft, tg_axis_class *classes) {
    int batch = tg_class_of_batch(draft, classes);
    draft->plan->has_samples = batch != TG_NONE || draft->options->slices_any_graph;
    if (batch == TG_NONE) batch = tg_class_to_slice(draft, classes);
    if (batch == TG_NONE) return TG_NONE;
    draft->plan->batch = classes[batch].units;
    if (micro_batch_size(draft) > 0)
        draft->plan->micro_batches = tg_min64(
            tg_ceil_div(classes[batch].units, micro_batch_size(draft)), TG_MOST_MICRO_BATCHES);
    if (draft->plan->micro_batches == 1 && draft->mesh.tp_group_count == 1) return TG_NONE;

    for (tg_draft_node *node = draft->nodes; node < draft->nodes + draft->node_count; node++)
        for (int axis = node->rule->axis_count - 1; axis >= 0 && !node->op->is_view; axis--)
            if (tg_class_of_axis(classes, node, axis) == batch) node->batch_axis = axis;
    if (draft->plan->micro_batches == 1) return batch;
    assign_last_rounds(draft, classes, batch);
    advance_backward_pass(draft, classes, batch);
    put_off_recomputation(draft, classes, batch);
    return batch;
}
