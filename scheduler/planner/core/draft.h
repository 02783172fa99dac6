/* A draft is a plan in the making, and the only thing that the passes share. Its lists are the
 * planner's levels of detail, each made from the one before:
 *
 * A *node* is one op of the graph, and a *value* is a whole tensor that nodes read or write. A
 * *tile op* is a node's work on one tile, and a *buffer* is the memory of one tile. A tile op makes
 * one or more *calls* of a kernel. A *task* is a list of tile ops that StarPU runs as one.
 *
 * Items refer to each other by their indices in these lists. */
#ifndef TG_SCHEDULER_PLANNER_CORE_DRAFT_H
#define TG_SCHEDULER_PLANNER_CORE_DRAFT_H

#include "scheduler/planner/core/cost.h"
#include "scheduler/planner/core/splits.h"

#define TG_MOST_MICRO_BATCHES 4096

/* As a buffer's part: an earlier step left it somewhere, and the plan cannot know where. */
#define TG_UNKNOWN_PART (-2)

typedef struct {
    tg_type type;
    /* The next three are as in the graph: an input of the plan, an output of it, and an old version
     * that nothing outside the graph will read. */
    bool is_stored;
    bool is_kept;
    bool is_retired;
    /* What the program has declared, also as in the graph, and a bit for each dimension that
     * tg_mark_batch has found from that to count samples. */
    tg_declaration declared;
    bool implies_batch;
    uint8_t batch_dimensions;
    int in_graph; /* the graph's number for a kept value, which fusion may have renumbered */
    int producer; /* a node, or TG_NONE for a stored value */
    int root;     /* itself or, for a view, the value that its first input leads back to */
    /* The next version, which may be written over this one, as an updated weight is over the old
     * one; or TG_NONE. */
    int successor;
    const tg_tiling *tiling;      /* of a stored value */
    tg_split splits[TG_MAX_RANK]; /* of a computed value, for each dimension */
    /* The group that has its first tile. For a weight's gradient, that is the weight's owner. */
    int first_tp_group;
    bool is_on_host; /* its home is its owners' host; see partition/homes.c */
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
    /* Places in the graph's list of args: numbers, such as a learning rate, that may change from
     * one replay to the next. */
    int args[TG_MAX_ARGS];
    tg_rule *rule;
    /* It repeats a node of the forward pass for the backward pass. */
    bool is_recomputed;
    tg_split splits[TG_MAX_AXES];
    int first_tp_group;
    bool is_on_host; /* each tile runs on the cores of the rank that its part belongs to */
    int batch_axis;  /* TG_WHOLE if it has none, or if the batch stays in one piece */
    /* A *round* goes through all the micro-batches once. A node that needs a sum over the whole
     * batch, as batch norm does, must be in a later round than that sum. */
    int round;
} tg_draft_node;

/* A tile's memory, from its first write to its last read. */
typedef struct {
    int64_t bytes;
    int value; /* that it was made for: as a tile of it, of a copy or of a partial result */
    int input; /* the stored value that it is a tile of, or TG_NONE */
    int tile;
    bool is_output;
    /* The part (see mesh.h) that wrote it last, and so has its content; or TG_UNKNOWN_PART. */
    int part;
    /* While nodes are lowered: the last tile op to have written it, and those that have read it
     * since. The next tile op's dependencies follow from these. */
    int writer;
    int reader_count;
    int *readers;
    /* If above 0, the buffer of a copy that is read in this one's place until this one is written;
     * see lower/small_weights.h and lower/relays.h. */
    int stand_in;
} tg_draft_buffer;

