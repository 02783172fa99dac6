/* An element-wise node is a small program, and fusing two is pasting one into the other. One CPU
 * kernel and one CUDA kernel interpret them all, so any chain fuses with no compiler at run time.
 * On a GPU a large call is compiled instead, where it can be (chain.h). */
#ifndef TG_OPS_ELEMENTWISE_PROGRAM_H
#define TG_OPS_ELEMENTWISE_PROGRAM_H

#include "ops/elementwise/formulas.h"
#include "ops/loop.h"

#define TG_MAX_INSTRUCTIONS 32

#define TG_LIST_CODE(code, ...) TG_CODE_##code,
typedef enum {
    TG_CODE_LOAD,     /* input operands[0], cast to the instruction's type */
    TG_CODE_CONSTANT, /* likewise the arg operands[0], a double */
    TG_CODE_CAST,
    TG_FORMULAS_FOR_ANY_TYPE(TG_LIST_CODE) TG_FORMULAS_FOR_REALS(TG_LIST_CODE) TG_CODE_COUNT
} tg_code;

/* An instruction's operands are earlier instructions, and except for a cast they have this one's
 * type. Each result is rounded to its type, as if it had been stored, so fusing changes no bit. */
typedef struct {
    uint8_t code;
    uint8_t dtype;
    uint8_t operands[3];
} tg_instruction;

/* The last instruction gives the node's first result. Any further results have the same shape. */
typedef struct {
    uint8_t length;
    tg_instruction instructions[TG_MAX_INSTRUCTIONS];
    uint8_t further_results[TG_MAX_OUTPUTS - 1]; /* their instructions */
} tg_program;

TG_INLINE int tg_result_instruction(const tg_program *program, int output) {
    return output == 0 ? program->length - 1 : program->further_results[output - 1];
}

/* How many of an instruction's operands are other instructions. */
TG_INLINE int tg_code_arity(int code) {
#define TG_RETURN_ARITY(own, name, arity, ...)                                                     \
    if (code == TG_CODE_##own) return arity;
    TG_FORMULAS_FOR_ANY_TYPE(TG_RETURN_ARITY)
    TG_FORMULAS_FOR_REALS(TG_RETURN_ARITY)
    return code == TG_CODE_CAST;
}

/* A call's loop has its first result, then its inputs, and then its further results. */
TG_INLINE int tg_result_view(int input_count, int output) {
    return output == 0 ? 0 : input_count + output;
}

static inline const tg_view *tg_view_in_loop(const tg_call *call, int view) {
    if (view > call->input_count) return &call->outputs[view - call->input_count];
    return view == 0 ? &call->outputs[0] : &call->inputs[view - 1];
}

static inline void tg_elementwise_loop(const tg_call *call, tg_loop *loop) {
    tg_view views[TG_LOOP_VIEWS];
    int count = call->input_count + call->output_count;
    views[0] = call->outputs[0];
    for (int v = 1; v < count; v++) views[v] = *tg_view_in_loop(call, v);
    tg_loop_init(loop, views, views + 1, count - 1);
}

TG_DECLARE_KERNELS(elementwise);

#endif
