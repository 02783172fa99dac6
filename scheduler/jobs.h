/* Appending buffers, jobs and calls to a draft. Jobs depend on each other as their accesses to the
 * buffers demand, in the order in which they are appended. */
#ifndef TG_SCHEDULER_JOBS_H
#define TG_SCHEDULER_JOBS_H

#include "scheduler/draft.h"
#include "scheduler/layout.h"

/* A box within one cell of a layout. */
typedef struct {
    const tg_layout *layout;
    tg_dtype dtype;
    tg_box box;
} tg_piece;

/* A layout with a new dense buffer for each cell; `order` as for tg_dense_strides. */
tg_layout *tg_allocate_layout(tg_draft *draft, const tg_type *type, const tg_bounds *bounds,
                              const int8_t *order);

/* `job` has its wave, part, phase and kind. */
void tg_begin_job(tg_draft *draft, tg_draft_job job);

/* Has the last job wait for the backward pass of its wave to get as far as it has been appended. */
void tg_follow_backward_pass(tg_draft *draft);

/* Adds the call to the last job. `pieces` has its inputs and then its outputs. */
void tg_add_call(tg_draft *draft, tg_plan_call call, const tg_piece *pieces, double flops);

/* These fill each cell of `to` with a job of its own: from one layout with any cells, or by
 * combining two or more lanes, in order, whose cells each hold whole cells of `to`. */
void tg_copy_cells(tg_draft *draft, const tg_layout *from, const tg_layout *to, tg_dtype dtype,
                   tg_phase phase);
void tg_combine_lanes(tg_draft *draft, tg_combine how, tg_layout *const *lanes, int lane_count,
                      const tg_layout *to, tg_dtype dtype, tg_phase phase);

/* A bf16 copy of an f32 layout, with the same cells. */
tg_layout *tg_round_to_bf16(tg_draft *draft, const tg_layout *from, const int8_t *order,
                            tg_phase phase);

#endif
