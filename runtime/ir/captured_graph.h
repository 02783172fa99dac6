/* The planner's input: the part of the lazy graph that one realize must compute, as flat arrays
 * without data. Two graphs with equal bytes can share a plan. */
#ifndef TG_RUNTIME_IR_CAPTURED_GRAPH_H
#define TG_RUNTIME_IR_CAPTURED_GRAPH_H

#include "runtime/base/array.h"
#include "runtime/base/error.h"
#include "runtime/ir/op.h"
#include "runtime/ir/tiling.h"

#include <tilegrad/roles.h>

typedef enum { TG_PHASE_FORWARD, TG_PHASE_BACKWARD, TG_PHASE_OPTIMIZER } tg_phase;

/* What the program has declared about a tensor; see tilegrad/roles.h. Zeros declare nothing. */
typedef struct {
    uint8_t role;       /* a tg_role */
    uint8_t batch_axes; /* a bit for each dimension that was given to tg_set_batch_axis */
} tg_declaration;

typedef struct {
    tg_type type;
    tg_declaration declared; /* of the tensors through which the graph's nodes read it */
    bool implies_batch;      /* a layer or a loss made it, with samples along its first dimension */
    bool is_stored;          /* an input of the plan */
    bool is_kept;            /* an output of the plan */
    bool is_retired;         /* an old version that nothing outside the graph will read */
    tg_tiling tiling;        /* if it is stored */
} tg_graph_value;

typedef struct {
    const tg_op *op;
    const char *label;
    tg_phase phase;
    bool is_guarded;
    int input_count;
    int output_count;
    int inputs[TG_MAX_INPUTS];
    int first_output; /* its results are numbered consecutively */
    int first_arg;    /* in the list of all nodes' args, which is not part of the graph */
    int arg_count;
    size_t attrs_offset;
} tg_graph_node;

/* Nodes are in the order of recording, so each comes after those that it reads. */
typedef struct {
    int node_count;
    int value_count;
    const tg_graph_node *nodes;
    const tg_graph_value *values;
    const unsigned char *attrs;

    /* One block that holds the three arrays, with all padding zeroed. */
    const void *bytes;
    size_t size;
} tg_graph;

#endif
