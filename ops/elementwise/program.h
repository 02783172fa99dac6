/* An element-wise node is a small program, and fusing two is pasting one into the other. One CPU
 * kernel and one CUDA kernel interpret them all, so any chain fuses with no compiler at run time.
 */
#ifndef TG_OPS_ELEMENTWISE_PROGRAM_H
#define TG_OPS_ELEMENTWISE_PROGRAM_H

#include "ops/elementwise/formulas.h"
#include "runtime/kernel.h"

#define TG_MAX_INSTRUCTIONS 32

#define TG_LIST_CODE(code, ...) TG_CODE_##code,
typedef enum {
    TG_CODE_LOAD,     /* input operands[0], cast to the instruction's type */
    TG_CODE_CONSTANT, /* likewise the arg operands[0], a double */
    TG_CODE_CAST,
    TG_FORMULAS_FOR_ANY_TYPE(TG_LIST_CODE) TG_FORMULAS_FOR_REALS(TG_LIST_CODE) TG_CODE_COUNT
} tg_code;

/* Operands are earlier instructions, and but for a cast they have this one's type. Each result is
 * rounded to its type, so fusing changes no bit. */
typedef struct {
    uint8_t code;
    uint8_t dtype;
    uint8_t operands[3];
} tg_instruction;

/* The last instruction gives the node's result. */
typedef struct {
    uint8_t length;
    tg_instruction instructions[TG_MAX_INSTRUCTIONS];
} tg_program;

/* How many of an instruction's operands are other instructions. */
TG_INLINE int tg_code_arity(int code) {
#define TG_RETURN_ARITY(own, name, arity, ...)                                                     \
    if (code == TG_CODE_##own) return arity;
    TG_FORMULAS_FOR_ANY_TYPE(TG_RETURN_ARITY)
    TG_FORMULAS_FOR_REALS(TG_RETURN_ARITY)
    return code == TG_CODE_CAST;
}

TG_DECLARE_KERNELS(elementwise);

#endif
