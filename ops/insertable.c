/* Names the ops that the planner and the tape may add to a graph, which they know only by what they
 * do. */
#include "ops/insertable.h"

#include "ops/elementwise/program.h"
#include "ops/view/slice.h"

#include <tilegrad/ops.h>

extern const tg_op tg_op_elementwise, tg_op_copy;

/* Partial results are joined by an element-wise program that folds its inputs from left to
 * right. */
static const tg_op *combine(tg_combine how, tg_dtype dtype, int count, void *attrs) {
    static const uint8_t codes[TG_COMBINE_COUNT] = {[TG_COMBINE_SUM] = TG_CODE_ADD,
                                                    [TG_COMBINE_MAX] = TG_CODE_MAXIMUM,
                                                    [TG_COMBINE_MIN] = TG_CODE_MINIMUM};
    tg_program *program = attrs;
    *program = (tg_program){.length = 1, .instructions = {{TG_CODE_LOAD, dtype, {0}}}};
    for (int input = 1; input < count; input++) {
        uint8_t so_far = program->length - 1;
        program->instructions[so_far + 1] = (tg_instruction){TG_CODE_LOAD, dtype, {input}};
        program->instructions[so_far + 2] =
            (tg_instruction){codes[how], dtype, {so_far, so_far + 1}};
        program->length += 2;
    }
    return &tg_op_elementwise;
}

const tg_insertable_ops tg_insertable = {
    .copy = &tg_op_copy,
    .combine = combine,
    .to_bf16 = {&tg_op_elementwise,
                &(const tg_program){.length = 1, .instructions = {{TG_CODE_LOAD, TG_BF16, {0}}}}},
    .add = tg_add,
    .join = tg_join_patches,
    .full = tg_full,
};
