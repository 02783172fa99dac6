/* The lazy graph. A tensor names a value; a value is one result of a node; a node holds its inputs
 * until its results are stored.
 *
 * Threads may share tensors, so all of this is guarded by one lock. The functions here take it
 * themselves, but for those whose names end in _locked. */
#ifndef TG_RUNTIME_GRAPH_NODE_H
#define TG_RUNTIME_GRAPH_NODE_H

#include "runtime/base/thread.h"
#include "runtime/ir/op.h"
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

struct tg_tensor {
    tg_value *value; /* NULL in an error tensor */
    int references;
    int retains;
    bool is_storage; /* it was assigned to or differentiated, so its values are kept */
    bool trainable;
    const tg_thread *pending_in; /* the last thread to list it as pending, while that does */
    uint64_t noted_in_step;      /* the last step to note its old value */
    uint64_t tape_epoch;         /* with tape_slot: where a tape tracks it */
    int tape_slot;
    tg_status status;
    const char *message;
};

void tg_graph_lock(void);
void tg_graph_unlock(void);

/* Has one reference, and no inputs yet. NULL, after raising an error, if memory has run out. */
tg_node *tg_node_new(const tg_op *op, const tg_type *outputs, int output_count, int arg_count);
uint64_t tg_nodes_made(void); /* the sequence of the next one */
void tg_node_add_input_locked(tg_node *node, tg_value *input);
void tg_node_unref_locked(tg_node *node);
void tg_node_drop_inputs_locked(tg_node *node);

/* If the value was fused away, keeps what it takes to compute it again from being overwritten. */
void tg_value_make_due_locked(tg_value *value);

/* A new tensor of the innermost scope for this value; an error tensor for NULL. */
tg_tensor *tg_tensor_new(tg_value *value);

/* References that, unlike tg_retain, say nothing to the planner. */
tg_tensor *tg_tensor_ref(tg_tensor *tensor);
void tg_tensor_unref(tg_tensor *tensor);

/* Moves one of the caller's references to the innermost scope. */
tg_tensor *tg_tensor_into_scope(tg_tensor *tensor);

/* Raises the error of NULL or of an error tensor, and returns false for them. */
bool tg_usable(const char *name, const tg_tensor *tensor);

static inline const tg_type *tg_type_of(const tg_tensor *tensor) {
    return &tensor->value->type;
}

/* Makes source's value, which has the same type, the target's current one. */
tg_status tg_tensor_set(tg_tensor *target, tg_tensor *source);

/* The same, but no tape, step or plan hears of it. */
void tg_tensor_point_at_locked(tg_tensor *target, tg_value *value);

/* Has the thread's next plan compute and store the tensor. */
tg_status tg_tensor_make_pending(tg_tensor *tensor);
void tg_drop_pending_after(size_t count);

#endif
