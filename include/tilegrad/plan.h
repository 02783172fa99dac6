/* Plans that are prepared once, looked into, and executed many times.
 *
 *     tg_plan_begin();
 *     tg_tensor *logits = tg_forward(model, x);
 *     tg_prepared_plan *plan = tg_plan_end(&logits, 1);
 *
 *     tg_assign(x, batch);
 *     tg_plan_execute(plan);
 *     tg_print(stdout, logits);
 *
 * Ordinary code needs none of this to be fast: a graph that was planned before reuses its plan. */
#ifndef TILEGRAD_PLAN_H
#define TILEGRAD_PLAN_H

#include <tilegrad/tensor.h>

typedef struct tg_prepared_plan tg_prepared_plan;

/* Opens a scope in which the thread's calls are recorded for a plan: nothing runs, no tensor
 * changes, and reading is an error. Tensors from outside the scope are the plan's inputs, and need
 * not have been computed. Plans do not nest. */
TG_API tg_status tg_plan_begin(void);

/* Ends that scope and plans its work; NULL if any call in it failed. Needs tg_init.
 *
 * The plan's results are those listed, and any tensor that was assigned to, realized, retained or
 * differentiated in the scope. They pass to the enclosing scope. The plan holds its inputs and
 * results until the caller frees it. */
TG_API tg_prepared_plan *tg_plan_end(tg_tensor *const *results, size_t count);
TG_API void tg_plan_free(tg_prepared_plan *plan);

/* Submits the work on the inputs' present values, and assigns to the results. Does not wait, and no
 * tape sees it. Plain numbers, such as a learning rate, stay as they were when the plan was
 * recorded.
 *
 * A plan with a random draw, or a tg_adam_update with a plain step number, would repeat that draw
 * or step, so its second execution is TG_ERROR_STATE. Draw outside the plan, and assign to an
 * input. An execution that is refused changes nothing. */
TG_API tg_status tg_plan_execute(tg_prepared_plan *plan);

/* Whether a loop of this step would fit in memory, without running it: the first step, which also
 * makes any fresh weights, the later ones, and saving the weights and the optimizer's state. If
 * not, it is TG_ERROR_MEMORY, and the message names values of the options `memory` and `gpu_memory`
 * under which it would. */
TG_API tg_status tg_plan_check_memory(const tg_prepared_plan *plan);

/* The operations a second that the data sheets of this rank's GPUs give for dense products of this
 * type, or those of its cores if it has no GPU. MFU is measured against it. With the option `tf32`,
 * f32 has the peak of TF32. It is 0 if the peak of any of them is not known. */
TG_API double tg_peak_flops(tg_dtype dtype);

typedef enum {
    TG_PLAN_TASKS = 0,     /* what the workers are given; each runs one kernel or more */
    TG_PLAN_KERNELS = 1,   /* one op, or several fused ones, on one tile */
    TG_PLAN_BUFFERS = 2,   /* intermediate tiles: neither inputs nor results */
    TG_PLAN_PEAK_BYTES = 3 /* of all tiles, summed over the devices */
} tg_plan_key;

/* A plan depends on how its inputs are cut into tiles. The calls below describe it for inputs cut
 * as they were at tg_plan_end or, for those that it updates, as it leaves them. None waits. A NULL
 * plan or an index past the count is an error, and gives 0 or "". */
TG_API int64_t tg_plan_count(const tg_prepared_plan *plan, tg_plan_key key);

/* Task, kernel or buffer number `index`, in the planned order. The names, such as "add+mul", belong
 * to the scope. */
TG_API const char *tg_plan_task_name(const tg_prepared_plan *plan, int64_t index);
TG_API const char *tg_plan_kernel_name(const tg_prepared_plan *plan, int64_t index);
TG_API int64_t tg_plan_buffer_bytes(const tg_prepared_plan *plan, int64_t index);

/* Writes each task's worker and order as JSON, which a person can edit, and which `placement` in
 * tg_init_options follows. It replaces no file but an earlier placement. Only rank 0 writes. */
TG_API tg_status tg_plan_save_placement(const tg_prepared_plan *plan, const char *path);

/* All of it as text for people, which belongs to the scope. */
TG_API const char *tg_format_plan(const tg_prepared_plan *plan);

#endif
