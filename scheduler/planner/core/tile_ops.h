/* Appends buffers, tile ops and calls to a draft. Dependencies are inferred as StarPU does it, from
 * the order of appending: a tile op waits for the last writer of each buffer that it uses, and, if
 * it writes the buffer, also for those that have read it since. */
#ifndef TG_SCHEDULER_PLANNER_CORE_TILE_OPS_H
#define TG_SCHEDULER_PLANNER_CORE_TILE_OPS_H

#include "scheduler/planner/core/draft.h"

/* A box within one cell of a layout. */
typedef struct {
    const tg_layout *layout;
    tg_dtype dtype;
    tg_box box;
} tg_region;

/* A layout with a new dense buffer for each cell; `order` as for tg_dense_strides. */
tg_layout *tg_allocate_layout(tg_draft *draft, const tg_type *type, const tg_bounds *bounds,
                              const int8_t *order);

/* The part that last wrote the cell that holds a position, or TG_NONE if that is unknown. */
int tg_part_at(const tg_draft *draft, const tg_layout *layout, const int64_t *position);

/* A cell's *owner*: the part to which a computed value's own splits assign it. */
int tg_owner_of_cell(const tg_draft *draft, int value, int64_t cell);

/* A cell's *home*: its owner or, if the value lives on the host, the cores of its owner's rank. */
int tg_home_of_cell(const tg_draft *draft, int value, int64_t cell);

/* Appends a tile op without calls. The caller has set its micro-batch, part, phase and work. */
void tg_begin_tile_op(tg_draft *draft, tg_tile_op tile_op);

/* Makes the last tile op wait for the latest tile op of the backward pass that has the same
 * micro-batch and part, so that it cannot start long before its result is needed. */
void tg_follow_backward_pass(tg_draft *draft);

/* Prices the call and adds it to the last tile op. `regions` has its inputs and then its
 * outputs. */
void tg_add_call(tg_draft *draft, tg_plan_call call, const tg_region *regions, double flops);

/* Appends a tile op that fills one cell of `to` from a layout that may be cut in any way. */
void tg_copy_cell(tg_draft *draft, const tg_layout *from, tg_region to, int part, tg_phase phase);

/* A bf16 copy of an f32 layout, with the same cells in the same places. */
tg_layout *tg_round_to_bf16(tg_draft *draft, const tg_layout *from, const int8_t *order,
                            tg_phase phase);

/* Notes that a launch on the device needs this much workspace for one use. */
void tg_note_workspace(tg_draft *draft, int device, tg_workspace_use use, int64_t bytes);
/* The bytes that each of the device's workers keeps: the most that was noted, summed over the
 * uses. */
int64_t tg_workspaces_of_worker(const tg_draft *draft, int device);

#endif
