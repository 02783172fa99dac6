/* Who does what. The workers form teams: each team takes a share of the batch, and its members cut
 * that share's nodes further among themselves. One team is pure tensor parallelism, and teams of
 * one are pure data parallelism. A *part* numbers a member of a team, and so names a place. */
#ifndef TG_SCHEDULER_PLANNER_CORE_MESH_H
#define TG_SCHEDULER_PLANNER_CORE_MESH_H

#include "runtime/base/arena.h"
#include "scheduler/planner/planner.h"

#define TG_NONE (-1)

/* Parts numbered from here on go to the CPU of their rank, whatever else the machine has. */
#define TG_FIRST_CPU_PART (1 << 30)

/* One way to use a machine. Beside a GPU the CPU would only hold the step up, so it takes part only
 * in a forced split. */
typedef struct {
    int workers;       /* the most that a rank uses */
    int teams;         /* the most that a rank's workers form */
    double least_rate; /* devices with slower products are left out */
} tg_formation;

typedef struct {
    int device;
    int worker; /* TG_NONE for any */
} tg_place;

typedef struct {
    const tg_machine *machine;
    int team_count;
    int team_size;    /* of the largest; in a smaller one, some workers stand in twice */
    tg_place *places; /* by part */
    bool spans_devices;
    bool spans_ranks;
} tg_crew;

tg_crew tg_form_crew(tg_arena *arena, const tg_planner_options *options, tg_formation formation);

/* The most workers that this formation could find on one rank. */
int tg_workers_on_offer(const tg_machine *machine, double least_rate);

/* Whether the machine has any device that can run the op. */
bool tg_can_place(const tg_machine *machine, const tg_op *op);

/* `part` itself, or its number among the CPU's parts if the op has no kernel for the GPUs. */
int tg_part_for_op(const tg_crew *crew, const tg_op *op, int part);

/* TG_NONE is the part of a node that a lone team leaves in one piece. */
tg_place tg_place_of(const tg_crew *crew, int part);

static inline const tg_device *tg_device_of(const tg_crew *crew, int part) {
    return &crew->machine->devices[tg_place_of(crew, part).device];
}

#endif
