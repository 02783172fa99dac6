#include "runtime/graph/capture.h"

#include <stdlib.h>
#include <string.h>

static bool raise_expired(const tg_value *value) {
    if (value->stored && value->stored->is_stand_in)
        tg_raise(TG_ERROR_STATE,
                 "realize: this tensor belongs to a prepared plan, and has a value only if it is "
                 "among the plan's results, after tg_plan_execute");
    else if (value->stored && value->stored->entry)
        tg_raise(TG_ERROR_STATE, "realize: this tensor was made in a rehearsal, and has no value");
    else if (value->stored)
        tg_raise(TG_ERROR_STATE, "realize: a %s tensor lost its value at tg_shutdown",
                 tg_format_shape(value->type.shape).text);
    else
        tg_raise(TG_ERROR_EXPIRED,
                 "realize: this temporary was not kept, and a %s tensor that it was computed from "
                 "has since been updated in place; call tg_retain on it before the update",
                 tg_format_shape(value->type.shape).text);
    return false;
}

static bool visit(tg_capture *capture, const tg_value *value) {
    if (value->stored)
        return tg_stored_is_live(value->stored) ||
               (value->stored->is_stand_in && capture->takes_stand_ins) || raise_expired(value);
    tg_node *node = value->node;
    if (node->capture == capture->id) return true;
    if (!node->can_run) return raise_expired(value);
    node->capture = capture->id;
    return TG_PUSH(capture->nodes, node);
}

static int by_sequence(const void *a, const void *b) {
    uint64_t first = (*(tg_node *const *)a)->sequence;
    uint64_t second = (*(tg_node *const *)b)->sequence;
    return (first > second) - (first < second);
}

static bool find_nodes(tg_capture *capture, tg_value *const *targets, size_t count) {
    for (size_t t = 0; t < count; t++)
        if (!visit(capture, targets[t])) return false;
    for (size_t n = 0; n < capture->nodes.count; n++) {
        const tg_node *node = capture->nodes.items[n];
        for (int i = 0; i < node->input_count; i++)
            if (!visit(capture, node->inputs[i])) return false;
    }
    if (capture->nodes.count)
        qsort(capture->nodes.items, capture->nodes.count, sizeof(tg_node *), by_sequence);
    return true;
}

static bool add_value(tg_capture *capture, tg_value *value, bool is_exposed) {
    value->capture = capture->id;
    value->number = (int)capture->values.count;
    return TG_PUSH(capture->values,
                   ((tg_captured_value){.value = value, .is_exposed = is_exposed}));
}

static bool number_values(tg_capture *capture) {
    for (size_t n = 0; n < capture->nodes.count; n++) {
        tg_node *node = capture->nodes.items[n];
        bool is_exposed = node->op->explain_fault != NULL;
        for (int i = 0; i < node->input_count; i++) {
            tg_value *input = node->inputs[i];
            if (input->capture != capture->id &&
                !add_value(capture, input, input->stored->is_exposed))
                return false;
            tg_captured_value *captured = &capture->values.items[input->number];
            captured->due_readers += node->is_due;
            captured->has_new_reader |= !node->has_run;
            is_exposed |= captured->is_exposed;
        }
        is_exposed &= !node->op->is_guarded && !node->is_guarded;
        for (int o = 0; o < node->output_count; o++)
            if (!add_value(capture, &node->outputs[o], is_exposed)) return false;
    }
    return true;
}

/* A stored target that no node reads is numbered all the same. */
static bool number_targets(tg_capture *capture, tg_value *const *targets, size_t count) {
    for (size_t t = 0; t < count; t++)
        if (targets[t]->capture != capture->id &&
            !add_value(capture, targets[t], targets[t]->stored->is_exposed))
            return false;
    return true;
}

static bool is_wanted_later(const tg_captured_value *captured) {
    const tg_value *value = captured->value;
    if (value->keepers > 0 || value->readers > captured->due_readers) return true;
    /* A temporary that new work has made us compute again would be asked for a third time. */
    return value->node->has_run && value->names > 0 && captured->has_new_reader;
}

static void describe_value(const tg_captured_value *captured, tg_graph_value *described) {
    const tg_value *value = captured->value;
    /* Field by field, so that the padding stays zero. */
    described->type.dtype = value->type.dtype;
    described->type.shape.rank = value->type.shape.rank;
    for (int d = 0; d < value->type.shape.rank; d++)
        described->type.shape.dims[d] = value->type.shape.dims[d];
    described->is_stored = value->stored != NULL;
    described->is_kept = !value->stored && is_wanted_later(captured);
    described->is_retired =
        value->superseded && value->names == 0 && value->pins == 0 && !is_wanted_later(captured);
    if (value->stored) described->tiling = value->stored->tiling;
    /* How a stored value was made must not matter, or a resumed run would get another plan. */
    described->implies_batch = value->implies_batch && !value->stored;
}

