/* A tensor is the name that a program holds for a value of the lazy graph. Values never change:
 * to update a tensor is to point it at a new value (see runtime/graph/assignment.h).
 *
 * The functions take the graph lock themselves, but for those whose names end in _locked. */
#ifndef TG_RUNTIME_GRAPH_TENSOR_H
#define TG_RUNTIME_GRAPH_TENSOR_H

#include "runtime/graph/node.h"

struct tg_tensor {
    tg_value *value; /* NULL in an error tensor */
    int references;
    int retains;
    bool is_storage; /* it was assigned to or differentiated, so its values are kept */
    bool trainable;
    tg_declaration declared;
    const struct tg_thread *pending_in; /* the last thread whose pending list it entered, or NULL */
    uint64_t noted_in_step;             /* the id of the last step to note its old value */
    uint64_t tape_epoch;                /* with tape_slot: where a tape tracks it */
    int tape_slot;
    tg_status status;
    const char *message;
};

/* A new tensor of the innermost scope for this value; an error tensor for NULL. */
tg_tensor *tg_tensor_new(tg_value *value);

/* The tensor for a new node without an op, whose data comes from the host. Takes over the caller's
 * reference to the node. Gives an error tensor if the caller failed to store the data. */
tg_tensor *tg_tensor_of_input(tg_node *node, bool is_stored);

/* Raises an error and gives an error tensor. */
#define TG_FAIL(...) (tg_raise(__VA_ARGS__), tg_error_tensor())

/* These references keep the tensor alive. Unlike tg_retain, they do not make plans store it. */
tg_tensor *tg_tensor_ref(tg_tensor *tensor);
void tg_tensor_unref(tg_tensor *tensor);

/* Moves one of the caller's references to the innermost scope. */
tg_tensor *tg_tensor_into_scope(tg_tensor *tensor);

/* False for NULL and for an error tensor, after raising the error for the function `name`. */
bool tg_usable(const char *name, const tg_tensor *tensor);

static inline const tg_type *tg_type_of(const tg_tensor *tensor) {
    return &tensor->value->type;
}

/* Sets the two fields that decide whether plans store the tensor's value. */
void tg_tensor_set_keeping_locked(tg_tensor *tensor, int retains, bool is_storage);

/* Makes `value` the target's current one, without telling any tape, step or prepared plan. */
void tg_tensor_point_at_locked(tg_tensor *target, tg_value *value);

#endif
