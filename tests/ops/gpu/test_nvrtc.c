/* NVIDIA's own compiler takes every formula, cast and kind of access. This needs no card. */
#include "ops/cuda/compiler.h"
#include "tests/ops/gpu/chain_programs.h"
#include "tests/support/suite.h"

#include <stdlib.h>

/* The linker sends failures here, since there is no worker to take them. */
// NOLINTBEGIN(bugprone-reserved-identifier)
__attribute__((format(printf, 3, 4))) bool
__wrap_tg_call_fail(const tg_call *call, tg_status status, const char *format, ...);
bool __wrap_tg_call_fail(const tg_call *call, tg_status status, const char *format, ...) {
    (void)call, (void)status;
    va_list arguments;
    va_start(arguments, format);
    vprint_error(format, arguments);
    va_end(arguments);
    return false;
}
// NOLINTEND(bugprone-reserved-identifier)

static void assert_compiles(const tg_chain *chain, int capability) {
    size_t size = 0;
    char *code =
        tg_compile(&(tg_call){0}, (tg_recipe){"chain", tg_write_chain, chain, sizeof *chain},
                   capability, &size);
    assert_non_null(code);
    assert_memory_equal(code, "\177ELF", 4);
    free(code);
}

TEST(every_formula_compiles) {
    const tg_dtype types[] = {TG_BF16, TG_F64, TG_I32};
    for (size_t t = 0; t < COUNT(types); t++)
        for (int first = TG_CODE_ADD; first < end_of_formulas(types[t]);
             first += FORMULAS_AT_ONCE) {
            tg_chain chain = {.program = sum_of_formulas(first, types[t]),
                              .input_count = FORMULA_INPUTS,
                              .output_count = TG_MAX_OUTPUTS,
                              .lanes = 2};
            memset(chain.dtypes, types[t], sizeof chain.dtypes);
            assert_compiles(&chain, 90);
        }
}

TEST(every_cast_and_access_compiles) {
    for (tg_dtype dtype = TG_F32; dtype <= TG_BOOL; dtype++) {
        tg_chain chain = {.program = sum_of_casts(dtype),
                          .input_count = TYPE_COUNT,
                          .output_count = 1,
                          .lanes = 2,
                          .outer_rank = dtype % 3,
                          .dtypes = {dtype}};
        for (int i = 0; i < TYPE_COUNT; i++) {
            chain.dtypes[1 + i] = i;
            chain.accesses[1 + i] = (i + dtype) % (TG_CHAIN_ANY + 1);
        }
        assert_compiles(&chain, 80);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(every_formula_compiles),
                                       cmocka_unit_test(every_cast_and_access_compiles)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
