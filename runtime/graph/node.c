#include "runtime/graph/node.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>

static struct {
    pthread_mutex_t lock;
    atomic_uint_fast64_t nodes_made;
    atomic_uint_fast64_t last_id;
} graph = {.lock = PTHREAD_MUTEX_INITIALIZER};

uint64_t tg_new_id(void) {
    return ++graph.last_id;
}

void tg_graph_lock(void) {
    pthread_mutex_lock(&graph.lock);
}

void tg_graph_unlock(void) {
    pthread_mutex_unlock(&graph.lock);
}

uint64_t tg_nodes_made(void) {
    return graph.nodes_made;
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
                      .sequence = atomic_fetch_add(&graph.nodes_made, 1),
                      .references = 1,
                      .is_due = true,
                      .can_run = op != NULL,
                      .output_count = output_count,
                      .arg_count = arg_count,
                      .args = (tg_arg *)((char *)node + args_at),
                      .attrs = (char *)node + attrs_at};
    for (int o = 0; o < output_count; o++)
        node->outputs[o] = (tg_value){.node = node, .type = outputs[o]};
    return node;
}

void tg_node_add_input_locked(tg_node *node, tg_value *input) {
    node->inputs[node->input_count++] = input;
    tg_value_make_due_locked(input);
    input->readers++;
    input->node->references++;
}

/* Adds the inputs that thereby lose their last reference to the list `dead`, and returns it. */
static tg_node *let_go_of_inputs(tg_node *node, tg_node *dead) {
    for (int i = 0; i < node->input_count && node->can_run; i++) {
        tg_value *input = node->inputs[i];
        if (node->is_due) input->readers--;
        if (--input->node->references == 0) {
            input->node->next = dead;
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
        dead = let_go_of_inputs(node, node->next);
        for (int o = 0; o < node->output_count; o++) tg_stored_free(node->outputs[o].stored);
        free(node);
    }
}

void tg_node_unref_locked(tg_node *node) {
    if (--node->references > 0) return;
    node->next = NULL;
    free_nodes(node);
}

void tg_node_drop_inputs_locked(tg_node *node) {
    free_nodes(let_go_of_inputs(node, NULL));
}

/* Adds the node to the list `newly_due` if that is what it becomes, and returns the list. */
static tg_node *mark_due(tg_node *node, tg_node *newly_due) {
    if (node->is_due || !node->can_run) return newly_due;
    node->is_due = true;
    node->next = newly_due;
    return node;
}

void tg_value_make_due_locked(tg_value *value) {
    for (tg_node *newly_due = mark_due(value->node, NULL); newly_due;) {
        tg_node *node = newly_due;
        newly_due = node->next;
        for (int i = 0; i < node->input_count; i++) {
            node->inputs[i]->readers++;
            newly_due = mark_due(node->inputs[i]->node, newly_due);
        }
    }
}
