/* Optimizer updates on the CPU. Contiguous tensors are updated a whole row at a time, and strided
 * ones are gathered into blocks first. The arithmetic is in cpu_typed.h. */
#include "ops/blocks.h"
#include "ops/loop.h"
#include "ops/update/update.h"

#define TG_TYPED_SOURCE "ops/update/cpu_typed.h"
#include "ops/each_real.h"

enum { MOST_STATE = 3 };

typedef void (*step_kernel)(const tg_call *call, double scale, const void *const *old,
                            void *const *new, int64_t count);

/* The loop's views are the results, the gradient and the old state, in that order. */
static void update_block(const tg_call *call, step_kernel step, const tg_loop *loop,
                         const tg_loop_row *row, int64_t start, int64_t count) {
    int states = call->output_count;
    tg_dtype dtype = call->outputs[0].dtype;
    tg_block blocks[2 * MOST_STATE + 1];
    void *targets[MOST_STATE] = {0};
    void *new[MOST_STATE] = {0};
    const void *old[MOST_STATE + 1] = {0};
    for (int v = 0; v < loop->view_count; v++) {
        const tg_view *view =
            v < states ? &call->outputs[v] : &call->inputs[TG_UPDATE_GRADIENT + v - states];
        void *data = tg_element(view, row->offsets[v] + start * tg_loop_step(loop, v));
        if (v >= states) {
            old[v - states] =
                tg_block_load(&blocks[v], dtype, data, dtype, tg_loop_step(loop, v), count);
        } else {
            targets[v] = data;
            new[v] = tg_loop_step(loop, v) == 1 ? data : &blocks[v];
        }
    }
    double scale =
        tg_load_double(call->inputs[TG_UPDATE_SCALE].data, call->inputs[TG_UPDATE_SCALE].dtype, 0);
    if (isfinite(scale)) step(call, scale, old, new, count);
    for (int s = 0; s < states; s++) {
        const void *values = isfinite(scale) ? new[s] : old[1 + s];
        if (values != targets[s])
            tg_block_store(targets[s], dtype, tg_loop_step(loop, s), values, count);
    }
}

static bool update(const tg_call *call, step_kernel step) {
    tg_view others[2 * MOST_STATE];
    int count = 0;
    for (int o = 1; o < call->output_count; o++) others[count++] = call->outputs[o];
    for (int i = TG_UPDATE_GRADIENT; i < call->input_count; i++) others[count++] = call->inputs[i];
    tg_loop loop;
    tg_loop_init(&loop, &call->outputs[0], others, count);
    /* With nothing to gather into blocks, a whole row can go at once. */
    int64_t length = tg_loop_length(&loop);
    int64_t block = length;
    for (int v = 0; v < loop.view_count; v++)
        if (tg_loop_step(&loop, v) != 1) block = TG_BLOCK;
    tg_loop_row row = {{0}, {0}};
    do {
        for (int64_t start = 0; start < length; start += block)
            update_block(call, step, &loop, &row, start, tg_min64(block, length - start));
    } while (tg_loop_next(&loop, &row));
    return true;
}

TG_CPU_KERNEL(sgd) {
    return update(call, TG_FOR_REAL(call->outputs[0].dtype, sgd));
}

TG_CPU_KERNEL(adam) {
    return update(call, TG_FOR_REAL(call->outputs[0].dtype, adam));
}

TG_CPU_KERNEL(count_step) {
    tg_advance_step_count(tg_step_count_of(call));
    return true;
}
