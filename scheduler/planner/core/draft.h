/* A plan in the making, and the passes that make it, in the order in which they run. */
#ifndef TG_SCHEDULER_PLANNER_CORE_DRAFT_H
#define TG_SCHEDULER_PLANNER_CORE_DRAFT_H

#include "scheduler/planner/core/cost.h"
#include "scheduler/planner/core/splits.h"

#define TG_MOST_MICRO_BATCHES 4096
#define TG_UNKNOWN_PART (-2)

typedef struct {
    tg_type type;
    bool is_stored;
    bool is_kept;
    bool is_retired;
    int in_graph;  /* the graph's number for a kept value, which fusion may have renumbered */
    int producer;  /* a node, or TG_NONE for a stored value */
    int root;      /* itself or, for a view, the value that its first input leads back to */
    int successor; /* the kept value that may take its memory, or TG_NONE */
    const tg_tiling *tiling;      /* of a stored value */
    tg_split splits[TG_MAX_RANK]; /* of a computed one */
    int first_tp_group;
} tg_draft_value;

typedef struct {
    const tg_op *op; /* NULL once it has been fused away */
    const void *attrs;
    const char *label;
    tg_phase phase;
    int input_count;
    int inputs[TG_MAX_INPUTS];
    int output_count;
    int first_output;
    int arg_count;
    int args[TG_MAX_ARGS];
    tg_rule *rule;
    bool is_recomputed;
    tg_split splits[TG_MAX_AXES];
    int first_tp_group;
    int batch_axis; /* TG_WHOLE if it has none, or if the batch stays in one piece */
    int round;      /* counts the sums over the whole batch that come before it */
} tg_draft_node;

/* A tile's memory, from its first write to its last read. */
typedef struct {
    int64_t bytes;
    int input; /* the stored value that it is a tile of, or TG_NONE */
    int tile;
    bool is_output;
    int part;   /* where its content is; TG_UNKNOWN_PART for an input that could be anywhere */
    int writer; /* the last tile op to write it so far, and those that have read it since */
    int reader_count;
    int *readers;
    int stand_in; /* if above 0, a copy that the model reads until this buffer is written */
} tg_draft_buffer;

/* One node on one tile. Until slots are assigned, its calls' operands name buffers. */
typedef struct {
    int first_call;
    int call_count;
    int micro_batch; /* its micro-batch, counted through all rounds; never before that of a
                        dependency */
    int part;
    tg_phase phase;
    tg_work work;
    bool is_shared; /* a copy that its own part makes for others too */
    double time;
    double bytes;
    int dependency_count;
    int *dependencies;
} tg_tile_op;

/* A buffer on its way to the first tile op that reads it on another device. */
typedef struct {
    int from_tile_op; /* TG_NONE for an input of the plan */
    int to_tile_op;
    double time;
    int buffer;
} tg_draft_transfer;

typedef struct {
    int tile_op_count;
    int *tile_ops;
    int micro_batch;
    int device;
    int worker;
    double duration;
    double start;
} tg_draft_task;

typedef enum {
    TG_RECOMPUTE_NOTHING,
    TG_RECOMPUTE_CHEAP,
    TG_RECOMPUTE_SEGMENTS,
    TG_RECOMPUTE_COUNT
} tg_recompute;

/* The choices that one attempt at a plan takes as given. */
typedef struct {
    tg_mesh_shape mesh_shape;
    /* The next three give up time for memory. */
    int64_t micro_batch_size; /* 0 for the whole batch */
    tg_recompute recompute;
    bool shards_gradients; /* at its owner, so that no device holds a whole gradient for long */
    /* Plan as if each weight had the tiling that its update gives it, as from then on it will. */
    bool assumes_steady_tiling;
} tg_strategy;

