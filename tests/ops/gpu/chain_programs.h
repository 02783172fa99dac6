/* Element-wise programs that between them have every formula and every cast. */
#ifndef TG_TESTS_OPS_GPU_CHAIN_PROGRAMS_H
#define TG_TESTS_OPS_GPU_CHAIN_PROGRAMS_H

#include "ops/elementwise/chain.h"

enum { FORMULA_INPUTS = 3, FORMULAS_AT_ONCE = 14, TYPE_COUNT = TG_BOOL + 1 };

static inline uint8_t append(tg_program *program, tg_instruction instruction) {
    program->instructions[program->length] = instruction;
    return program->length++;
}

static inline int end_of_formulas(tg_dtype dtype) {
    return tg_dtype_is_float(dtype) ? TG_CODE_COUNT : TG_CODE_DIV;
}

/* The sum of several formulas, from `first` on. The further results are sums of its first few, in
 * case a later term is so large that it hides them. */
static inline tg_program sum_of_formulas(int first, tg_dtype dtype) {
    tg_program program = {0};
    for (int i = 0; i < FORMULA_INPUTS; i++)
        append(&program, (tg_instruction){TG_CODE_LOAD, dtype, {i}});
    for (int k = 0; k < FORMULAS_AT_ONCE && first + k < end_of_formulas(dtype); k++) {
        uint8_t term = append(&program, (tg_instruction){first + k, dtype, {0, 1, 2}});
        uint8_t sum = append(&program, (tg_instruction){TG_CODE_ADD, dtype, {term - 1, term}});
        if (k < 9) program.further_results[k / 3] = sum;
    }
    return program;
}

/* Input i has the type whose number is i, and all are cast to `dtype`. In bool the program is their
 * parity, which unlike their sum depends on each. */
static inline tg_program sum_of_casts(tg_dtype dtype) {
    tg_program program = {1, {{TG_CODE_CONSTANT, dtype, {0}}}, {0}};
    for (int i = 0; i < TYPE_COUNT; i++) {
        uint8_t term = append(&program, (tg_instruction){TG_CODE_LOAD, i, {i}});
        uint8_t cast = append(&program, (tg_instruction){TG_CODE_CAST, dtype, {term}});
        tg_code join = dtype == TG_BOOL ? TG_CODE_NOT_EQUAL : TG_CODE_ADD;
        append(&program, (tg_instruction){join, dtype, {term - 1, cast}});
    }
    return program;
}

#endif
