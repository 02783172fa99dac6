/* Applies one formula to a block of floats. cpu.c includes this once for each `real`. */
static void TYPED(compute)(tg_code code, real *out, const real *as, const real *bs, const real *cs,
                           int64_t count) {
#define REAL_CASE(code, name, arity, formula) CASE(real, code, formula)
#define ANY_CASE(code, name, arity, formula, for_integers) CASE(real, code, formula)
    switch (code) {
        TG_FORMULAS_FOR_ANY_TYPE(ANY_CASE)
        TG_FORMULAS_FOR_REALS(REAL_CASE)
    default: break;
    }
}
