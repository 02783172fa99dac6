/* The planner's output: tasks in the order in which they should start, ready to be replayed. */
#ifndef TG_RUNTIME_IR_PLAN_H
#define TG_RUNTIME_IR_PLAN_H

#include "runtime/base/arena.h"
#include "runtime/ir/captured_graph.h"
#include "runtime/ir/machine.h"

/* Values of tg_plan_operand.access that name no buffer of the task. */
enum { TG_IN_SCRATCH = -1, TG_NO_DATA = -2 };

typedef struct {
    tg_view view; /* without its data, which is at `offset` bytes into... */
    int access;   /* ...this one of the task's buffers */
    int64_t offset;
    int64_t fresh_bytes; /* if this call is the first to write a tile: its size from here on */
} tg_plan_operand;

/* One kernel on one piece of a node. */
typedef struct {
    const tg_op *op;
    const void *attrs;
    int first_arg;
    int input_count;
    int output_count;
    bool accumulate[TG_MAX_OUTPUTS];
    tg_plan_operand *operands; /* inputs, then outputs */
    const char *label;
    tg_phase phase;
    tg_work work;
    double flops;
    double bytes;
    double time; /* predicted, in seconds */
    /* On a GPU, consecutive calls may share one launch. Each has the count of them and its own
     * place in it. Both are 0 for a call that is launched alone. */
    int calls_in_launch;
    int place_in_launch;
} tg_plan_call;

/* A shared launch counts as one kernel, and so do a task's calls on the pieces of one node. `b` is
 * `a` itself, or else the call after a run of calls that are the same kernel as `a`. */
static inline bool tg_is_same_kernel(const tg_plan_call *a, const tg_plan_call *b) {
    if (a->calls_in_launch > 0 || b->calls_in_launch > 0) return a == b || b->place_in_launch > 0;
    return a->op == b->op && a->attrs == b->attrs && a->label == b->label;
}

enum { TG_READ = 1, TG_WRITE = 2 };

typedef struct {
    int slot;
    int mode; /* TG_READ, TG_WRITE or both */
} tg_plan_access;

typedef struct {
    const char *name;
    tg_phase phase;
    int device;
    int worker; /* the one of the device's workers that is meant to run it; -1 for any */
    int first_call;
    int call_count;
    int access_count;
    tg_plan_access *accesses;
    int64_t scratch_bytes; /* for the values that never leave the task */
    double start;          /* predicted, in seconds */
    double duration;
    int previous;      /* the task before it on its device, or -1 */
    int first_release; /* of the moves that make room for it, or -1 */
} tg_plan_task;

/* All but the last release a GPU's copy. */
typedef enum {
    TG_WRITE_BACK, /* once the host has one */
    TG_DROP,       /* another memory has one already */
    TG_DISCARD,    /* the content is dead, so every copy goes */
    TG_FETCH
} tg_move_kind;

#define TG_MOVE_SLOTS 8

/* A step that changes what a GPU holds. It is submitted just before the task at `position`. That
 * task waits for a fetch; a release follows the task before it. */
typedef struct {
    tg_move_kind kind;
    int device;
    int position;
    /* The task that waits for a release. A fetch starts no sooner than there is room for this task.
     * -1 for none. */
    int partner;
    int next_release; /* for which the partner waits too, or -1 */
    int slot_count;
    int slots[TG_MOVE_SLOTS];
} tg_plan_move;

/* A buffer that a run binds to a StarPU handle: a tile of a stored input, or one from the pool. */
typedef struct {
    int64_t bytes;
    int device;
    int input; /* the graph's value, or -1 */
    int tile;
    bool is_output;
} tg_plan_slot;

typedef struct {
    int value;
    tg_tiling tiling;
    int *slots; /* one per tile; -1 for the one tile of an empty value */
} tg_plan_output;

typedef struct tg_plan {
    tg_arena arena;
    int references;             /* guarded by the graph lock */
    struct tg_timings *timings; /* of its tasks, once it has run; see runtime/exec/estimate.h */

    int task_count;
    tg_plan_task *tasks;
    int call_count;
    tg_plan_call *calls;
    int slot_count;
    tg_plan_slot *slots;
    int move_count;
    tg_plan_move *moves; /* by position */
    int output_count;
    tg_plan_output *outputs;
    int overwritten_count;
    int *overwritten; /* stored inputs whose tiles become those of an output */
    int arg_count;
    int *arg_sources; /* for each arg of the calls, its place among the graph's */

    int64_t batch; /* the samples along what looks like the batch axis; 0 if nothing does */
    int64_t micro_batches;
    int recomputed_nodes;
    int tp_groups; /* that share the batch */
    int tp_group_size;

    int64_t scratch_bytes; /* the most that any task needs */
    int64_t peak_bytes[TG_MAX_DEVICES];
    bool is_short_of_memory[TG_MAX_DEVICES]; /* the peak holds only if its tasks keep their order */
    int64_t offloaded_bytes;                 /* the most that one rank's GPUs leave on their host */
    double duration;
    double stall; /* the part of it that is spent waiting for released data */
} tg_plan;

void tg_plan_unref(tg_plan *plan);

/* Buffers come in sizes a sixteenth of an octave apart, so that they can be pooled. */
int64_t tg_size_class(int64_t bytes);

/* When a memory is full, the allocator (runtime/memory/blocks.c) reuses a spare block that is
 * larger than was asked for, rather than free one. The bytes that this leaves unused stay under
 * this share of the memory, and a plan that is short of memory must leave room for them. */
#define TG_LOST_TO_LARGER_BLOCKS 0.05

enum { TG_SIZE_CLASSES = 64 * 16 };
int tg_size_class_index(int64_t size_class);

#endif
