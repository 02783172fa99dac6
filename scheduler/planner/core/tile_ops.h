/* Appending buffers, tile ops and calls to a draft. Tile ops depend on each other as their accesses
 * to the buffers demand, in the order in which they are appended. */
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

/* Where the cell that holds a position was last written. */
int tg_part_at(const tg_draft *draft, const tg_layout *layout, const int64_t *position);

/* Where a cell belongs in a layout that has a computed value's own splits. */
int tg_home_of_cell(const tg_draft *draft, int value, int64_t cell);

/* `tile_op` has its micro-batch, part, phase and kind of work. */
void tg_begin_tile_op(tg_draft *draft, tg_tile_op tile_op);

/* Has the last tile op wait for the backward pass of its micro-batch to get as far as it has been
 * appended. */
void tg_follow_backward_pass(tg_draft *draft);

/* Adds the call to the last tile op. `regions` has its inputs and then its outputs. */
void tg_add_call(tg_draft *draft, tg_plan_call call, const tg_region *regions, double flops);

/* A tile op that fills one cell of `to` from a layout with any cells. */
void tg_copy_cell(tg_draft *draft, const tg_layout *from, tg_region to, int part, tg_phase phase);

/* A bf16 copy of an f32 layout, with the same cells in the same places. */
tg_layout *tg_round_to_bf16(tg_draft *draft, const tg_layout *from, const int8_t *order,
                            tg_phase phase);

/* Notes what a launch asks for. All the uses together are what one of the device's workers keeps.
 */
void tg_note_workspace(tg_draft *draft, int device, tg_workspace_use use, int64_t bytes);
int64_t tg_workspaces_of_worker(const tg_draft *draft, int device);

#endif
