/* Names for a plan's tasks, kernels, tiles and devices, which traces, reports and policies
 * share. */
#ifndef TG_SCHEDULER_TRACE_DESCRIPTIONS_H
#define TG_SCHEDULER_TRACE_DESCRIPTIONS_H

#include "runtime/ir/plan.h"

/* What users see as one kernel: a task's consecutive calls for one node of the graph, or calls
 * that share one launch. */
typedef struct {
    const tg_plan_call *first;
    int call_count;
    double flops;
    double bytes;
    double time;
} tg_planned_kernel;

/* Moves on to the task's next kernel, starting from a zeroed one. False after the last. */
bool tg_next_kernel(const tg_plan *plan, const tg_plan_task *task, tg_planned_kernel *kernel);

/* The kernel that is predicted to take longest. A task is shown with the module and the tile of
 * this kernel. */
tg_planned_kernel tg_main_kernel(const tg_plan *plan, const tg_plan_task *task);

typedef struct {
    char text[512];
} tg_short_text;

tg_short_text tg_kernel_name(const tg_planned_kernel *kernel);

/* The box of its first result that the kernel writes, and that result's shape. */
typedef struct {
    int64_t origin[TG_MAX_RANK];
    tg_shape shape;
    tg_shape whole;
} tg_kernel_tile;

tg_kernel_tile tg_result_tile(const tg_planned_kernel *kernel);

/* As in "[0:64, 0:10] of [128, 10]". */
tg_short_text tg_tile_name(const tg_kernel_tile *tile);

/* The name of the tile that the task's main kernel writes. */
tg_short_text tg_main_tile_name(const tg_plan *plan, const tg_plan_task *task);

/* A plan's identity, as 16 hexadecimal digits. */
tg_short_text tg_plan_name(const tg_plan *plan);

const char *tg_phase_name(tg_phase phase);

/* "cpu" or "cuda" */
const char *tg_device_kind_name(const tg_device *device);

/* "cpu", "cuda 0" and so on */
tg_short_text tg_device_name(const tg_device *device);

/* One of a device's workers: "cpu 3", or for a GPU the device's own name. */
tg_short_text tg_worker_name(const tg_device *device, int worker);

/* Such as "cuda 1" or, on a machine of several ranks, "rank 2 cuda 1". */
enum { TG_UNNUMBERED = -1 };
tg_short_text tg_name_on_rank(int rank, const char *thing, int number);

#endif