typedef struct {
    const tg_planner_options *options;
    tg_strategy strategy;
    tg_mesh mesh;
    tg_arena *arena; /* for what the plan does not keep */
    tg_plan *plan;

    int value_count;
    tg_draft_value *values;
    int node_count;
    tg_draft_node *nodes;

    int buffer_count;
    tg_draft_buffer *buffers;
    int call_count;
    tg_plan_call *calls;
    int tile_op_count;
    tg_tile_op *tile_ops;
    int transfer_count;
    tg_draft_transfer *transfers;
    /* A worker keeps a workspace for each use, as large as the most that any call asks of it. */
    int64_t workspace_bytes[TG_MAX_DEVICES][TG_WORKSPACE_COUNT];
    const char *label;   /* of the node that is being lowered */
    bool needs_retiling; /* some weight has another tiling than its update */

    int task_count;
    tg_draft_task *tasks;
    bool has_longest_tasks; /* as long as their dependencies allow */
    bool needs_short_tasks; /* the longest have been tried, and did not fit */
} tg_draft;

typedef struct {
    tg_plan *plan;       /* NULL after raising an error */
    bool needs_retiling; /* if the strategy assumed otherwise, the plan cannot be run */
} tg_attempt;

tg_attempt tg_attempt_plan(const tg_graph *graph, const tg_planner_options *options,
                           tg_strategy strategy);

/* Joins nodes by their ops' fusion rules. */
void tg_fuse_nodes(tg_draft *draft);

/* Has the backward pass compute some forward values again, in place of holding them. */
void tg_recompute_nodes(tg_draft *draft);

/* Finds successors, and moves updates to where their gradients are fresh. */
void tg_order_nodes(tg_draft *draft);

/* Sets the splits of each node and computed value. */
void tg_choose_tiling(tg_draft *draft);

/* Turns nodes into tile ops over buffers. The plan's outputs name buffers until slots are assigned.
 */
void tg_lower_nodes(tg_draft *draft);

/* Groups tile ops into tasks and places them. */
void tg_merge_tile_ops(tg_draft *draft);

/* Within each task of a GPU, brings together the tile ops that can share a launch. */
void tg_share_launches(tg_draft *draft);

/* Joins the small buffers that travel between the same GPUs together; see bundles.h. */
void tg_bundle_buffers(tg_draft *draft);

/* Sorts the tasks by the start that a simulated run gives them. */
void tg_schedule_tasks(tg_draft *draft);

/* Gives each buffer a slot or a place in its task's scratch memory, and writes the plan's tasks. */
void tg_assign_slots(tg_draft *draft);

/* Decides what each GPU holds when, and writes the plan's moves and peaks. */
void tg_plan_residency(tg_draft *draft);

/* On one worker, in one piece. */
double tg_node_time(const tg_draft *draft, const tg_draft_node *node, const tg_device *device);
tg_work tg_work_of(const tg_draft *draft, const tg_draft_node *node);

/* Operands count the inputs and then the outputs. */
static inline int tg_operand_count(const tg_draft_node *node) {
    return node->input_count + node->output_count;
}

static inline int tg_operand_value(const tg_draft_node *node, int operand) {
    return operand < node->input_count ? node->inputs[operand]
                                       : node->first_output + operand - node->input_count;
}

static inline const tg_operand_rule *tg_operand_rule_of(const tg_draft_node *node, int operand) {
    return operand < node->input_count ? &node->rule->inputs[operand]
                                       : &node->rule->outputs[operand - node->input_count];
}

static inline bool tg_operand_has_axis(const tg_draft_node *node, int operand, int axis) {
    return tg_rule_dimension(tg_operand_rule_of(node, operand), TG_MAX_RANK, axis) != TG_WHOLE;
}

/* Whether tiles along the axis can run side by side. */
static inline bool tg_can_cut(const tg_draft_node *node, int axis) {
    for (int k = node->input_count; k < tg_operand_count(node); k++)
        if (node->rule->combine == TG_COMBINE_IN_ORDER && !tg_operand_has_axis(node, k, axis))
            return false;
    return node->rule->extents[axis] > 1;
}

static inline double tg_bytes_of(const tg_draft *draft, int value) {
    return (double)tg_type_bytes(&draft->values[value].type);
}

#endif
