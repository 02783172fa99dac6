#include "runtime/node.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

static pthread_mutex_t graph_mutex = PTHREAD_MUTEX_INITIALIZER;
static atomic_uint_fast64_t nodes_made;

void tg_graph_lock(void) {
    pthread_mutex_lock(&graph_mutex);
}

void tg_graph_unlock(void) {
    pthread_mutex_unlock(&graph_mutex);
}

tg_node *tg_node_new(const tg_op *op, const tg_type *outputs, int output_count, int arg_count) {
    size_t args_at = sizeof(tg_node) + (size_t)output_count * sizeof(tg_value);
    size_t attrs_at = args_at + (size_t)arg_count * sizeof(tg_arg);
    tg_node *node = malloc(attrs_at + (op ? op->attrs_size : 0));
    if (!node) {
        tg_raise_out_of_memory();
        return NULL;
    }
    *node = (tg_node){.op = op,
                      .sequence = atomic_fetch_add(&nodes_made, 1),
                      .references = 1,
                      .can_run = op != NULL,
                      .output_count = output_count,
                      .arg_count = arg_count,
                      .args = (tg_arg *)((char *)node + args_at),
                      .attrs = (char *)node + attrs_at};
    for (int o = 0; o < output_count; o++)
        node->outputs[o] = (tg_value){.node = node, .type = outputs[o]};
    return node;
}

/* Adds the inputs that thereby lose their last reference to the list `dead`, and returns it. */
static tg_node *let_go_of_inputs(tg_node *node, tg_node *dead) {
    for (int i = 0; i < node->input_count && node->can_run; i++) {
        tg_value *input = node->inputs[i];
        if (!node->has_run) input->readers--;
        if (--input->node->references == 0) {
            input->node->next_dead = dead;
            dead = input->node;
        }
    }
    node->can_run = false;
    return dead;
}

/* A list and not recursion, since a graph can be deeper than the stack. */
static void free_nodes(tg_node *dead) {
    while (dead) {
        tg_node *node = dead;
        dead = let_go_of_inputs(node, node->next_dead);
        for (int o = 0; o < node->output_count; o++) tg_stored_free(node->outputs[o].stored);
        free(node);
    }
}

void tg_node_unref_locked(tg_node *node) {
    if (--node->references == 0) free_nodes(node);
}

void tg_node_drop_inputs_locked(tg_node *node) {
    free_nodes(let_go_of_inputs(node, NULL));
}
