/* The *mesh* arranges the workers in rows, the tensor-parallel groups. Each group takes a share of
 * the batch (data parallelism), and its members cut that share's nodes further among themselves
 * (tensor parallelism). So one large group is pure tensor parallelism, and groups of one are pure
 * data parallelism.
 *
 * A *part* is a position in the mesh, numbered group * tp_group_size + member. Its *place* is the
 * device and the worker that stand there. */
#ifndef TG_SCHEDULER_PLANNER_CORE_MESH_H
#define TG_SCHEDULER_PLANNER_CORE_MESH_H

#include "runtime/base/arena.h"
#include "scheduler/planner/core/options.h"

#define TG_NONE (-1)

/* Parts numbered from here on are no positions in the mesh; see tg_cores_part. */
#define TG_FIRST_CPU_PART (1 << 30)

/* Which of a machine's workers to use, and in how many groups. */
typedef struct {
    int workers;       /* the most that a rank uses */
    int tp_groups;     /* the most groups that a rank's workers form */
    double least_rate; /* devices with slower products are left out */
    /* In place of the above: every worker of every kind is a group of its own, and gets whole
     * nodes. */
    bool is_task_parallel;
    /* Above 0, each rank's cores join its GPUs as one wide worker: a group of their own or, under
     * --split, one more member. They share the batch as if their speed were this many times that of
     * the GPUs. */
    double cores_speed;
} tg_mesh_shape;

typedef struct {
    int device;
    int worker; /* TG_NONE for any, or TG_ALL_CORES */
} tg_place;

typedef struct {
    const tg_machine *machine;
    int tp_group_count;
    /* The first this many groups own the weights. The others are cores beside GPUs, which only take
     * a share of the batch. */
    int owner_count;
    /* The size of the largest group. In a smaller one, some workers fill more than one part. */
    int tp_group_size;
    tg_place *places; /* by part */
    bool spans_devices;
    bool spans_ranks;
} tg_mesh;

/* Under --split only `cores_speed` counts, and the mesh is one group of all the GPUs or, without
 * any, of all the cores. */
tg_mesh tg_make_mesh(tg_arena *arena, const tg_planner_options *options, tg_mesh_shape mesh_shape);

/* The most workers that any one rank has on devices whose products are at least this fast. */
int tg_workers_on_offer(const tg_machine *machine, double least_rate);

/* Whether the machine has any device that can run the op. */
bool tg_can_place(const tg_machine *machine, const tg_op *op);

/* The part that stands for all the cores of the rank that has `part`, which may be TG_NONE. They
 * act as one wide worker, over which each tile op is spread. The machine must have CPU workers. */
int tg_cores_part(const tg_mesh *mesh, int part);

/* `part` itself, or its rank's cores if the op has no kernel for the GPUs. */
int tg_part_for_op(const tg_mesh *mesh, const tg_op *op, int part);

/* `part` may be TG_NONE, which a mesh of one group gives to a node that is not cut. Any worker of
 * the first device may then run it. */
tg_place tg_place_of(const tg_mesh *mesh, int part);

static inline const tg_device *tg_device_of(const tg_mesh *mesh, int part) {
    return &mesh->machine->devices[tg_place_of(mesh, part).device];
}

/* The part's device as a single worker, for the cost model: all the cores have their joint rates.
 */
tg_device tg_worker_at(const tg_mesh *mesh, int part);

#endif
