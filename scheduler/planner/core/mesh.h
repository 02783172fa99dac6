/* Who does what. The workers form tensor-parallel groups: each tensor-parallel group takes a share
 * of the batch, and its members cut that share's nodes further among themselves. One
 * tensor-parallel group is pure tensor parallelism, and tensor-parallel groups of one are pure data
 * parallelism. A *part* numbers a member of a tensor-parallel group, and so names a place. */
#ifndef TG_SCHEDULER_PLANNER_CORE_MESH_H
#define TG_SCHEDULER_PLANNER_CORE_MESH_H

#include "runtime/base/arena.h"
#include "scheduler/planner/core/options.h"

#define TG_NONE (-1)

/* Parts numbered from here on go to the CPU of their rank, whatever else the machine has. */
#define TG_FIRST_CPU_PART (1 << 30)

/* One way to use a machine. Beside a GPU the CPU would only hold the step up, so it takes part only
 * in a forced split. */
typedef struct {
    int workers;       /* the most that a rank uses */
    int tp_groups;     /* the most that a rank's workers form */
    double least_rate; /* devices with slower products are left out */
} tg_mesh_shape;

typedef struct {
    int device;
    int worker; /* TG_NONE for any */
} tg_place;

typedef struct {
    const tg_machine *machine;
    int tp_group_count;
    int tp_group_size; /* of the largest; in a smaller one, some workers stand in twice */
    tg_place *places;  /* by part */
    bool spans_devices;
    bool spans_ranks;
} tg_mesh;

tg_mesh tg_make_mesh(tg_arena *arena, const tg_planner_options *options, tg_mesh_shape mesh_shape);

/* The most workers that this mesh shape could find on one rank. */
int tg_workers_on_offer(const tg_machine *machine, double least_rate);

/* Whether the machine has any device that can run the op. */
bool tg_can_place(const tg_machine *machine, const tg_op *op);

/* `part` itself, or its number among the CPU's parts if the op has no kernel for the GPUs. */
int tg_part_for_op(const tg_mesh *mesh, const tg_op *op, int part);

/* TG_NONE is the part of a node that a lone tensor-parallel group leaves in one piece. */
tg_place tg_place_of(const tg_mesh *mesh, int part);

static inline const tg_device *tg_device_of(const tg_mesh *mesh, int part) {
    return &mesh->machine->devices[tg_place_of(mesh, part).device];
}

#endif
