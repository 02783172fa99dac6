/* Element-wise programs on the CPU. It interprets a program for one block of elements at a time, so
 * that dispatch is rare and each formula is a plain vector loop over data in the L1 cache. */
#include "ops/blocks.h"
#include "ops/elementwise/program.h"
#include "ops/loop.h"

/* The result may be an operand's own memory, which is safe element by element. */
#define CASE(type, code, formula)                                                                  \
    case TG_CODE_##code:                                                                           \
        _Pragma("omp simd") for (int64_t i = 0; i < count; i++) {                                  \
            __attribute__((unused)) type a = as[i], b = bs[i], c = cs[i];                          \
            out[i] = (formula);                                                                    \
        }                                                                                          \
        break;

#define TG_TYPED_SOURCE "ops/elementwise/cpu_typed.h"
#include "ops/each_real.h"

static void compute_i64(tg_code code, int64_t *out, const int64_t *as, const int64_t *bs,
                        const int64_t *cs, int64_t count) {
#define INTEGER_CASE(code, name, arity, for_reals, formula) CASE(int64_t, code, formula)
    switch (code) {
        TG_FORMULAS_FOR_ANY_TYPE(INTEGER_CASE)
    default: break;
    }
}

static void compute(const tg_instruction *instruction, void *out, const void *const *values,
                    int64_t count) {
    const void *a = values[instruction->operands[0]];
    /* The loops load all three operands, so those that the formula does not take must still point
     * to readable values of its type. */
    int arity = tg_code_arity(instruction->code);
    const void *b = arity > 1 ? values[instruction->operands[1]] : a;
    const void *c = arity > 2 ? values[instruction->operands[2]] : a;
    switch (tg_block_dtype(instruction->dtype)) {
    case TG_F32: compute_f32(instruction->code, out, a, b, c, count); break;
    case TG_F64: compute_f64(instruction->code, out, a, b, c, count); break;
    default: compute_i64(instruction->code, out, a, b, c, count);
    }
}

typedef struct {
    const tg_call *call;
    const tg_program *program;
    tg_loop loop;
    const void *values[TG_MAX_INSTRUCTIONS];
    tg_block blocks[TG_MAX_INSTRUCTIONS];
} interpreter;

static void run_block(interpreter *self, const tg_loop_row *row, int64_t start, int64_t count) {
    const tg_view *result = &self->call->outputs[0];
    int64_t step = tg_loop_step(&self->loop, 0);
    void *out = tg_element(result, row->offsets[0] + start * step);
    int last = self->program->length - 1;
    for (int i = 0; i <= last; i++) {
        const tg_instruction *instruction = &self->program->instructions[i];
        int first = instruction->operands[0];
        if (instruction->code == TG_CODE_LOAD) {
            const tg_view *input = &self->call->inputs[first];
            int64_t input_step = tg_loop_step(&self->loop, 1 + first);
            if (input_step == 0 && start > 0) continue;
            self->values[i] =
                tg_block_load(&self->blocks[i], instruction->dtype,
                              tg_element(input, row->offsets[1 + first] + start * input_step),
                              input->dtype, input_step, count);
        } else if (instruction->code == TG_CODE_CAST) {
            self->values[i] =
                tg_block_load(&self->blocks[i], instruction->dtype, self->values[first],
                              tg_block_dtype(self->program->instructions[first].dtype), 1, count);
        } else if (instruction->code != TG_CODE_CONSTANT) {
            bool is_direct =
                i == last && step == 1 && result->dtype == tg_block_dtype(result->dtype);
            void *target = is_direct ? out : &self->blocks[i];
            compute(instruction, target, self->values, count);
            bool is_rounded_by_store = i == last && instruction->dtype == result->dtype;
            if (!is_direct && !is_rounded_by_store)
                tg_block_narrow(target, instruction->dtype, count);
            self->values[i] = target;
        }
    }
    if (self->values[last] != out)
        tg_block_store(out, result->dtype, step, self->values[last], count);
    for (int o = 1; o < self->call->output_count; o++) {
        const tg_view *further = &self->call->outputs[o];
        int view = tg_result_view(self->call->input_count, o);
        step = tg_loop_step(&self->loop, view);
        tg_block_store(tg_element(further, row->offsets[view] + start * step), further->dtype, step,
                       self->values[tg_result_instruction(self->program, o)], count);
    }
}

TG_CPU_KERNEL(elementwise) {
    interpreter self;
    self.call = call;
    self.program = call->attrs;
    tg_elementwise_loop(call, &self.loop);
    int64_t length = tg_loop_length(&self.loop);
    for (int i = 0; i < self.program->length; i++) {
        const tg_instruction *instruction = &self.program->instructions[i];
        if (instruction->code == TG_CODE_CONSTANT)
            self.values[i] = tg_block_load(&self.blocks[i], instruction->dtype,
                                           &call->args[instruction->operands[0]].number, TG_F64, 0,
                                           tg_min64(length, TG_BLOCK));
    }
    tg_loop_row row = {{0}, {0}};
    do {
        for (int64_t start = 0; start < length; start += TG_BLOCK)
            run_block(&self, &row, start, tg_min64(TG_BLOCK, length - start));
    } while (tg_loop_next(&self.loop, &row));
    return true;
}
