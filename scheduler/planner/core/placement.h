/* A *placement* gives each task of a plan its worker and its turn, in place of the planner's
 * choice. scheduler/placement/ reads it from a file. It comes from a user, so nothing in it is
 * trusted. */
#ifndef TG_SCHEDULER_PLANNER_CORE_PLACEMENT_H
#define TG_SCHEDULER_PLANNER_CORE_PLACEMENT_H

#include "runtime/base/error.h"

typedef struct {
    int number;       /* as in tg_plan_task */
    const char *name; /* this and the tile are "" if the file does not give them */
    const char *tile;
    const char *worker_name;
    int device; /* these two are that worker's place in the machine */
    int worker;
} tg_placed_task;

/* Each worker runs its own tasks in the order of this list. The order between workers is free. */
typedef struct {
    const char *path;  /* for messages */
    uint64_t identity; /* of the plan that it is for */
    int task_count;
    tg_placed_task *tasks;
} tg_placement;

/* Raises the error of a placement that does not fit, and gives false. */
#define TG_REFUSE_PLACEMENT(placement, format, ...)                                                \
    (tg_raise(TG_ERROR_ARGUMENT, "cannot follow the placement in %s: " format, (placement)->path,  \
              __VA_ARGS__),                                                                        \
     false)

#endif
