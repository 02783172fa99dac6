/* Recognizes the element-wise calls that can share a launch. */
#include "ops/elementwise/shared_launch.h"

#include "ops/contiguous.h"
#include "ops/elementwise/program.h"

/* Whether the program loads each input in turn, and adds it to the sum of the earlier ones. */
static bool adds_inputs_in_order(const tg_program *program, int input_count) {
    if (program->length != 2 * input_count - 1) return false;
    for (int i = 0; i < program->length; i++) {
        const tg_instruction *own = &program->instructions[i];
        bool is_expected = i == 0 || i % 2 == 1
                               ? own->code == TG_CODE_LOAD && own->operands[0] == (i + 1) / 2
                               : own->code == TG_CODE_ADD && own->operands[0] == i - 2 &&
                                     own->operands[1] == i - 1;
        if (!is_expected || own->dtype != program->instructions[0].dtype) return false;
    }
    return true;
}

int tg_elementwise_sharing_limit(const tg_call *call) {
    const tg_program *program = call->attrs;
    tg_dtype dtype = call->outputs[0].dtype;
    bool suits = call->output_count == 1 &&
                 (dtype == TG_F32 || (dtype == TG_BF16 && call->input_count == 1)) &&
                 adds_inputs_in_order(program, call->input_count) &&
                 program->instructions[0].dtype == dtype;
    for (int i = 0; i < call->input_count; i++) suits &= call->inputs[i].dtype == TG_F32;
    return suits && tg_are_contiguous(call->outputs, call->inputs, call->input_count)
               ? TG_MOST_ELEMENTWISE_IN_LAUNCH
               : 0;
}
