/* A plan in the making, and the passes that make it, in the order in which they run. */
#ifndef TG_SCHEDULER_DRAFT_H
#define TG_SCHEDULER_DRAFT_H

#include "scheduler/planner.h"

#define TG_NONE (-1)
#define TG_MOST_MICRO_BATCHES 4096

typedef struct {
    tg_type type;
    bool is_stored;
    bool is_kept;
    bool is_retired;
    int producer;  /* a node, or TG_NONE for a stored value */
    int root;      /* itself or, for a view, the value that its first input leads back to */
    int successor; /* the kept value that may take its memory, or TG_NONE */
    tg_tiling tiling;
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
    tg_cut cuts[TG_MAX_AXES];
    int wave_axis; /* the batch, whose cut has the same count of parts in each micro-batch */
    int round;     /* counts the sums over the whole batch that come before it */
} tg_draft_node;

/* A tile's memory, from its first write to its last read. */
typedef struct {
    int64_t bytes;
    int input; /* the stored value that it is a tile of, or TG_NONE */
    int tile;
    bool is_output;
    int writer; /* the last job to write it so far, and those that have read it since */
    int reader_count;
    int *readers;
} tg_draft_buffer;

/* One node on one tile. Until slots are assigned, its calls' operands name buffers. */
typedef struct {
    int first_call;
    int call_count;
    int wave; /* its micro-batch, counted through all rounds; never before that of a dependency */
    int part; /* the tile's number, which decides the place; TG_NONE for a node left in one piece */
    tg_phase phase;
    bool is_product;
    double time;
    int dependency_count;
    int *dependencies;
} tg_draft_job;

typedef struct {
    int job_count;
    int *jobs;
    int wave;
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

/* How much time one attempt at a plan gives up for memory. */
typedef struct {
    int64_t micro_batch; /* 0 for the whole batch */
    tg_recompute recompute;
} tg_economy;

typedef struct {
    const tg_planner_options *options;
    tg_economy economy;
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
    int job_count;
    tg_draft_job *jobs;
    const char *label; /* of the node that is being lowered */

    int task_count;
    tg_draft_task *tasks;
} tg_draft;

/* Joins nodes by their ops' fusion rules. */
void tg_fuse_nodes(tg_draft *draft);

/* Has the backward pass compute some forward values again, in place of holding them. */
void tg_recompute_nodes(tg_draft *draft);

/* Finds successors, and moves updates to where their gradients are fresh. */
void tg_order_nodes(tg_draft *draft);

/* Sets each node's cuts, micro-batches included, and each computed value's tiling. */
void tg_choose_tiling(tg_draft *draft);

/* Turns nodes into jobs over buffers. The plan's outputs name buffers until slots are assigned. */
void tg_lower_nodes(tg_draft *draft);

/* Groups jobs into tasks and places them. */
void tg_merge_jobs(tg_draft *draft);

/* Sorts the tasks by the start that a simulated run gives them. */
void tg_schedule_tasks(tg_draft *draft);

/* Gives each buffer a slot or a place in its task's scratch memory, and writes the plan's tasks. */
void tg_assign_slots(tg_draft *draft);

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

#endif
