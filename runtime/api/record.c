#include "runtime/api/record.h"

#include "runtime/api/realize.h"
#include "runtime/graph/preparation.h"

#include <string.h>

/* Past this many nodes, recording realizes them by itself. A program that never reads would
 * otherwise record without end. No real step comes near this. */
#define MAX_UNREALIZED_NODES 65536

static bool infer(const tg_request *request, tg_signature *signature) {
    signature->name = request->name ? request->name : request->op->name;
    signature->attrs = request->attrs;
    signature->input_count = request->input_count;
    memcpy(signature->outputs, request->outputs,
           (size_t)signature->output_count * sizeof request->outputs[0]);
    for (int i = 0; i < request->input_count; i++) {
        if (!tg_usable(signature->name, request->inputs[i])) return false;
        signature->inputs[i] = tg_type_of(request->inputs[i]);
    }
    if (request->op->shape && !request->op->shape(signature)) return false;
    for (int o = 0; o < signature->output_count; o++)
        if (!tg_check_type(signature->name, &signature->outputs[o])) return false;
    return true;
}

static tg_node *make_node(const tg_request *request, const tg_signature *signature) {
    tg_value *inputs[TG_MAX_INPUTS];
    for (int i = 0; i < request->input_count; i++) {
        inputs[i] = tg_value_to_read(request->inputs[i]);
        if (!inputs[i]) return NULL;
    }
    tg_node *node =
        tg_node_new(request->op, signature->outputs, signature->output_count, request->arg_count);
    if (!node) return NULL;
    const tg_thread *thread = tg_this_thread();
    node->phase = thread->phase;
    node->label = thread->label;
    if (thread->preparation) node->preparation = thread->preparation->id;
    if (request->attrs) memcpy(node->attrs, request->attrs, request->op->attrs_size);
    for (int a = 0; a < request->arg_count; a++) node->args[a] = request->args[a];
    for (int i = 0; i < request->input_count; i++) node->declared[i] = request->inputs[i]->declared;
    tg_graph_lock();
    for (int i = 0; i < request->input_count; i++) tg_node_add_input_locked(node, inputs[i]);
    tg_graph_unlock();
    return node;
}

tg_tensor *tg_record(const tg_request *request, tg_tensor **results) {
    tg_tensor *own_results[TG_MAX_OUTPUTS] = {0};
    if (!results) results = own_results;
    tg_signature signature;
    signature.output_count = request->output_count > 1 ? request->output_count : 1;

    tg_node *node = infer(request, &signature) ? make_node(request, &signature) : NULL;
    bool failed = !node;
    for (int o = 0; node && o < node->output_count; o++) {
        results[o] = tg_tensor_new(&node->outputs[o]);
        failed |= !results[o]->value;
    }
    if (node) {
        tg_graph_lock();
        tg_node_unref_locked(node);
        tg_graph_unlock();
    }
    if (failed) {
        tg_tensor *error = tg_error_tensor();
        for (int o = 0; o < signature.output_count; o++) results[o] = error;
        return error;
    }

    tg_thread *thread = tg_this_thread();
    if (thread->listener && thread->no_grad_depth == 0)
        thread->listener->recorded(thread->listener, request->inputs, results);
    if (!thread->preparation && ++thread->nodes_since_realize > MAX_UNREALIZED_NODES &&
        tg_can_realize())
        tg_realize(results[0]);
    return results[0];
}

bool tg_is_tracked(tg_tensor *input) {
    tg_thread *thread = tg_this_thread();
    return thread->listener && thread->no_grad_depth == 0 &&
           thread->listener->tracks(thread->listener, input);
}
