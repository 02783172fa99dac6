/* The lazy graph. A node is one recorded op, a value is one result of a node, and a tensor
 * (tensor.h) names a value. A node holds its inputs until its results are stored, because until
 * then it may have to be computed, or computed again.
 *
 * Threads may share tensors, so all of this is guarded by one lock, the graph lock. Functions whose
 * names end in _locked need it. The others take it themselves if they must. */
#ifndef TG_RUNTIME_GRAPH_NODE_H
#define TG_RUNTIME_GRAPH_NODE_H

#include "runtime/base/error.h"
#include "runtime/ir/captured_graph.h"
#include "runtime/memory/stored.h"

typedef struct tg_node tg_node;

typedef struct {
    tg_node *node;
    tg_type type;
    tg_stored *stored;  /* NULL until a plan has kept it, and again once one has overwritten it */
    int names;          /* tensors whose current value this is */
    int keepers;        /* tensors and tapes that want it stored when it is computed */
    int readers;        /* how often it is an input of a node that is due */
    int pins;           /* tapes that may yet record a reader */
    bool superseded;    /* a tensor has moved on from it, so a plan may reuse its memory */
    bool implies_batch; /* see tg_imply_batch */
    uint64_t capture;   /* the id of the last capture to take it in, and its number there */
    int number;
} tg_value;

struct tg_node {
    const tg_op *op;
    uint64_t sequence;    /* its place in the order of recording, over all threads */
    uint64_t preparation; /* the id of the plan in preparation that recorded it, or 0 */
    int references;
    tg_phase phase;
    const char *label;
    bool has_run;
    bool is_guarded; /* like tg_op's, but for this node alone */
    bool is_due;     /* a plan has yet to compute it, for the first time or again */
    bool can_run;    /* false for data from the host, and once the inputs have been let go */
    int input_count;
    int output_count;
    int arg_count;
    tg_value *inputs[TG_MAX_INPUTS];
    tg_declaration declared[TG_MAX_INPUTS]; /* of each input's tensor, when this was recorded */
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

/* The `sequence` that the next node will get. */
uint64_t tg_nodes_made(void);

void tg_node_add_input_locked(tg_node *node, tg_value *input);
void tg_node_unref_locked(tg_node *node);

/* For a node whose results are stored, and which so will never have to be computed again. */
void tg_node_drop_inputs_locked(tg_node *node);

/* Notes that the value is wanted. If a plan has computed it without storing it, its node and those
 * behind it become due again, which keeps plans from overwriting their inputs. */
void tg_value_make_due_locked(tg_value *value);

#endif
