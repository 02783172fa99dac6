/* The lazy graph. A tensor names a value; a value is one result of a node; a node holds its inputs
 * until its results are stored.
 *
 * Threads may share tensors, so all of this is guarded by one lock. The functions here take it
 * themselves, but for those whose names end in _locked. */
#ifndef TG_RUNTIME_GRAPH_NODE_H
#define TG_RUNTIME_GRAPH_NODE_H

#include "runtime/base/error.h"
#include "runtime/ir/captured_graph.h"
#include "runtime/memory/stored.h"

typedef struct tg_node tg_node;

typedef struct {
    tg_node *node;
    tg_type type;
    tg_stored *stored; /* NULL until a plan has kept it, and again once one has overwritten it */
    int names;         /* tensors whose current value this is */
    int keepers;       /* tensors and tapes that want it stored when it is computed */
    int readers;       /* inputs of nodes that are due */
    int pins;          /* tapes that may yet record a reader */
    bool superseded;   /* a tensor has moved on from it, so a plan may reuse its memory */
    uint64_t capture;  /* the last capture to meet it, and its number there */
    int number;
} tg_value;

struct tg_node {
    const tg_op *op;
    uint64_t sequence;
    uint64_t preparation; /* the one that noted it, or 0 */
    int references;
    tg_phase phase;
    const char *label;
    bool has_run;
    bool is_guarded; /* as an op can be, though its own is not */
    bool is_due;  /* it has never run, or a result that it did not store has been asked for since */
    bool can_run; /* false for data from the host, and once the inputs have been let go */
    int input_count;
    int output_count;
    int arg_count;
    tg_value *inputs[TG_MAX_INPUTS];
    void *attrs;
    tg_arg *args;
    uint64_t capture;
    tg_node *next; /* in a list of nodes to visit */
    tg_value outputs[];
};

void tg_graph_lock(void);
void tg_graph_unlock(void);

/* A number that is not 0 and was never given before. A capture, a step or a plan in preparation
 * marks what it has seen with one, so that no mark ever has to be cleared. */
uint64_t tg_new_id(void);

/* Has one reference, and no inputs yet. NULL, after raising an error, if memory has run out. */
tg_node *tg_node_new(const tg_op *op, const tg_type *outputs, int output_count, int arg_count);
uint64_t tg_nodes_made(void); /* the sequence of the next one */
void tg_node_add_input_locked(tg_node *node, tg_value *input);
void tg_node_unref_locked(tg_node *node);
void tg_node_drop_inputs_locked(tg_node *node);

/* If the value was fused away, keeps what it takes to compute it again from being overwritten. */
void tg_value_make_due_locked(tg_value *value);

#endif
