/* A plan is the planner's output and the runtime's input: a step's tasks, in the order in which
 * they should start, with the memory that they use. It holds no data, so it can be replayed for
 * every step that has the same graph. docs/planner.md follows one from its graph. */
#ifndef TG_RUNTIME_IR_PLAN_H
#define TG_RUNTIME_IR_PLAN_H

#include "runtime/base/arena.h"
#include "runtime/base/bits.h"
#include "runtime/ir/captured_graph.h"
#include "runtime/ir/machine.h"
#include "runtime/ir/plan_outline.h"

/* Values of tg_plan_operand.access that name none of the task's accesses: the operand lies in the
 * worker's scratch memory, or has no elements. */
enum { TG_IN_SCRATCH = -1, TG_NO_DATA = -2 };

typedef struct {
    tg_view view; /* without its data pointer, which a replay fills in from the next two */
    int access;   /* which of the task's accesses has the data */
    int64_t offset;
    /* If this call is the first to write a tile, the tile's bytes from `offset` on; otherwise 0. */
    int64_t fresh_bytes;
} tg_plan_operand;

/* One kernel on one piece of a node. */
typedef struct {
    const tg_op *op;
    const void *attrs;
    /* Where its args start in the plan's `arg_sources`. Args are numbers, such as a learning rate,
     * that may change from one replay to the next, unlike `attrs`. */
    int first_arg;
    int input_count;
    int output_count;
    /* For each output, whether the kernel combines its result with what is there already. */
    bool accumulate[TG_MAX_OUTPUTS];
    tg_plan_operand *operands; /* inputs, then outputs */
    const char *label;         /* NULL too in a launch that several modules share */
    const char *module;        /* its node's label in any case */
    tg_phase phase;
    tg_work work;
    double flops;
    double bytes;
    double time; /* predicted, in seconds */
    /* On a GPU, consecutive calls may share one launch. Each has the count of them and its own
     * place in it. Both are 0 for a call that is launched alone. */
    int calls_in_launch;
    int place_in_launch;
    const struct tg_spread *spread; /* how it is cut among the cores (spread.h), or NULL */
} tg_plan_call;

/* Reports and traces show a shared launch as one kernel, and likewise a task's calls on the pieces
 * of one node. `b` is `a` itself, or else the next call after some that are all the same kernel as
 * `a`. */
static inline bool tg_is_same_kernel(const tg_plan_call *a, const tg_plan_call *b) {
    if (a->calls_in_launch > 0 || b->calls_in_launch > 0) return a == b || b->place_in_launch > 0;
    return a->op == b->op && a->attrs == b->attrs && a->label == b->label;
}

enum { TG_READ = 1, TG_WRITE = 2 };

typedef struct {
    int slot;
    int mode; /* TG_READ, TG_WRITE or both */
} tg_plan_access;

/* As a worker: all the cores of the device, as one wide worker; see spread.h. It runs its tasks one
 * at a time, and has no scratch memory. */
enum { TG_ALL_CORES = -2 };

typedef struct {
    const char *name;
    tg_phase phase;
    int number; /* its index in the planner's own order, which a placement may have changed */
    int device;
    int worker; /* the one of the device's workers that is meant to run it; -1 for any */
    int first_call;
    int call_count;
    int access_count;
    tg_plan_access *accesses;
    int64_t scratch_bytes; /* for the values that never leave the task */
    double start;          /* predicted, in seconds */
    double duration;
    /* Its place in the order of a loop of replays, counted from the first task of its own. A
     * *carried* task, such as an update on the cores, has its turn among the next replay's tasks,
     * and so one of `task_count` or more. Without such tasks, a task's turn is its index. */
    int turn;
    int previous;      /* the task before it on its device, or -1 */
    int first_release; /* the first of the moves that make room for it, or -1 */
} tg_plan_task;

/* How many of its device's workers a task keeps from other tasks. */
static inline int tg_workers_of_task(const tg_plan_task *task, const tg_device *device) {
    return task->worker == TG_ALL_CORES ? device->workers : 1;
}

/* Each kind but TG_FETCH is a *release*, which frees a GPU's copy of a slot. */
typedef enum {
    TG_WRITE_BACK, /* copy it to the host first (offload) */
    TG_DROP,       /* another memory has the content already */
    TG_DISCARD,    /* the content is dead, so every copy goes */
    TG_FETCH
} tg_move_kind;

#define TG_MOVE_SLOTS 8

/* A move changes what a GPU holds. It is submitted just before the task at `position`. That task
 * waits for a fetch, whereas a release waits for the task before that one. */
typedef struct {
    tg_move_kind kind;
    int device;
    int position;
    /* For a release, the task that waits for the room that it makes, plus the count of tasks if
     * that is in the next replay. For a fetch, a task such that the fetch starts no sooner than
     * there is room for that task, or -1. */
    int partner;
    int next_release; /* the next release that the partner waits for, or -1 */
    int turn;         /* that of the first task to wait for it */
    int slot_count;
    int slots[TG_MOVE_SLOTS];
} tg_plan_move;