/* Several tensors can name one value, and a gradient rule reads it through one that declares
 * nothing. So the value gets all that any of its readers knew, and of two roles the higher. */
static void gather_declarations(const tg_node *node, tg_graph_value *values) {
    for (int i = 0; i < node->input_count; i++) {
        tg_declaration *all = &values[node->inputs[i]->number].declared;
        if (node->declared[i].role > all->role) all->role = node->declared[i].role;
        all->batch_axes |= node->declared[i].batch_axes;
    }
}

static bool describe_node(tg_capture *capture, const tg_node *node, tg_graph_node *described) {
    described->op = node->op;
    described->label = node->label;
    described->phase = node->phase;
    described->is_guarded = node->is_guarded;
    described->input_count = node->input_count;
    described->output_count = node->output_count;
    for (int i = 0; i < node->input_count; i++) described->inputs[i] = node->inputs[i]->number;
    described->first_output = node->outputs[0].number;
    described->first_arg = (int)capture->args.count;
    described->arg_count = node->arg_count;
    for (int a = 0; a < node->arg_count; a++)
        if (!TG_PUSH(capture->args, node->args[a])) return false;
    return true;
}

/* A node lets go of its inputs once a result is stored, so its other results must be stored too. */
static void keep_results_together(const tg_graph_node *node, tg_graph_value *values) {
    tg_graph_value *results = &values[node->first_output];
    bool any_kept = false;
    for (int o = 0; o < node->output_count; o++) any_kept |= results[o].is_kept;
    for (int o = 0; o < node->output_count && any_kept; o++) {
        results[o].is_kept = true;
        results[o].is_retired = false;
    }
}

static size_t attrs_room(const tg_node *node) {
    return (size_t)tg_round_up((int64_t)node->op->attrs_size, sizeof(int64_t));
}

static bool describe(tg_capture *capture, tg_value *const *targets, size_t count) {
    size_t values_at = capture->nodes.count * sizeof(tg_graph_node);
    size_t attrs_at = values_at + capture->values.count * sizeof(tg_graph_value);
    size_t size = attrs_at;
    for (size_t n = 0; n < capture->nodes.count; n++) size += attrs_room(capture->nodes.items[n]);
    if (!TG_RESERVE(capture->bytes, size + 1)) return false;
    unsigned char *bytes = memset(capture->bytes.items, 0, size);
    tg_graph_node *nodes = (tg_graph_node *)bytes;
    tg_graph_value *values = (tg_graph_value *)(bytes + values_at);

    for (size_t v = 0; v < capture->values.count; v++)
        describe_value(&capture->values.items[v], &values[v]);
    for (size_t t = 0; t < count; t++)
        if (!targets[t]->stored) values[targets[t]->number].is_kept = true;
    size_t attrs_offset = 0;
    for (size_t n = 0; n < capture->nodes.count; n++) {
        const tg_node *node = capture->nodes.items[n];
        if (!describe_node(capture, node, &nodes[n])) return false;
        gather_declarations(node, values);
        keep_results_together(&nodes[n], values);
        nodes[n].attrs_offset = attrs_offset;
        memcpy(bytes + attrs_at + attrs_offset, node->attrs, node->op->attrs_size);
        attrs_offset += attrs_room(node);
    }
    capture->graph = (tg_graph){.node_count = (int)capture->nodes.count,
                                .value_count = (int)capture->values.count,
                                .nodes = nodes,
                                .values = values,
                                .attrs = bytes + attrs_at,
                                .bytes = bytes,
                                .size = size};
    return true;
}

bool tg_capture_graph(tg_capture *capture, tg_value *const *targets, size_t count) {
    capture->id = tg_new_id();
    capture->nodes.count = capture->values.count = capture->args.count = 0;
    return find_nodes(capture, targets, count) && number_values(capture) &&
           number_targets(capture, targets, count) && describe(capture, targets, count);
}

bool tg_is_training_step(const tg_capture *capture) {
    for (int n = capture->graph.node_count - 1; n >= 0; n--)
        if (capture->graph.nodes[n].phase != TG_PHASE_FORWARD) return true;
    return false;
}

void tg_capture_free(tg_capture *capture) {
    free(capture->nodes.items);
    free(capture->values.items);
    free(capture->args.items);
    free(capture->bytes.items);
    *capture = (tg_capture){0};
}
