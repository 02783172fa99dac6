/* Capturing: turning the part of the lazy graph that some values need into a tg_graph, which is the
 * planner's input and the key of the plan cache. The graph lock is held. */
#ifndef TG_RUNTIME_GRAPH_CAPTURE_H
#define TG_RUNTIME_GRAPH_CAPTURE_H

#include "runtime/graph/node.h"
#include "runtime/ir/captured_graph.h"

typedef struct {
    tg_value *value;
    int due_readers;     /* how many of the value's `readers` are in this graph */
    bool has_new_reader; /* a node of this graph that has never run reads it */
    bool is_exposed;     /* a fault in this replay, or in an earlier one, would spoil it */
} tg_captured_value;

typedef struct {
    bool takes_stand_ins; /* for a graph that is to be shown or planned, and not run */
    uint64_t id;          /* with which it marks the nodes and values that it has taken in */
    tg_graph graph;
    TG_ARRAY(tg_node *) nodes; /* in the graph's order, as are the values */
    TG_ARRAY(tg_captured_value) values;
    TG_ARRAY(tg_arg) args;
    TG_ARRAY(unsigned char) bytes;
} tg_capture;

/* Fills `capture`, reusing its arrays. False after raising an error. */
bool tg_capture_graph(tg_capture *capture, tg_value *const *targets, size_t count);

/* Whether it computes gradients or updates. */
bool tg_is_training_step(const tg_capture *capture);

void tg_capture_free(tg_capture *capture);

#endif