/* One node on one tile. Until slots are assigned, its calls' operands name buffers. */
typedef struct {
    int first_call;
    int call_count;
    /* Its micro-batch, counted on through all the rounds. It is never earlier than that of a tile
     * op on which this one depends. */
    int micro_batch;
    int part;
    tg_phase phase;
    tg_work work;
    bool is_shared;      /* it makes a copy that other parts read too */
    bool is_combination; /* of several parts' partial results */
    /* The predicted seconds of all its calls, and the bytes of all their operands. */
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

/* Tile ops that one worker runs one after another. Times are predicted, in seconds. */
typedef struct {
    int tile_op_count;
    int *tile_ops;
    int number; /* under a placement: as in tg_plan_task */
    int micro_batch;
    int device;
    int worker;
    double duration;
    double start;
    int turn; /* as in tg_plan_task */
} tg_draft_task;

/* How much activation checkpointing to do; see rewrite/recompute.c. */
typedef enum {
    TG_RECOMPUTE_NOTHING,
    TG_RECOMPUTE_CHEAP,
    TG_RECOMPUTE_SEGMENTS,
    TG_RECOMPUTE_COUNT
} tg_recompute;

/* The choices that one attempt at a plan takes as given. planner.c and memory_search.c search among
 * them. */
typedef struct {
    tg_mesh_shape mesh_shape;
    /* Above 0, a GPU's task takes no more tile ops once its calls go over this many bytes. */
    double most_task_bytes;
    /* The user's micro-batch size, or 0. If the graph has samples, it overrides the next field. */
    int64_t most_samples;
    /* The next three give up time for memory. */
    int64_t micro_batch_size; /* gradient accumulation; 0 for the whole batch at once */
    tg_recompute recompute;
    /* As in ZeRO's stage 2, send each micro-batch's gradients to their owners, and accumulate them
     * there. Otherwise every group holds all the gradients until the last micro-batch. */
    bool shards_gradients;
    /* How often the segments of full checkpointing are halved from the length that holds least. */
    int segment_halvings;
    /* Each GPU keeps at most `room_for_state` bytes of weights and optimizer state. The rest has
     * its home on the host, and the cores update it. */
    bool updates_on_host;
    int64_t room_for_state;
    /* Plan as if each weight already had the tiling that its update gives it. From the second step
     * on it has, whereas a weight that was just loaded may first have to be copied. */
    bool assumes_steady_tiling;
} tg_strategy;

/* What an attempt tells the search about the homes of state. Bytes are those of one GPU: the one
 * with the most state, or with the least room. */
typedef struct {
    int64_t movable; /* the state that could have its home on the host */
    int64_t kept;    /* the part of it that has its home on the GPU */
    bool uses_host;
    /* With `uses_host`: how much more the GPU could hold without any more traffic with the host.
     * It is negative if the GPU has to offload as it is. */
    int64_t room_left;
} tg_homes;

typedef struct {
    const tg_planner_options *options;
    tg_strategy strategy;
    tg_mesh mesh;
    tg_arena *arena; /* for what the plan does not keep; it points to the next field */
    tg_arena own_arena;
    tg_plan *plan;

    int value_count;
    tg_draft_value *values;
    int node_count;
    tg_draft_node *nodes;

    tg_homes homes;

    int buffer_count;
    tg_draft_buffer *buffers;
    int call_count;
    tg_plan_call *calls;
    int tile_op_count;
    tg_tile_op *tile_ops;
    int transfer_count;
    tg_draft_transfer *transfers;
    /* A worker keeps a workspace for each use, as large as the most that any call asks of it. */
    int64_t (*workspace_bytes)[TG_WORKSPACE_COUNT]; /* by device */
    const char *label;                              /* of the node that is being lowered */
    int value_in_hand;                              /* which new buffers are for */
    bool needs_retiling; /* some weight is stored with another tiling than its update gives it */

    int task_count;
    tg_draft_task *tasks;
    /* The seconds by which one GPU may run ahead of another, although the prediction has them in
     * step. Where the plan has the choice, it leaves that long between a task and one on another
     * GPU that waits for it. */
    double slack;
    bool has_longest_tasks; /* the tasks are as long as their dependencies allow */
    bool needs_short_tasks; /* an attempt with the longest tasks did not fit */

    /* For each device, the most of each kind but activations that a worker has in its scratch
     * memory at once. */
    tg_memory_use *in_scratch;
} tg_draft;

/* An empty draft with an empty plan, or NULL if memory ran out. `options` must outlive it. */
tg_draft *tg_draft_new(const tg_planner_options *options, tg_strategy strategy);

/* Also drops the draft's reference to its plan. Takes NULL. */
void tg_draft_free(tg_draft *draft);

/* Makes the strategy's mesh and copies the graph's nodes and values, ready for the first pass. The
 * graph must outlive the draft. This and the passes allocate from the draft's arena and from its
 * plan's, so the caller first sets `out_of_memory` in both. */
void tg_load_graph(tg_draft *draft, const tg_graph *graph);

/* For each tile op, the number of the task that it has been merged into. */
int *tg_tasks_of_tile_ops(const tg_draft *draft);

/* The predicted seconds of the whole node on one worker, if it were not cut at all. */
double tg_node_time(const tg_draft *draft, const tg_draft_node *node, const tg_device *device);

/* The same for one of that many equal parts of the node, whose operands have these bytes. */
double tg_time_of_part(const tg_draft *draft, const tg_draft_node *node, const tg_device *device,
                       double parts, double bytes);

/* Which of a device's rates applies to the node's operations. */
tg_work tg_work_of(const tg_draft *draft, const tg_draft_node *node);

/* A node's operands are numbered through its inputs and then its outputs. */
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

/* Whether tiles along the axis can run side by side. They cannot if a result is reduced along it by
 * a kernel that has to go from first to last. */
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
