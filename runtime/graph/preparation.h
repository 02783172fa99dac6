/* A plan in preparation: what a thread records between tg_plan_begin and tg_plan_end.
 *
 * For each tensor from outside, the thread's ops read a stand-in, which is a value with a type and
 * a tiling but no data. Its assignments go into a table of bindings. So its nodes form a closed
 * graph, and the tensors themselves, which other threads may read, stay as they are. */
#ifndef TG_RUNTIME_GRAPH_PREPARATION_H
#define TG_RUNTIME_GRAPH_PREPARATION_H

#include "runtime/graph/thread.h"

/* What a tensor means within the preparation. Holds a reference to the tensor and to each value's
 * node. */
typedef struct {
    tg_tensor *tensor;
    tg_value *stand_in; /* NULL for a tensor that was made inside */
    tg_value *current;
    tg_value *before_step; /* what it had before the step being recorded assigned to it, or NULL */
    bool is_wanted;
} tg_binding;

typedef struct tg_preparation {
    uint64_t id;
    tg_scope scope;
    const char *unrepeatable; /* see tg_note_unrepeatable */
    void *by_tensor;          /* the bindings, as a tree of tsearch */
    TG_ARRAY(tg_binding *) bindings;
} tg_preparation;

/* The value that an op recorded now would read. NULL after raising an error. */
tg_value *tg_value_to_read(tg_tensor *tensor);

/* A thread that is preparing a plan calls these in place of assigning, of realizing and of
 * retaining. */
tg_status tg_note_assigned(tg_tensor *target, tg_tensor *source);
tg_status tg_note_wanted(tg_tensor *tensor);
void tg_note_retained(tg_tensor *tensor);

/* Notes that a new step begins, whose gate (see step.h) must leave the earlier assignments
 * alone. */
void tg_note_step_boundary(void);

/* The op being recorded depends on the number of its call, so a prepared plan must not repeat it.
 * `what` is a constant text for the message. */
void tg_note_unrepeatable(const char *what);

/* A value that plans can be made for but not run on. Its node has one reference. NULL after raising
 * an error. */
tg_value *tg_stand_in_new(const tg_type *type, const tg_tiling *tiling);

#endif