/* A slot is memory that a replay binds to a StarPU handle: a tile of a stored input, or a buffer
 * from the pool. Temporaries whose lives do not overlap may take turns in one slot. */
typedef struct {
    int64_t bytes;
    int device;
    int input; /* the graph's value, or -1 */
    int tile;
    bool is_output;
    bool is_spent; /* an input that a temporary overwrites, so no value has it afterwards */
    tg_memory_kind kind;
    int64_t used_bytes; /* by its largest buffer of that kind */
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
    /* A hash of the tasks as the planner placed them, by which a placement finds its plan. */
    uint64_t identity;
    bool is_placed; /* it follows a placement, so each worker keeps to the order of `tasks` */

    int task_count;
    tg_plan_task *tasks;
    int call_count;
    tg_plan_call *calls;
    int part_count; /* of all its spread calls */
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

    /* The extent of the axis that micro-batches and groups would share, or 0. With `has_samples`
     * that is the declared batch, and otherwise an axis that the planner chose to slice. */
    int64_t batch;
    bool has_samples;
    int64_t micro_batches;
    int recomputed_nodes;
    int tp_groups; /* the mesh: how many tensor-parallel groups share the batch */
    int tp_group_size;
    bool is_task_parallel; /* no node is cut, and the workers share the graph node by node */

    /* By kind of device, the most that any task needs. */
    int64_t scratch_bytes[TG_DEVICE_KINDS];
    /* For each use, the most that any call on a GPU needs. */
    int64_t gpu_workspace_bytes[TG_WORKSPACE_COUNT];
    int device_count; /* of the machine that it was made for */
    /* The most that each device holds at once, with its workers' scratch memory and workspaces. */
    int64_t *peak_bytes;
    /* The device releases buffers in order to fit, so its peak holds only if its tasks keep their
     * order. */
    bool *is_short_of_memory;
    uint64_t *slots_on_hosts; /* see tg_is_slot_on_host */
    /* By kind of device, the longest that one is kept by its tasks, if it runs them one by one. */
    double busiest[TG_DEVICE_KINDS];
    /* The most that one rank's GPUs leave on their host, beyond what its cores hold anyway. */
    int64_t offloaded_bytes;
    double duration; /* the period of a loop of replays, which carried tasks outlast */
    double stall;    /* the part of the duration that is spent waiting for released data */
    tg_plan_outline outline;
} tg_plan;

static inline bool tg_is_carried(const tg_plan *plan, const tg_plan_task *task) {
    return task->turn >= plan->task_count;
}

/* Whether the plan gives the slot memory on this rank's host. */
static inline bool tg_is_slot_on_host(const tg_plan *plan, int slot, int rank) {
    return tg_has_bit(plan->slots_on_hosts, (int64_t)rank * plan->slot_count + slot);
}

/* What a device's memory must have room for. That of the cores also takes what GPUs offload. */
static inline int64_t tg_demand_on(const tg_plan *plan, const tg_machine *machine, int device) {
    return plan->peak_bytes[device] +
           (machine->devices[device].kind == TG_DEVICE_CPU ? plan->offloaded_bytes : 0);
}

/* A GPU that is short of memory can be full for a moment, when a release is late. StarPU then
 * evicts twice the bytes that it needs, from any slots. This is the room on the host for that to
 * happen twice. */
int64_t tg_room_for_evictions(const tg_plan *plan, int gpu);

static inline bool tg_ends_in_next_replay(const tg_plan *plan, const tg_plan_move *release) {
    return release->partner >= plan->task_count;
}

/* Frees the plan with its last reference. Takes NULL. */
void tg_plan_unref(tg_plan *plan);

/* Sets the identity of a plan that the planner has just finished, and its tasks' numbers. */
void tg_identify_plan(tg_plan *plan);

/* The scratch memory that each worker of the device keeps: the plan's, unless all of the device's
 * tasks are for the cores as one worker. */
int64_t tg_scratch_of_worker(const tg_plan *plan, const tg_machine *machine, int device);

/* The size of the buffer that each worker of this kind has for the length of a task: the scratch
 * memory and, on a GPU, the workspaces after it. */
int64_t tg_scratch_buffer_bytes(const tg_plan *plan, tg_device_kind kind);

/* `kind` is that of the task's planned device. Any task on a GPU may need a workspace. */
static inline bool tg_needs_scratch_buffer(const tg_plan *plan, const tg_plan_task *task,
                                           tg_device_kind kind) {
    return task->scratch_bytes > 0 ||
           tg_scratch_buffer_bytes(plan, kind) > plan->scratch_bytes[kind];
}

/* Rounds a size up to its class. Buffers come in 16 sizes for each doubling, so that one can be
 * reused for another of nearly the same size. */
int64_t tg_size_class(int64_t bytes);

enum { TG_SIZE_CLASSES = 64 * 16 };
/* A number below TG_SIZE_CLASSES, which grows with the class. */
int tg_size_class_index(int64_t size_class);

#endif
